"""Follows a caller's list of messages from request to request, and reads only what has changed."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jev_transform.config.settings import USUALLY_PINNED
from jev_transform.errors import InputError
from jev_transform.formats.blocks import Changes, marks_in
from jev_transform.formats.dialects import ANY, NEVER, Dialect
from jev_transform.formats.steps import Aside, Exchange, Part, Row, Step, changes_by_row, steps_in
from jev_transform.formats.usage import cache_life_asked
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Media, Message, Status, Usage


class Format(NamedTuple):
    """How one kind of message is read and changed. Neither function may change the caller's messages."""

    name: str
    """What a message should have been, for the error when it is not."""
    read: Callable[[int, Any], Row | Aside]
    """Takes a message and its index. It raises one of `UNREADABLE` for a message that is malformed."""
    rewrite: Callable[[Sequence[Any], Mapping[int, Changes]], list[Any]]
    """Takes the messages, and the changes to some of them by index."""
    cuts_reports: bool = False
    """`rewrite` can also replace a text in a user message."""


MESSAGES_WITH_MARKS = 4
"""Programs move their cache marks along, to the last few messages."""
UNREADABLE = (msgspec.ValidationError, ValueError, TypeError, RecursionError)


class Reader:
    def __init__(self, message_format: Format, dialect: Dialect = ANY) -> None:
        self.steps: list[Step] = []
        self.transcript: list[Message] = []
        """One message for each step."""
        self.aside_tokens = 0
        self.aside_media: tuple[Media, ...] = ()
        """The size and the files of what is in no step, such as system messages."""
        self.usages: dict[int, Usage] = {}
        """What the caller has reported, by the first row of the reply."""
        self._format = message_format
        self.dialect = dialect if message_format.cuts_reports else dialect._replace(report=NEVER)
        self._rows: list[Row | Aside] = []
        self._copies: list[object] = []
        """Each message as it was when we read it. Callers do change old messages in place."""
        self._ends: list[float] = []
        """For each step, the last row of it and of all before it. Infinite while one of them has a running call."""
        self._edits: Sequence[Edit] = []
        self._changes: Mapping[int, Changes] = {}
        self._end, self._left, self._changes_left = 0, list[int](), self._changes
        """The row after the last change, those before it that the format has to see, and the changes among them."""

    @property
    def ends_with_result(self) -> bool:
        last = next((row for row in reversed(self._rows) if isinstance(row, Row)), None)
        return last is not None and any(block.type == "tool_result" for block in last.blocks)

    def cache_life_s(self) -> int:
        """Returns the life that the newest cache marks ask for, or 0."""
        return cache_life_asked(self._copies[-MESSAGES_WITH_MARKS:])

    def follow(self, messages: Sequence[Any], usage: Usage | None = None) -> None:
        """Reads the messages that have changed since the last call.

        `usage` belongs to the newest reply. Raises `InputError`, and then still holds the messages from before.
        """
        if not isinstance(messages, list | tuple):
            raise InputError(f"messages must be a list of chat messages, not {type(messages).__name__}.")
        rows, copies, unchanged = self._read_rows(messages)
        if unchanged < max(len(rows), len(self._rows)):
            self._read_steps(rows, unchanged)
        self._rows, self._copies = rows, copies
        if usage:
            self.note_usage(usage)

    def note_usage(self, usage: Usage) -> None:
        """Takes the usage of the newest reply."""
        replies = (at for at in reversed(range(len(self.steps))) if self.transcript[at].role == "assistant")
        if (newest := next(replies, None)) is not None:
            self.usages[self.steps[newest].first.number] = usage
            self.transcript[newest] = replace(self.transcript[newest], usage=usage)

    def edited(self, messages: Sequence[Any], edits: Sequence[Edit]) -> list[Any]:
        """Returns a new list, for the messages that were last followed."""
        if edits is not self._edits:
            self._edits, self._changes = edits, changes_by_row(self.steps, edits)
            self._end = max(self._changes, default=-1) + 1
            self._left = sorted(set(range(self._end)) - self._inside_folds())
            self._changes_left = {new: self._changes[at] for new, at in enumerate(self._left) if at in self._changes}
        return self._format.rewrite(
            [*map(messages.__getitem__, self._left), *messages[self._end :]], self._changes_left
        )

    def _inside_folds(self) -> set[int]:
        """Returns the rows of the dropped steps that have no cache mark, and a dropped step on either side.

        Nothing has to be mended around them, and a long session has thousands.
        """
        dropped = {edit.message for edit in self._edits if edit.action is Action.DROP_MESSAGE}
        inner = [Edit(Action.DROP_MESSAGE, at) for at in dropped if at - 1 in dropped and at + 1 in dropped]
        steps = (changes_by_row(self.steps, [edit]) for edit in inner)
        return {at for rows in steps if all(map(self._goes_plainly, rows.items())) for at in rows}

    def _goes_plainly(self, change: tuple[int, Changes]) -> bool:
        row, copy = self._rows[change[0]], self._copies[change[0]]
        is_all = isinstance(row, Row) and len(row.blocks) == len(change[1]) and not row.aside_tokens
        return is_all and isinstance(copy, dict) and not marks_in(copy.get("output", copy.get("content")))

    def same_edits(self) -> Callable[[Sequence[Any]], list[Any] | None]:
        """Returns a function that makes the last edits again in a longer list. Any thread may call it, at any time."""
        changes, rows, (_, read, rewrite, _) = self._changes, self._rows, self._format

        def again(messages: Sequence[Any]) -> list[Any] | None:
            fits = all(at < len(messages) and read(at, messages[at]) == rows[at] for at in changes)
            return rewrite(messages, changes) if changes and fits else None

        return again

    def _read_rows(self, messages: Sequence[Any]) -> tuple[list[Row | Aside], list[object], int]:
        """The rows, the copies, and the number of leading rows that are as before."""
        unchanged = known = min(len(messages), len(self._rows))
        rows, copies = self._rows[:known], self._copies[:known]
        stale = [] if list(messages[:known]) == copies else [at for at in range(known) if messages[at] != copies[at]]
        for at in stale:
            rows[at], copies[at] = self._read(at, messages[at])
            if at < unchanged and rows[at] != self._rows[at]:
                unchanged = at
        for at in range(known, len(messages)):
            row, copy = self._read(at, messages[at])
            rows.append(row)
            copies.append(copy)
        return rows, copies, unchanged

    def _read(self, number: int, message: Any) -> tuple[Row | Aside, object]:
        try:
            row = self._format.read(number, message)
            for block in row.blocks if isinstance(row, Row) else ():
                block.result_blocks()
            return row, _copy_of(message) if isinstance(message, dict) else object()
        except UNREADABLE as error:
            raise InputError(f"messages[{number}] is not {self._format.name}: {str(error).rstrip('.')}.") from None

    def _read_steps(self, rows: list[Row | Aside], unchanged: int, *, from_start: bool = False) -> None:
        kept, start = (0, 0) if from_start else self._resuming_at(unchanged)
        fresh_rows = [row for row in rows[start:] if isinstance(row, Row)]
        steps = steps_in(fresh_rows)
        strays, is_shorter = _strays(fresh_rows, steps), kept + len(steps) < len(self.steps)
        # The calls of strays may be among the steps that were kept. After a rewind, a late result may be new again.
        if start and (strays or is_shorter):
            self._read_steps(rows, unchanged, from_start=True)
            return
        if wrong := next((each for each in strays if each.block.status != "repeatable"), None):
            raise InputError(
                f"messages[{wrong.row}] has a result for {wrong.block.tool_use_id!r}, "
                "but no earlier message has an unanswered call with that id."
            )

        if self._edits and max(self._changes, default=0) >= start:
            self._edits, self._changes = [], {}
        if unchanged < len(self._rows):
            self.usages = {row: usage for row, usage in self.usages.items() if row < unchanged}
            self.aside_tokens, self.aside_media, unchanged = 0, (), 0
        self.aside_tokens += _aside_tokens(rows[unchanged:])
        self.aside_media += tuple(media for row in rows[unchanged:] if isinstance(row, Aside) for media in row.media)
        messages = [self._message(rows, steps, at) for at in range(len(steps))]
        # An equal message stays the same object, which the session can compare at no cost.
        earlier = self.transcript[kept:]
        messages[: len(earlier)] = [old if old == new else new for old, new in zip(earlier, messages, strict=False)]
        ends = accumulate(map(_end, steps, messages), max, initial=self._ends[kept - 1] if kept else -1)
        self.steps[kept:], self.transcript[kept:], self._ends[kept:] = steps, messages, list(ends)[1:]

    def _resuming_at(self, unchanged: int) -> tuple[int, int]:
        """How many steps stay as they are, and the row at which the next one begins."""
        last = self._rows[unchanged - 1] if unchanged else None
        if self.steps and self._ends[-1] < unchanged and isinstance(last, Row) and last.role == "user":
            return len(self.steps), unchanged  # Every call has its result, and no new item can extend a reply.
        for kept in reversed(range(1, len(self.steps))):
            if self._ends[kept - 1] < self.steps[kept].first.number < unchanged:
                return kept, self.steps[kept].first.number
        return 0, 0

    def _message(self, rows: list[Row | Aside], steps: list[Step], at: int) -> Message:
        step = steps[at]
        message = step.message(self.dialect)
        calls = tuple(
            replace(call, status=Status.RUNNING) if _is_late_and_new(exchange, steps, at) else call
            for call, exchange in zip(message.calls, step.exchanges, strict=True)
        )
        before = rows[step.first.number - 1] if step.first.number else None
        follows_system = isinstance(before, Aside) and before.is_system and message.role == "assistant"
        usage = self.usages.get(step.first.number, message.usage)
        return replace(message, calls=calls, usage=usage, follows_system=follows_system)


