"""The state of the work: open jobs, to-dos that are kept one call at a time, the place, and the approved plan.

Hosts answer such calls in fixed words, which the patterns here know. What ends or is replaced is forgotten.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jev_transform.transcript.history import Entry, title_of
from jev_transform.transcript.markers import STATE
from jev_transform.transcript.messages import ONLY_READS, Call, Kind, Message, Status

OPENING_CHARS = 400
LINE_CHARS = 240
MOST_JOBS = 30
"""Some hosts never say that a job has ended, so only so many of the newest count as running."""

_STARTED = re.compile(
    r"""(?:(?:Chunk\ ID:\ .*\nWall\ time:\ .*\n)?(?:Process|Script)\ running\ with\ (?:session|cell)\ ID\  # Codex.
         | (?:Async\ agent\ launched|Spawned)\ successfully.*\nagent_?[Ii]d:\  # A subagent.
         | \{"agent_id":\ ?" | Monitor\ started\ \(task\  | <pty_spawned>\nID:\ )
        ([\w@-]{1,80})""",
    re.VERBOSE,
)
_SENT_TO_BACKGROUND = re.compile(
    r"background(?:(?:ed)?(?: by user)? (?:with ID: |\(ID: |job )|(?<=in background)\. Task ID: )([\w@-]{1,80})"
)
_ENDED = re.compile(
    r"""<status>(?:completed|failed|killed|stopped)|"(?:completed|errored|shutdown)"|shutdown_approved|<pty_exited>"""
    r"|Process exited|Script (?:completed|failed|terminated)|[Uu]nknown (?:process|session)|No task found"
)
_STOPS = re.compile(r"stop|kill|close|cancel", re.IGNORECASE)
_NOTIFICATION = re.compile(r"<task-notification>.{0,1000}?</status>", re.DOTALL)
_TODO_ADDED = re.compile(r"(?:Task #(\d+) created successfully|Added todo #(\d+)): (.*)")
_TODO_STATUS = re.compile(r"\b(?:completed|deleted|cancelled|in_progress|pending)\b")
_PLACES = {
    "branch": re.compile(r"\bgit (?:switch|checkout)(?: -[bBcC])? [^\s;&|.-][^\s;&|.]*(?:\.\d+)*(?![^\s;&|]| --)"),
    "worktree": re.compile(r"\bgit worktree add [^\n;&|>]+"),
}
_CHANGE_OF_FOLDER = re.compile(r"""(?:cd|Set-Location) ("[^"\n]*"|'[^'\n]*'|[^\s;&|]+)""")
_MOVES = re.compile(r"(Enter|Exit)(Worktree|PlanMode)")
_REMINDED_OF_MODE = re.compile(r"<system-reminder>\s*(?:(Plan mode (?:is|still) active)|## Exited Plan Mode)")
_IN_A_RECORD = re.compile(rf"^{re.escape(STATE)}(.{{1,90}}?): (.*)", re.MULTILINE)


class Item(NamedTuple):
    entry: Entry
    """The call that told of it."""
    line: str


class Work:
    def __init__(self) -> None:
        self.open: dict[str, Item] = {}
        """By a name such as `open job b2xx`, `open to-do 3` or `branch`."""
        self.plan: list[Entry] = []
        """The newest approval of a plan, and the calls that wrote the file which it names."""
        self._writes: dict[str, list[Entry]] = {}

    def note(self, message: Message, entries: Sequence[Entry]) -> None:
        for text in message.texts if message.role == "user" else ():
            self._note_report(text[: 3 * OPENING_CHARS])
        for entry in entries:
            call = entry.call
            if entry.carries_record:  # The host has stored the fold, so the calls themselves are gone.
                self.open |= {name: Item(entry, line) for name, line in _IN_A_RECORD.findall(call.result)}
            if call.result.rstrip().endswith("</system-reminder>"):  # What arrives in mid-turn follows a result.
                self._note_reminders(entry)
            if call.status is not Status.RUNNING and call.kind not in ONLY_READS:
                self._note_job(entry)
            if call.status is Status.OK and call.kind not in ONLY_READS:
                self._note_todo(entry)
                self._note_place(entry)
                self._note_plan(entry)

    def is_told_by(self, entry: Entry) -> bool:
        """Tells whether a result is all that names an open job or to-do."""
        return any(item.entry is entry for name, item in self.open.items() if name.startswith("open "))

    def _jobs(self) -> list[str]:
        return [name for name in self.open if name.startswith("open job ")]

    def _note_report(self, text: str) -> None:
        words = set(re.findall(r"[\w-]+", text)) if _ENDED.search(text) else set()
        for name in self._jobs():
            if (handle := name.removeprefix("open job ").partition("@")[0]) in words and not handle.isdigit():
                del self.open[name]

    def _note_reminders(self, entry: Entry) -> None:
        for notification in _NOTIFICATION.findall(entry.call.result):
            self._note_report(notification)
        for is_planning in _REMINDED_OF_MODE.findall(entry.call.result):
            self._set("mode", entry, is_planning and "plan mode")

    def _note_job(self, entry: Entry) -> None:
        call, opening = entry.call, entry.call.result[:OPENING_CHARS]
        if started := _STARTED.match(opening) or _SENT_TO_BACKGROUND.search(opening):
            if (name := f"open job {started[1]}") not in self.open:
                self._set(name, entry, str(call.input.get("description") or title_of(call)))
            for name in self._jobs()[:-MOST_JOBS]:
                del self.open[name]
        for name in _names_in("open job", call) & self.open.keys():
            if _ENDED.search(opening) or (call.status is Status.OK and _STOPS.search(call.tool)):
                del self.open[name]

    def _note_todo(self, entry: Entry) -> None:
        call = entry.call
        if not re.search("task|todo", call.tool, re.IGNORECASE):
            return
        if added := _TODO_ADDED.match(call.result):
            self._set(f"open to-do {added[1] or added[2]}", entry, added[3])
        elif status := _TODO_STATUS.search(f"{call.input.get('status')} {call.result[:40]}"):
            for name in _names_in("open to-do", call) & self.open.keys():
                origin, subject = self.open[name].entry, self.open[name].line.removesuffix(" (in progress)")
                lines = {"in_progress": f"{subject} (in progress)", "pending": subject}
                self._set(name, origin, lines.get(status[0], ""))

    def _note_place(self, entry: Entry) -> None:
        call = entry.call
        if folder := call.folder or ((changed := _CHANGE_OF_FOLDER.match(call.command)) and changed[1]):
            self._set("folder", entry, f"the last one named was {folder}")
        for name, pattern in _PLACES.items() if "git " in call.command else ():
            if found := pattern.findall(call.command):
                self._set(name, entry, f"the last change was `{found[-1].strip()}`")
        if move := _MOVES.fullmatch(call.tool):
            name, line = ("worktree", call.result) if move[2] == "Worktree" else ("mode", "plan mode")
            self._set(name, entry, line if move[1] == "Enter" else "")

    def _note_plan(self, entry: Entry) -> None:
        call = entry.call
        if call.kind is Kind.EDIT:
            for path in (path for path in call.paths if path.endswith(".md")):
                self._writes[path] = [*(self._writes.get(path, ()) if call.replaced else ()), entry]
        elif is_approval(call):
            # The answer may repeat the plan. Otherwise its text is only in the calls that wrote it.
            is_repeated = len(call.result) > 2 * OPENING_CHARS or call.input.get("plan")
            named = (writes for path, writes in self._writes.items() if path in call.result and not is_repeated)
            self.plan = [*next(named, ()), entry]

    def _set(self, name: str, entry: Entry, line: str) -> None:
        """An empty line ends the item."""
        if line:
            self.open[name] = Item(entry, " ".join(line[:LINE_CHARS].split()))
        else:
            self.open.pop(name, None)


def is_approval(call: Call) -> bool:
    return call.kind is Kind.QUESTION and call.result.startswith("User has approved")


def _names_in(kind: str, call: Call) -> set[str]:
    """Returns the name of each item of this kind that one of the call's arguments could stand for."""
    values = (each for value in call.input.values() for each in (value if isinstance(value, list) else [value]))
    return {f"{kind} {value}" for value in values if isinstance(value, str | int) and len(str(value)) < LINE_CHARS}
