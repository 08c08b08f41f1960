"""Folds runs of old steps. All steps of a run are dropped but the last, whose result carries a record of them.

No message is invented, and no tool's output moves into the user's or the model's words.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.evidence.estimate import could_be_edited, estimate
from jev_transform.evidence.files import NEVER
from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.opinions import current_opinion, judge_is_silent, verdict_of
from jev_transform.policy.proposals import chance, most_freed
from jev_transform.policy.records import record_of
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, CutRecord, Verdict
from jev_transform.sessions.session import Session
from jev_transform.text.excerpts import excerpt
from jev_transform.transcript.history import Entry, digest_in, title_of
from jev_transform.transcript.markers import ID_LENGTH, fold_marker
from jev_transform.transcript.messages import CHARS_PER_TOKEN, Kind, Status, tokens_in, well_formed
from jev_transform.transcript.writes import files_replaced
from jev_transform.tuning import Tuning

HEADING = "[jev: a record of earlier steps: what you said in each, and then its calls]"
OWN_RESULT = "[jev: the result of this call itself]"
FRAME_TOKENS = 60
"""What a record takes beyond its lines."""
LEAST_GAIN_TOKENS = 100
MOST_FILES = 30
TRIES = 12
"""The number of steps to fold grows in so many stages, until enough is freed."""


class _Step(NamedTuple):
    at: int
    entries: list[Entry]
    size: int
    """What it takes now, in our estimates."""
    lines: str
    """What a record has of it."""
    need: float
    earlier: CutRecord | None
    """The fold whose record it already carries."""

    @property
    def gain(self) -> int:
        return self.size - tokens_in(self.lines)


class Folder:
    """Plans folds on top of the cuts that the same request is about to make."""

    def __init__(
        self,
        session: Session,
        request: Request,
        pending: Mapping[Entry, CutRecord],
        reasoning: Collection[int],
        tuning: Tuning,
    ) -> None:
        """`reasoning` has the messages whose reasoning is about to go."""
        self._session, self._tuning, self._reasoning = session, tuning, reasoning
        self._cuts = {entry: cut for entry, cut in session.stand_ins() if cut} | dict(pending)
        self._judge_is_silent = judge_is_silent(session, request)
        whole = (each for each in session.history.entries if each.call.status is Status.OK and each not in self._cuts)
        self._shown_whole = {
            path: each.message for each in whole if each.call.is_whole_file or _writes_all(each) for path in each.paths
        }
        """The last message that has all of each file's text."""
        can_fold = tuning.settings.fold and Action.DROP_MESSAGE in session.abilities.actions
        self._runs = list(self._longest_runs()) if can_fold else []

    def fold(self, wanted: float, most_need: float, *, may_shrink: bool) -> tuple[dict[Entry, CutRecord], int]:
        """Returns the records of the folds that free about this much, least needed first, and what they do free.

        `most_need` is for a thousand tokens. With `may_shrink`, the oldest records shrink to a count if need be.
        """
        wanted, steps = wanted / self._session.meter.rate, [step for run in self._runs for step in run]
        steps = [step for step in steps if step.earlier or 1000 * step.need <= most_need * step.size]
        fresh = [step for step in steps if not step.earlier]
        fresh.sort(key=lambda step: step.need / max(step.gain, 1))
        stages = [(fresh[: len(fresh) * stage // TRIES], steps[:0]) for stage in range(1, TRIES + 1)]
        stages += [(fresh, steps[: len(steps) * stage // TRIES]) for stage in range(1, TRIES + 1) if may_shrink]
        for listed, counted in stages:
            places = {step.at for step in counted}
            runs = [(run, True) for run in self._runs_among(places)]
            runs += [(run, False) for run in self._runs_among({step.at for step in listed} - places)]
            gains = [self._gain(run, is_short) for run, is_short in runs]
            if sum(gain for gain in gains if gain >= LEAST_GAIN_TOKENS) >= wanted:
                break
        records: dict[Entry, CutRecord] = {}
        freed = 0
        for run, is_short in runs:
            made, gain = self._records(run, is_short)
            if gain >= LEAST_GAIN_TOKENS:
                records, freed = records | made, freed + gain
        return records, self._session.counted(freed)

    def _longest_runs(self) -> Iterator[list[_Step]]:
        session, run = self._session, list[_Step]()
        first_reply = thinking.first_reply_of_turn(session)
        for at in session.history.unpinned(self._tuning.settings.pinned):
            message = session.history.messages[at]
            if run and message.follows_system:  # Something has to stay between two system messages.
                yield run
                run = []
            if at in session.applied.dropped:
                continue
            # Claude refuses a turn that no longer begins with thinking.
            step = None if at == first_reply and message.reasoning else self._step(at)
            if run and not step:
                yield run
                run = []
            run += [step] if step else []
        yield run

    def _step(self, at: int) -> _Step | None:
        session, history = self._session, self._session.history
        message, entries = history.messages[at], history.by_message[at]
        cuts = [self._cuts.get(entry) for entry in entries]
        earlier = next((cut for cut in cuts if cut and cut.fold), None)
        is_gone = all(cut and cut.action is Action.REMOVE for cut in cuts)  # A final answer has no call at all.
        if (
            is_gone
            or message.opaque
            or message.holds_late_result
            or message.files
            or any(map(self._must_stay, entries))
        ):
            return None
        size = history.sizes[at] - sum(self._freed(entry) for entry in entries)
        if at in self._reasoning or history.reasoning_keys.get(at) in session.cuts:
            size -= history.reasoning_sizes[at]
        lines = [*([earlier.steps] if earlier else []), *message.texts, *map(self._line, entries)]
        return _Step(at, entries, size, "\n".join(filter(None, lines)), sum(map(self._need, entries)), earlier)

    def _must_stay(self, entry: Entry) -> bool:
        session, tuning, trace = self._session, self._tuning, self._session.signals.traces[entry]
        if entry.call.status is Status.RUNNING or entry.call.opaque or entry.digest in session.restored:
            return True
        if (cut := self._cuts.get(entry)) and (cut.fold or entry.marked):
            return bool(cut.standing)
        opinion, is_asked_about = (
            current_opinion(session, entry, tuning),
            most_freed(entry, 0, tuning) > tuning.least_gain_tokens,
        )
        is_wanted = verdict_of(opinion, tuning) is Verdict.KEEP if opinion else self._judge_is_silent and is_asked_about
        is_current = trace.newest.message not in session.history.unpinned(tuning.settings.pinned)
        is_in_work = (
            not cut and could_be_edited(entry, session.signals) and self._idle(entry) <= tuning.editing_messages
        )
        return bool(
            entry.marked or is_wanted or is_current or is_in_work or guards.protection(entry, session.signals, tuning)
        )

    def _idle(self, entry: Entry) -> int:
        """Returns the number of messages since one of the call's files was last edited."""
        edited = max((file.edited for file in self._session.signals.traces[entry].files), default=NEVER)
        return len(self._session.history.messages) - edited

    def _need(self, entry: Entry) -> float:
        tuning, signals = self._tuning, self._session.signals
        if entry.call.kind is Kind.EDIT:
            files = signals.traces[entry].files
            if files and all(self._shown_whole.get(file.path, 0) > entry.message for file in files):
                return 0
            # Work returns to a file that has been read or edited more than once, and seldom to one that is only made.
            is_revisited = entry.call.replaced or any(file.reads or file.edited > entry.message for file in files)
            half_life = tuning.edit_half_life if is_revisited else tuning.new_file_half_life
            age = len(self._session.history.messages) - entry.message
            halvings = self._idle(entry) / half_life + age / tuning.old_edit_half_life
            return float(tuning.edit_need * entry.input_tokens / 1000 * 0.5**halvings)
        odds = estimate(entry, signals, tuning.weights, tuning.unknown_tool_shift)
        is_whole = entry not in self._cuts and could_be_edited(entry, signals)
        edit = chance(odds.edit) + tuning.edit_need * 0.5 ** (self._idle(entry) / tuning.edit_half_life)
        return float(tuning.use_weight * chance(odds.use) + (tuning.read_weight * edit if is_whole else 0))

    def _freed(self, entry: Entry) -> int:
        cut = self._cuts.get(entry)
        return 0 if not cut or entry.marked else entry.tokens - tokens_in(cut.text) if cut.fold else cut.freed

    def _key(self, entry: Entry) -> str:
        """Returns the key of the call as it was, also where the host has stored it as cut."""
        return self._cuts[entry].key if entry.marked else entry.key

    def _line(self, entry: Entry) -> str:
        notes = ["failed"] if entry.call.status is Status.FAILED else []
        notes += [digest_in(self._key(entry))[:ID_LENGTH]] if self._session.abilities.recall else []
        return f"- {title_of(entry.call)}" + (f" ({', '.join(notes)})" if notes else "")

    def _runs_among(self, places: set[int]) -> Iterator[list[_Step]]:
        for longest in self._runs:
            run: list[_Step] = []
            for step in [*longest, None]:
                if step and step.at in places:
                    run.append(step)
                elif run:
                    yield run
                    run = []

    def _gain(self, run: Sequence[_Step], is_short: bool) -> int:
        *dropped, last = run
        old_record = tokens_in(last.earlier.text) if last.earlier else 0
        return sum(step.size if is_short else step.gain for step in dropped) + old_record - FRAME_TOKENS

    def _records(self, run: Sequence[_Step], is_short: bool) -> tuple[dict[Entry, CutRecord], int]:
        """Returns a record for each call of the dropped steps and for the carrier, and the tokens that they free."""
        session, (*dropped, last) = self._session, run
        left = [entry for entry in last.entries if entry not in self._cuts or self._cuts[entry].text]
        carrier = next((entry for entry in left if last.earlier and self._cuts.get(entry) is last.earlier), left[-1])
        key = self._key(carrier)
        made = {entry: self._member(entry, key) for step in dropped for entry in step.entries}
        for step in dropped:  # The first call also answers for its step's text and reasoning.
            first = made[step.entries[0]]
            prose = session.history.sizes[step.at] - sum(each.tokens + each.input_tokens for each in step.entries)
            made[step.entries[0]] = replace(first, freed=first.freed + prose)
        carriers = {step.earlier.key for step in run if step.earlier}
        members = [cut for cut in session.records.values() if cut.fold in carriers and cut.key != cut.fold]
        members += made.values()
        steps = "\n".join([*(step.lines for step in dropped), *([last.earlier.steps] if last.earlier else [])])
        fold_id = hashlib.sha256(f"fold {key}".encode()).hexdigest()[:ID_LENGTH] if session.abilities.recall else None
        marker = fold_marker(len(members), CHARS_PER_TOKEN * sum(cut.freed for cut in members), fold_id)
        record = [_changed_files(members)] if is_short else [HEADING, steps]
        own = self._line(carrier) if last.earlier else self._own_result(carrier)
        text = well_formed("\n".join(filter(None, [*record, OWN_RESULT, own, marker])))
        whole = record_of(carrier, Action.TRUNCATE, text, reasons.Folded(), session)
        paths = whole.paths if carrier.call.kind is not Kind.EDIT else ()
        made[carrier] = replace(whole, key=key, fold=key, steps=well_formed(steps), paths=paths)
        return made, sum(step.size for step in dropped) + carrier.tokens - self._freed(carrier) - tokens_in(text)

    def _member(self, entry: Entry, carrier: str) -> CutRecord:
        reason = reasons.FoldedChange() if entry.call.kind is Kind.EDIT else reasons.Folded()
        cut = record_of(entry, Action.REMOVE, "", reason, self._session)
        stored = self._cuts[entry].freed if entry.marked else 0
        return replace(cut, key=self._key(entry), action=Action.DROP_MESSAGE, fold=carrier, freed=cut.freed + stored)

    def _own_result(self, entry: Entry) -> str:
        if cut := self._cuts.get(entry):
            return cut.text
        short = excerpt(entry, self._session.signals, 0, self._session.recall_id(entry), self._tuning)
        return short if entry.call.attachments or len(short) < len(entry.call.result) else entry.call.result


def _changed_files(members: Sequence[CutRecord]) -> str:
    files = list(
        dict.fromkeys(path for cut in members if cut.reason == str(reasons.FoldedChange()) for path in cut.paths)
    )
    more = f", and {len(files) - MOST_FILES} more" if len(files) > MOST_FILES else ""
    return f"[jev: earlier steps changed these files: {', '.join(files[-MOST_FILES:])}{more}]" if files else ""


def _writes_all(entry: Entry) -> bool:
    return entry.call.kind is Kind.EDIT and bool(files_replaced(entry.call))
