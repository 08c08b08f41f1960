"""What the conversation has shown so far about each result and file. It never looks ahead.

Every message is read once, when `catch_up` first meets it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from jev_transform.conversation.history import Entry, History
from jev_transform.conversation.transcript import Kind, Message, Status, strings_in, written_in
from jev_transform.evidence.files import DOCUMENTS, NEVER, File, Files
from jev_transform.evidence.quotes import Names, lines_in, names_in

MOST_COPIES = 30

_WORD = re.compile(r"[\w.\-]+")
_DONE = ("completed", "cancelled")


@dataclass(slots=True, eq=False)
class Trace:
    """What has happened to one result since it arrived."""

    files: list[File]
    names: int = 0
    fresh: Names = field(default_factory=dict)
    """Its names that nobody has used yet, and that no newer result repeats."""
    echoed: int = NEVER
    """The last message to be the first to use one of its names."""
    repeated: float = 0
    """The share of its lines that newer reads of the same file repeat."""
    superseded: bool = False
    """A later read covers it, or the same call was made again."""


class Signals:
    def __init__(self, history: History) -> None:
        self.history = history
        self.traces: dict[Entry, Trace] = {}
        self.spread: Counter[bytes] = Counter()
        """For each name that only results have, how many have had it."""
        self.mentioned: dict[str, int] = {}
        """For each word that could be a file's name, the last message whose prose has it."""
        self.user_documents: dict[str, int] = {}
        """For each document that the user named, the fewest documents that a prompt named together with it."""
        self.folder_edited: dict[str, int] = {}
        self.last_edit = NEVER
        self.edits_after_reads: Counter[bool] = Counter()
        """Edits since the first turn, by whether they went by a read from an earlier turn."""
        self.todo: Entry | None = None
        self.todo_words: set[str] = set()
        self._holders: dict[bytes, Trace] = {}
        self._said: set[bytes] = set()
        self._files = Files()
        self._attempts: dict[tuple[str, ...], Entry] = {}
        self._latest: dict[tuple[str, str], Entry] = {}
        self._read = 0

    def catch_up(self) -> None:
        for index in range(self._read, len(self.history.messages)):
            self._note_writing(index, self.history.messages[index])
            for entry in self.history.by_message[index]:
                self._note_call(entry)
        self._read = len(self.history.messages)

    def is_open_failure(self, entry: Entry) -> bool:
        return entry.call.status is Status.FAILED and self._attempts[_aim(entry)] is entry

    def _note_writing(self, index: int, message: Message) -> None:
        for name in names_in(written_in(message)).keys() - self._said:
            self._said.add(name)
            if holder := self._holders.pop(name, None):
                del holder.fresh[name]
                holder.echoed = index
        for text in (*message.texts, *message.reasoning, *message.files):
            dotted = [word for word in _words(text) if "." in word]
            self.mentioned.update(dict.fromkeys(dotted, index))
            if message.role == "user":
                documents = [word for word in dotted if word.endswith(DOCUMENTS)]
                for word in documents:
                    self.user_documents[word] = min(len(documents), self.user_documents.get(word, len(documents)))

    def _note_call(self, entry: Entry) -> None:
        call = entry.call
        about_files = call.kind in (Kind.READ, Kind.EDIT, Kind.COMMAND, Kind.WEB)
        trace = self.traces[entry] = Trace([self._files.at(path) for path in call.paths] if about_files else [])
        if call.status is Status.RUNNING:
            return
        self._attempts[_aim(entry)] = entry
        if not call.cleared:
            self._note_names(entry, trace)
        if call.status is Status.FAILED:
            return
        if call.kind is Kind.EDIT:
            self._note_edit(entry, trace)
        elif not entry.untouchable:
            self._note_repeat(entry, trace)
        if call.kind is Kind.TODO:
            self.todo, self.todo_words = entry, set(_words(" ".join(_open_items(entry))))

    def _note_names(self, entry: Entry, trace: Trace) -> None:
        names = names_in(entry.call.result)
        trace.names = len(names)
        trace.fresh = {name: offsets for name, offsets in names.items() if name not in self._said}
        for name in trace.fresh:
            if holder := self._holders.get(name):
                del holder.fresh[name]
            self._holders[name] = trace
        self.spread.update(trace.fresh.keys())

    def _note_edit(self, entry: Entry, trace: Trace) -> None:
        self.last_edit = entry.message
        for file in trace.files:
            file.edited = self.folder_edited[file.folder] = entry.message
            if file.copies and entry.turn > 1:
                self.edits_after_reads[file.copies[-1].turn < entry.turn] += 1

    def _note_repeat(self, entry: Entry, trace: Trace) -> None:
        call = entry.call
        same = (call.tool, call.command or repr(call.input))
        if (earlier := self._latest.get(same)) and _is_no_stub(entry, earlier):
            self.traces[earlier].superseded = True
        self._latest[same] = entry
        for file in trace.files:
            for older in file.copies:
                self.traces[older].superseded |= _covers(entry, older)
            file.copies = [copy for copy in file.copies[-MOST_COPIES:] if not self.traces[copy].superseded]
            self._note_overlap(entry, [older for older in file.copies if _overlaps(entry, older)])
            file.copies.append(entry)
            file.reads += 1

    def _note_overlap(self, entry: Entry, overlapped: list[Entry]) -> None:
        lines = lines_in(entry.call.result) if overlapped else set()
        for older in overlapped:
            own, trace = lines_in(older.call.result), self.traces[older]
            trace.repeated += (1 - trace.repeated) * len(own & lines) / max(len(own), 1)


def _aim(entry: Entry) -> tuple[str, ...]:
    """What a call tried to do, loosely enough that a second attempt matches the first."""
    call = entry.call
    command = call.command.partition("&&")[2] if call.command.startswith("cd ") else call.command
    return (call.tool, *(call.paths or command.split(maxsplit=2)[:2]))


def _is_no_stub(newer: Entry, older: Entry) -> bool:
    """A host may answer a repeated call with a mere "unchanged", which replaces nothing."""
    return 2 * newer.tokens >= older.tokens


def _covers(newer: Entry, older: Entry) -> bool:
    (first, last), (old_first, old_last) = newer.call.span, older.call.span
    alone = older.call.kind is Kind.READ and len(older.call.paths) == 1
    return alone and 0 < first <= old_first and old_last <= last and _is_no_stub(newer, older)


def _overlaps(newer: Entry, older: Entry) -> bool:
    (first, last), (old_first, old_last) = newer.call.span, older.call.span
    return len(newer.call.paths) == 1 and first <= old_last and old_first <= last


def _words(text: str) -> Iterator[str]:
    return (word.rstrip(".") for word in set(_WORD.findall(text.lower())))


def _open_items(todo: Entry) -> Iterator[str]:
    for value in todo.call.input.values():
        for item in value if isinstance(value, list) else [value]:
            if not (isinstance(item, dict) and item.get("status") in _DONE):
                yield from strings_in(item)
