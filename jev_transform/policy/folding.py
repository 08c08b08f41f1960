"""Folds runs of old steps. The first step of a run stays, and its result carries a record of those that follow it.

The newer runs have a line for each call. The older ones join one fold, however many turns they span. No message is
invented, and no tool's output moves into the user's or the model's words.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.policy import reasons, thinking
from jev_transform.policy.batch import calls_in, record_of
from jev_transform.policy.opinions import current_opinion, verdict_of
from jev_transform.policy.view import View
from jev_transform.sessions.cuts import Action, CutRecord, Verdict
from jev_transform.text.excerpts import only_the_marker
from jev_transform.transcript.history import Entry, digest_in, title_of
from jev_transform.transcript.markers import ID_LENGTH, RECORD, STATE, fold_marker, spelt_out
from jev_transform.transcript.messages import (
    CHARS_PER_TOKEN,
    ONLY_READS,
    Kind,
    Status,
    is_by_user,
    tokens_in,
    well_formed,
)
from jev_transform.transcript.paths import resolved
from jev_transform.transcript.writes import files_replaced

FRAME_TOKENS = 80
"""What a record takes beyond its lines."""
SHORT_RESULT_CHARS = 80
"""A result up to this length stands in its call's line."""
SHORT_OWN_CHARS = 300
"""A result up to this length stays whole where its call stays."""
MOST_FILES = 60
MOST_TOPICS = 10
SHORTEST_FOLDER = 16

_CHANGE = reasons.FoldedChange().code


class _Step(NamedTuple):
    at: int
    entries: list[Entry]
    earlier: CutRecord | None
    """The fold whose record it already carries."""

    @property
    def steps(self) -> str:
        return self.earlier.steps if self.earlier else ""


def folds_of(view: View, going: Sequence[Entry], tokens: float) -> tuple[dict[Entry, CutRecord], list[CutRecord]]:
    """Folds the steps all of whose calls may go, with lines for about this many tokens.

    Returns the new record of each call, and those of the calls that move from an earlier fold to another.
    """
    if not going:
        return {}, []
    folder, left = _Folder(view), tokens / view.session.meter.rate
    oldest: list[_Step] = []
    runs = list(folder.runs(set(going)))
    for run in reversed(runs):
        if left <= FRAME_TOKENS and (run is runs[0] or folder.may_vanish(run)):
            oldest[:0] = run
        elif left <= FRAME_TOKENS and not (run[0].earlier or folder.begins_turn(run)):
            # Any one step can hold the place of the run, and it needs no record of its own.
            smallest = min(run, key=lambda step: (bool(step.earlier), folder.size_of_call(step)))
            oldest[:0] = [step for step in run if step is not smallest]
        else:
            left -= folder.fold(run, left)
    if oldest:
        folder.fold(oldest, 0)
    return folder.made, folder.moved


