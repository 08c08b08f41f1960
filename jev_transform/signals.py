"""What the conversation has shown so far about each result and file. It never looks ahead.

Every message is read once, when `catch_up` first meets it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from jev_transform.history import Entry, History
from jev_transform.quotes import names_in
from jev_transform.transcript import Kind, Message, Status, strings_in, written_in

NEVER = -1000
_WORD = re.compile(r"[\w.\-]+")
_DONE = ("completed", "cancelled")


@dataclass(slots=True, eq=False)
class File:
    path: str
    name: str
    """The last part of the path, in lower case."""
    folder: str
    edited: int = NEVER
    """The message of its latest edit."""
    edits: int = 0
    read: int = NEVER
    reads: int = 0
    copies: list[Entry] = field(default_factory=list)
    """Its reads that no later one covers."""
    replaced: list[str] = field(default_factory=list)
    """What edits to it have quoted."""


@dataclass(slots=True, eq=False)
class Trace:
    """What has happened to one result since it arrived."""

    files: list[File]
    fresh: int = 0
    """Its names that nobody has used yet, and that no newer result repeats."""
    names: int = 0
    echoes: int = 0
    """Its names that were then used."""
    echoed: int = NEVER
    superseded: bool = False
    """A later read covers it, or the same call was made again."""


class Signals:
    def __init__(self, history: History) -> None:
        self.history = history
        self.traces: dict[Entry, Trace] = {}
        self.said: set[bytes] = set()
        """Names that appear outside results."""
        self.holders: dict[bytes, Trace] = {}
        """For each other name, the newest result that has it."""
        self.mentioned: dict[str, int] = {}
        """For each word that could be a file's name, the last message whose prose has it."""
        self.user_named: dict[str, int] = {}
        self.folder_edited: dict[str, int] = {}
        self.last_edit = NEVER
        self.todo: Entry | None = None
        self.todo_words: set[str] = set()
        self._attempts: dict[tuple[str, ...], Entry] = {}
        self._files: dict[str, list[File]] = {}
        self._latest: dict[tuple[str, ...], Trace] = {}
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
        for name in names_in(written_in(message)) - self.said:
            self.said.add(name)
            if holder := self.holders.pop(name, None):
                holder.fresh -= 1
                holder.echoes += 1
                holder.echoed = index
        prose = " ".join([*message.texts, *message.reasoning, *message.files])
        words = dict.fromkeys((word for word in _words(prose) if "." in word), index)
        self.mentioned.update(words)
        if message.role == "user":
            self.user_named.update(words)

    def _note_call(self, entry: Entry) -> None:
        call = entry.call
        about_files = call.kind in (Kind.READ, Kind.EDIT, Kind.COMMAND, Kind.WEB)
        trace = self.traces[entry] = Trace([self._file(path) for path in call.paths] if about_files else [])
        if call.status is Status.RUNNING:
            return
        self._note_names(entry, trace)
        self._attempts[_aim(entry)] = entry
        if call.status is Status.FAILED:
            return
        if call.kind is Kind.EDIT:
            self._note_edit(entry, trace)
        elif not call.cleared:
            self._note_repeat(entry, trace)
        if call.kind is Kind.TODO:
            self.todo, self.todo_words = entry, set(_words(" ".join(_open_items(entry))))

    def _note_names(self, entry: Entry, trace: Trace) -> None:
        names = names_in("" if entry.call.cleared else entry.call.result)
        fresh = names - self.said
        trace.names, trace.fresh = len(names), len(fresh)
        for holder, lost in Counter(map(self.holders.get, fresh)).items():
            if holder:
                holder.fresh -= lost
        self.holders.update(dict.fromkeys(fresh, trace))

    def _note_edit(self, entry: Entry, trace: Trace) -> None:
        self.last_edit = entry.message
        for file in trace.files:
            file.edited = self.folder_edited[file.folder] = entry.message
            file.edits += 1
            file.replaced.append(entry.call.replaced)

    def _note_repeat(self, entry: Entry, trace: Trace) -> None:
        call = entry.call
        same = (call.tool, call.command or repr(call.input))
        # A host may answer a repeated call with a mere "unchanged", which replaces nothing.
        if (earlier := self._latest.get(same)) and 2 * trace.names >= earlier.names:
            earlier.superseded = True
        self._latest[same] = trace
        for file in trace.files:
            file.read = entry.message
            file.reads += 1
            for older in file.copies:
                if _covers(entry, older):
                    self.traces[older].superseded = True
            file.copies = [*(copy for copy in file.copies if not self.traces[copy].superseded), entry]

    def _file(self, path: str) -> File:
        """Relative and absolute spellings of a path give the same file."""
        path = "/" + path.removeprefix("./").strip("/")
        folder, _, name = path.lower().rpartition("/")
        namesakes = self._files.setdefault(name, [])
        for file in namesakes:
            if file.path.endswith(path) or path.endswith(file.path):
                return file
        namesakes.append(File(path, name, folder))
        return namesakes[-1]


def _aim(entry: Entry) -> tuple[str, ...]:
    """What a call tried to do, loosely enough that a second attempt matches the first."""
    call = entry.call
    command = call.command.partition("&&")[2] if call.command.startswith("cd ") else call.command
    return (call.tool, *(call.paths or command.split(maxsplit=2)[:2]))


def _covers(newer: Entry, older: Entry) -> bool:
    (first, last), (old_first, old_last) = newer.call.span, older.call.span
    alone = older.call.kind is Kind.READ and len(older.call.paths) == 1
    return alone and 0 < first <= old_first and old_last <= last and 2 * newer.tokens >= older.tokens


def _words(text: str) -> Iterator[str]:
    return (word.strip(".") for word in set(_WORD.findall(text.lower())))


def _open_items(todo: Entry) -> Iterator[str]:
    for value in todo.call.input.values():
        for item in value if isinstance(value, list) else [value]:
            if not (isinstance(item, dict) and item.get("status") in _DONE):
                yield from strings_in(item)
