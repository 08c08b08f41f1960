"""What the conversation has shown so far about each result and file. It never looks ahead.

Every message is read once, when `catch_up` first meets it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from jev_transform.evidence import repeats
from jev_transform.evidence.data import is_data, page_shown
from jev_transform.evidence.failures import Failures
from jev_transform.evidence.files import NEVER, File, Files
from jev_transform.evidence.instructions import Mentions, has_users_words
from jev_transform.evidence.quotes import lines_in, names_and_values_in, names_in, values_in, words_in
from jev_transform.evidence.work import Work
from jev_transform.transcript.history import Entry, History
from jev_transform.transcript.messages import (
    ONLY_READS,
    Call,
    Kind,
    Message,
    Status,
    is_by_user,
    strings_in,
    written_in,
)

MOST_COPIES = 30
LONGEST_ARGUMENT = 200
"""A longer argument is a text that the model wrote, and names nothing."""

_WORD = re.compile(r"[\w.\-]+")
_ASCII_WORD = re.compile(r"[\w.\-]+", re.ASCII)
_DONE = ("completed", "cancelled")


@dataclass(slots=True, eq=False)
class Trace:
    """What has happened to one result since it arrived."""

    files: list[File]
    newest: Entry
    """The result itself, or else the newest answer that says that it is still up to date."""
    has_own_text: bool = True
    """False for such an answer."""
    points_at: Entry | None = None
    """For such an answer to a read, the result that has the text."""
    has_users_words: bool = False
    page: str = ""
    """The address of the page whose state it shows."""
    names: int = 0
    fresh: set[bytes] = field(default_factory=set)
    """Its names that nobody has used yet, and that no newer result repeats."""
    echoed: int = NEVER
    """The last message to be the first to use one of its names."""
    repeated: float = 0
    """The share of its lines that newer reads of the same file repeat."""
    superseded: bool = False
    """A later read covers it, or a later call has its content or a newer state of the same thing."""

    @property
    def edited(self) -> int:
        """The message in which one of its files was last edited."""
        return max([file.edited for file in self.files]) if self.files else NEVER

    @property
    def copies(self) -> list[Entry]:
        return [copy for file in self.files for copy in file.copies]


class Signals:
    def __init__(self, history: History) -> None:
        self.history = history
        self.traces: dict[Entry, Trace] = {}
        self.recurrences = Counter[bytes]()
        """For each name that only results have, how many have had it after the first."""
        self.mentioned: dict[str, int] = {}
        """For each word that could be a file's name, the last message whose prose has it."""
        self.said_words: dict[str, bool] = {}
        """The words of the prose and of short arguments, in lower case, each with whether the user has said it."""
        self.named_by_user = Mentions()
        self.named_by_rules = Mentions()
        self.failures = Failures()
        self.work = Work()
        self.refetches: list[tuple[Entry, Entry]] = []
        """Each result with a later call that fetched the same text again."""
        self.folder_edited: dict[str, int] = {}
        self.last_edit = NEVER
        self.trusts_old_reads = 0.0
        """How much more often than usual this model has edited by a read from an earlier turn."""
        self.todo: Entry | None = None
        self.todo_words: set[str] = set()
        self._edits_after_reads: Counter[bool] = Counter()
        """Edits since the first turn, by whether they went by a read from an earlier turn."""
        self._holders: dict[bytes, Trace] = {}
        self._said: set[bytes] = set()
        self._files = Files()
        self._latest: dict[tuple[str, ...], Entry] = {}
        self._overlaps: list[tuple[Entry, Entry]] = []
        """Each read with a newer one that overlaps it, until their lines have been compared."""
        self._read = 0

    def catch_up(self) -> None:
        for index in range(self._read, len(self.history.messages)):
            self._note_writing(index, self.history.messages[index])
            self.work.note(self.history.messages[index], self.history.by_message[index])
            for entry in self.history.by_message[index]:
                self._note_call(entry)
        self._compare_overlaps()
        self._read = len(self.history.messages)

    def _note_writing(self, index: int, message: Message) -> None:
        arguments = (text for call in message.calls for text in _arguments(call) if len(text) <= LONGEST_ARGUMENT)
        spoken, by_user = "\n".join([*message.texts, *arguments]), is_by_user(message)
        for word in words_in(spoken.lower()):
            if by_user or word not in self.said_words:
                self.said_words[word] = by_user
        for name in (names_in(written_in(message)) | values_in(spoken)) - self._said:
            self._said.add(name)
            if holder := self._holders.pop(name, None):
                holder.fresh.remove(name)
                holder.echoed = index
        for text in (*message.texts, *message.reasoning, *message.files):
            # Most of the text has no dot in it, and is much cheaper to leave out before the search for words.
            pieces = " ".join([piece for piece in text.split() if "." in piece])
            self.mentioned.update({word: index for word in _words(pieces) if "." in word})
            if by_user:
                self.named_by_user.note(text)
            # Claude Code sends a skill's text as a message of its own, after the call.
            if message.from_host and any(each.call.kind is Kind.SKILL for each in self.history.by_message[index - 1]):
                self.named_by_rules.note(text, orders_count=True)

    def _note_call(self, entry: Entry) -> None:
        call = entry.call
        about_files = call.kind in (Kind.READ, Kind.EDIT, Kind.COMMAND, Kind.WEB)
        trace = self.traces[entry] = Trace([self._files.at(path) for path in entry.paths] if about_files else [], entry)
        if call.status is Status.RUNNING:
            return
        trace.has_users_words = has_users_words(call)
        if not call.cleared:
            self._note_names(entry, trace)
        if entry.recalls:
            self._note_recall(entry, entry.recalls, trace)
            return
        self.failures.note(entry)
        if call.status is Status.FAILED:
            return
        if call.kind is Kind.EDIT:
            self._note_edit(entry, trace)
        elif not call.cleared:
            self._note_repeat(entry, trace)
            self._note_page(entry, trace)
            self._note_instructions(entry, trace)
        if call.kind is Kind.TODO:
            self.todo, self.todo_words = entry, _words(" ".join(_open_items(entry)))

    def _note_instructions(self, entry: Entry, trace: Trace) -> None:
        """What instructions point to is instructions too."""
        call = entry.call
        are_rules = any(file.holds_rules or self.named_by_rules.fewest_named_with(file) == 1 for file in trace.files)
        if call.kind is Kind.SKILL or (call.kind is Kind.READ and are_rules):
            self.named_by_rules.note(call.result, orders_count=True)
        elif call.carries_rules:
            self.named_by_rules.note(call.result.partition("<system-reminder>")[2], orders_count=True)

    def _note_recall(self, entry: Entry, original: Entry, trace: Trace) -> None:
        """A recall shows the file as it was then, so it replaces no newer read."""
        self.refetches.append((original, entry))
        same = (entry.call.tool, entry.digest)
        if earlier := self._latest.get(same):
            self.traces[earlier].superseded = True
        self._latest[same] = entry
        for file in trace.files:
            file.copies.append(entry)

    def _note_names(self, entry: Entry, trace: Trace) -> None:
        names = (names_and_values_in if is_data(entry.call) else names_in)(entry.call.result)
        trace.names, trace.fresh = len(names), names - self._said
        self.recurrences.update(repeated := trace.fresh & self._holders.keys())
        for name in repeated:
            self._holders[name].fresh.remove(name)
        self._holders.update(dict.fromkeys(trace.fresh, trace))

    def _note_edit(self, entry: Entry, trace: Trace) -> None:
        self.last_edit = entry.message
        for file in trace.files:
            for alike in self._files.alike(file) or [file]:
                alike.edited = self.folder_edited[alike.folder] = entry.message
            if file.copies and entry.turn > 1:
                edits = self._edits_after_reads
                edits[file.copies[-1].turn < entry.turn] += 1
                self.trusts_old_reads = 2 * ((edits[True] + 1) / (edits.total() + 4) - 0.25)

    def _note_repeat(self, entry: Entry, trace: Trace) -> None:
        call = entry.call
        same = (call.tool, entry.directory, call.folder, call.command or repr(call.input))
        earlier = self._latest.get(same)
        copies = trace.copies or ([earlier] if earlier else [])
        if vouched_for := [older for older in copies if not entry.marked and repeats.says_unchanged(entry, older)]:
            for older in vouched_for:
                self.traces[older].newest = entry
            trace.has_own_text = False
            if call.kind is Kind.READ and not call.command:
                trace.points_at = earlier if earlier in vouched_for else vouched_for[-1]
                self.refetches.append((trace.points_at, entry))
            return
        if earlier and not entry.marked:
            edited = any(file.edited >= earlier.message for file in trace.files)
            self.traces[earlier].superseded |= repeats.repeats(entry, earlier, edited)
            if not entry.paths and (entry.digest == earlier.digest or earlier.marked) and call.kind in ONLY_READS:
                self.refetches.append((earlier, entry))
        self._latest[same] = entry
        for file in trace.files:
            self._note_read(entry, file)

    def _note_page(self, entry: Entry, trace: Trace) -> None:
        """A browser reports the whole page after every action, whichever tool took it."""
        trace.page = page_shown(entry.call) if is_data(entry.call) and not entry.marked else ""
        earlier = self._latest.get((trace.page,))
        if trace.page and (not earlier or repeats.is_as_long(entry, earlier)):
            self._latest[trace.page,] = entry
            if earlier:
                self.traces[earlier].superseded = True

    def _note_read(self, entry: Entry, file: File) -> None:
        for older in () if entry.marked else file.copies:
            edited = file.edited >= older.message
            self.traces[older].superseded |= repeats.covers(entry, older, edited)
            if not edited and repeats.overlaps(entry, older):
                self.refetches.append((older, entry))
        file.copies = [copy for copy in file.copies[-MOST_COPIES:] if not self.traces[copy].superseded]
        self._overlaps += [
            (older, entry) for older in file.copies if not entry.marked and repeats.overlaps(entry, older)
        ]
        file.copies.append(entry)
        file.reads += 1

    def _compare_overlaps(self) -> None:
        """This comes last, since in a long history most reads have been replaced by then."""
        lines_of = lru_cache(MOST_COPIES)(lines_in)
        for older, newer in self._overlaps:
            if not (trace := self.traces[older]).superseded:
                own, lines = lines_of(older.call.result), lines_of(newer.call.result)
                trace.repeated += (1 - trace.repeated) * len(own & lines) / max(len(own), 1)
        self._overlaps.clear()


def _arguments(call: Call) -> Iterator[str]:
    yield from strings_in(call.input)
    yield from (str(value) for value in call.input.values() if isinstance(value, int))


def _words(text: str) -> set[str]:
    """A name may stand inside a sentence that has no spaces, as in Chinese."""
    lowered = text.lower()
    words = _WORD.findall(lowered) + ([] if text.isascii() else _ASCII_WORD.findall(lowered))
    return {word.rstrip(".") for word in words}


def _open_items(todo: Entry) -> Iterator[str]:
    for value in todo.call.input.values():
        for item in value if isinstance(value, list) else [value]:
            if not (isinstance(item, dict) and item.get("status") in _DONE):
                yield from strings_in(item)