class _Folder:
    def __init__(self, view: View) -> None:
        self._view, self._session = view, view.session
        self._cuts = {entry: cut for entry, cut in view.session.stand_ins() if cut}
        self._first_reply = thinking.first_reply_of_turn(view.session)
        self._members: dict[str, list[CutRecord]] = {}
        for cut in view.session.records.values():
            if cut.fold not in ("", cut.key):
                self._members.setdefault(cut.fold, []).append(cut)
        self.made: dict[Entry, CutRecord] = {}
        self.moved: list[CutRecord] = []

    def runs(self, going: set[Entry]) -> Iterator[list[_Step]]:
        history, run = self._session.history, list[_Step]()
        for at in range(min(each.message for each in going), max(each.message for each in going) + 1):
            step = None if at in self._session.applied.dropped else self._step(at, going)
            # Something has to stay between two system messages.
            if run and (history.messages[at].follows_system or not (step or at in self._session.applied.dropped)):
                yield run
                run = []
            run += [step] if step else []
        yield from [run] if run else []

    def _step(self, at: int, going: set[Entry]) -> _Step | None:
        session, message = self._session, self._session.history.messages[at]
        entries = [entry for entry in session.history.by_message[at] if not session.is_removed(entry)]
        is_unknown = any(entry.call.opaque or (entry.marked and entry not in self._cuts) for entry in entries)
        is_late = message.holds_late_result or message.is_answered_late
        if not entries or is_unknown or is_late or message.opaque or message.files:
            return None
        earlier = next((cut for entry in entries if (cut := self._cuts.get(entry)) and cut.fold), None)
        return _Step(at, entries, earlier) if going.issuperset(entries) and not (earlier and earlier.standing) else None

    def begins_turn(self, run: list[_Step]) -> bool:
        """Claude wants the current turn to begin with thinking."""
        return run[0].at == self._first_reply and bool(self._session.history.messages[run[0].at].reasoning)

    def size_of_call(self, step: _Step) -> int:
        said = self._session.history.messages[step.at].texts
        return sum(map(tokens_in, said)) + sum(entry.input_tokens + FRAME_TOKENS // 4 for entry in step.entries)

    def may_vanish(self, run: list[_Step]) -> bool:
        """Tells whether a provider accepts the history without any step of this run."""
        messages, dropped = self._session.history.messages, self._session.applied.dropped
        start = next(at for at in reversed(range(run[0].at)) if at not in dropped)
        end = next(at for at in range(run[-1].at + 1, len(messages)) if at not in dropped)
        before, after = messages[start], messages[end]
        # A system message stands between a user's message, or a result, and a reply.
        is_answered = before.role == "user" or (bool(calls_in(self._session, [start])) and not before.is_answered_late)
        is_answered = is_answered and all(call.status is not Status.RUNNING for call in before.calls)
        systems = [at for at in range(start + 1, end + 1) if messages[at].follows_system]
        strands_system = bool(systems) and (systems[0] <= run[0].at or not is_answered)
        return not (self.begins_turn(run) or strands_system or (is_by_user(before) and is_by_user(after)))

    def fold(self, run: list[_Step], tokens: float) -> int:
        """Folds the steps after the first, unless that gains nothing. Returns the size of what stays of them all."""
        session, (first, *later) = self._session, run
        carrier = [each for each in first.entries if not first.earlier or self._cuts.get(each) is first.earlier][-1]
        key = self._key(carrier)
        new = {entry: cut for step in later for entry, cut in self._dropped(step, key)}
        moved = [replace(cut, fold=key) for step in later if step.earlier for cut in self._members_of(step.earlier)]
        members = [*self._members_of(first.earlier), *moved, *new.values()]
        steps = well_formed("\n".join(filter(None, [first.steps, *(self._lines(step, new) for step in later)])))
        inputs = sum(entry.input_tokens for entry in first.entries)
        own = self._own_result(carrier, first.earlier)
        record = self._record(run, key, members, steps, int(CHARS_PER_TOKEN * (tokens - inputs - FRAME_TOKENS)))
        text = well_formed("\n".join(filter(None, [own, *record])))
        size = sum(session.history.sizes[step.at] - session.applied.saved.get(step.at, 0) for step in later)
        if not any(step.earlier for step in run) and size <= tokens_in("\n".join(record)):
            return inputs + size
        whole = record_of(carrier, Action.TRUNCATE, text, reasons.Folded(), session)
        paths = whole.paths if carrier.call.kind is not Kind.EDIT else ()
        if not first.earlier or (text, steps) != (first.earlier.text, first.earlier.steps):
            self.made[carrier] = replace(whole, key=key, fold=key, steps=steps, paths=paths)
        self.made |= new
        self.moved += moved
        return inputs + tokens_in(text)

    def _record(self, run: list[_Step], key: str, members: list[CutRecord], steps: str, chars: int) -> list[str]:
        """Returns the lines of a record that shows the last `chars` of its `steps`."""
        session, has_recall = self._session, self._session.abilities.recall
        history, keys, folder = session.history, {key, *(cut.key for cut in members)}, _usual_folder(members)
        whole = re.sub(rf"(?m)^(- \S+ ){re.escape(folder)}", r"\1", steps) if chars > 0 else steps
        shown = whole if len(whole) <= chars else whole[len(whole) - max(0, chars) :].partition("\n")[2]
        turns = {history.by_key[each].turn for each in keys if each in history.by_key}
        span, paths = ", in this turn and later ones," * (len(turns) > 1), f" Paths are under {folder}" * bool(folder)
        lines = [f"{RECORD}{span} are folded.{paths}]"]
        if shown != whole:
            lines += [f"[jev: they were mostly about {_topics(members)}]"]
            lines += [line for step in run[1:] for entry in step.entries if (line := self._wanted(entry, shown))]
        if shown:
            which, ids = "each" if shown == whole else "the last ones", ", with ids for jev_recall" * has_recall
            lines += [f"[jev: what you said in {which}, and their calls{ids}:]", shown]
        changed = (cut.paths for cut in members if reasons.code_in(cut.reason) == _CHANGE)
        root = folder or (history.directory and f"{history.directory}/")
        files = [path.removeprefix(root) for paths in changed for path in paths]
        lines += _changed_files(
            [name for name in dict.fromkeys(reversed(files)) if shown != whole or name not in shown]
        )
        state = session.signals.work.open.items()
        lines += [f"{STATE}{name}: {item.line}" for name, item in state if self._key(item.entry) in keys]
        fold_id = hashlib.sha256(f"fold {key}".encode()).hexdigest()[:ID_LENGTH] if has_recall else None
        return [*lines, fold_marker(len(members), CHARS_PER_TOKEN * sum(cut.freed for cut in members), fold_id)]

    def _wanted(self, entry: Entry, shown: str) -> str:
        """Returns the line of a call that the judge wants to keep, unless it is shown anyway."""
        opinion = current_opinion(self._view, entry)
        is_wanted = opinion and verdict_of(opinion, self._view.tuning) is Verdict.TRUNCATE
        return self._line(entry) if is_wanted and digest_in(self._key(entry))[:ID_LENGTH] not in shown else ""

    def _members_of(self, carrier: CutRecord | None) -> list[CutRecord]:
        return self._members.get(carrier.key, []) if carrier else []

    def _dropped(self, step: _Step, carrier: str) -> Iterator[tuple[Entry, CutRecord]]:
        """Returns the record of each call. The first also answers for its step's text and reasoning."""
        history = self._session.history
        prose = history.sizes[step.at] - sum(each.tokens + each.input_tokens for each in history.by_message[step.at])
        for entry in step.entries:
            call, cut = entry.call, record_of(entry, Action.REMOVE, "", reasons.Folded(), self._session)
            writers = () if call.kind in ONLY_READS else call.inner or [call]
            written = [resolved(name, entry.directory) for each in writers for name in files_replaced(each)]
            if call.status is Status.OK and (written or call.kind is Kind.EDIT):
                paths = cut.paths if call.kind is Kind.EDIT else tuple(map(well_formed, written))
                cut = replace(cut, reason=_CHANGE, paths=paths)
            freed = cut.freed + (self._cuts[entry].freed if entry.marked else 0) + prose * (entry is step.entries[0])
            yield entry, replace(cut, key=self._key(entry), action=Action.DROP_MESSAGE, fold=carrier, freed=freed)

    def _key(self, entry: Entry) -> str:
        """Returns the key of the call as it was, also where the host has stored it as cut."""
        return self._cuts[entry].key if entry.marked and entry in self._cuts else entry.key

    def _lines(self, step: _Step, cuts: dict[Entry, CutRecord]) -> str:
        said = self._session.history.messages[step.at].texts
        return "\n".join(
            filter(None, [*said, *(self._line(each, cuts[each].title) for each in step.entries), step.steps])
        )

    def _line(self, entry: Entry, title: str = "") -> str:
        call = entry.call
        notes = ["failed"] if call.status is Status.FAILED else []
        notes += [digest_in(self._key(entry))[:ID_LENGTH]] if self._session.abilities.recall else []
        is_told = (
            len(call.result) <= SHORT_RESULT_CHARS and call.kind not in (Kind.EDIT, Kind.TODO) and not entry.marked
        )
        answer = " ".join(call.result.split()) if is_told and not call.cleared else ""
        return f"- {title or title_of(call)}" + f" ({', '.join(notes)})" * bool(notes) + f": {answer}" * bool(answer)

    def _own_result(self, entry: Entry, earlier: CutRecord | None) -> str:
        """Returns what the carrier keeps of its own result."""
        if earlier and RECORD in earlier.text:
            return earlier.text.partition(RECORD)[0].rstrip("\n")
        if entry.marked:
            return self._line(entry) if earlier else entry.call.result
        is_short = len(entry.call.result) <= SHORT_OWN_CHARS and not entry.call.attachments
        if entry.call.cleared or (is_short and entry.key not in self._session.cuts):
            return "" if entry.call.cleared else entry.call.result
        marker = only_the_marker(entry, self._session.recall_id(entry))
        return spelt_out(marker) if self._session.spells_out_markers else marker


def _usual_folder(members: Sequence[CutRecord]) -> str:
    """Returns the deepest folder that most calls spell out, with its slash, if leaving it out is worth a note."""
    paths = list({path for cut in members for path in cut.paths if path in cut.title and "://" not in path})
    folders = Counter(path[: match.end()] for path in paths for match in re.finditer("/", path))
    usual = max((each for each, count in folders.items() if count > max(1, 0.7 * len(paths))), key=len, default="")
    return usual if len(usual) >= SHORTEST_FOLDER else ""


def _topics(members: Sequence[CutRecord]) -> str:
    """Returns the files, or else the commands and tools, that most of these calls concerned."""

    def topic(cut: CutRecord) -> str:
        words = takewhile(lambda word: word[0].isalpha(), cut.title.split()[:3])
        return cut.paths[0].rpartition("/")[2] if cut.paths else " ".join(words)[:40]

    return ", ".join(name for name, _ in Counter(filter(None, map(topic, members))).most_common(MOST_TOPICS))


def _changed_files(newest_first: Sequence[str]) -> list[str]:
    more = f", and {len(newest_first) - MOST_FILES} more" * (len(newest_first) > MOST_FILES)
    names = ", ".join(sorted(newest_first[:MOST_FILES]))
    return [f"[jev: they changed these files: {names}{more}]"] if names else []