def _is_late_and_new(exchange: Exchange, steps: list[Step], at: int) -> bool:
    """A call can be old when its result is new. It counts as running until the result has aged too."""
    if not exchange.result or at + 1 == len(steps) or steps[at + 1].first.number >= exchange.result.row:
        return False
    return sum(step.first.number > exchange.result.row for step in steps[-USUALLY_PINNED:]) < USUALLY_PINNED


def _end(step: Step, message: Message) -> float:
    if any(call.status is Status.RUNNING for call in message.calls):
        return inf
    return max([step.parts[-1].row, *(exchange.result.row for exchange in step.exchanges if exchange.result)])


def _aside_tokens(rows: list[Row | Aside]) -> int:
    return sum(row.tokens if isinstance(row, Aside) else row.aside_tokens for row in rows)


def _strays(rows: list[Row], steps: list[Step]) -> list[Part]:
    """Returns the results that answer no call of these steps."""
    results = (part for step in steps for each in step.exchanges for part in [*each.progress, each.result] if part)
    paired = {(result.row, result.position) for result in results}
    parts = (Part(row.number, position, block) for row in rows for position, block in enumerate(row.blocks))
    return [part for part in parts if part.block.type == "tool_result" and part[:2] not in paired]


def _copy_of(value: Any) -> Any:
    """An equal copy of plain JSON. In place of any other object it has one that equals nothing."""
    if isinstance(value, dict):
        return {name: _copy_of(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_copy_of(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else object()
