"""Turns a session's cuts into the edits for its present history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from jev_transform.conversation.history import History
from jev_transform.conversation.transcript import Message
from jev_transform.sessions.cuts import Action, CutRecord, Edit


class Applied(NamedTuple):
    edits: list[Edit]
    saved: dict[int, int]
    """Tokens freed, by message."""
    saved_from: list[int]
    """Tokens freed in each message and all later ones."""
    hidden: int
    """Tokens freed in all."""
    newest: int
    """The last message with a truncated or removed call, or 0."""


def apply_cuts(history: History, cuts: Mapping[str, CutRecord], actions: frozenset[Action]) -> Applied:
    """A cut is left out if its call is not in this history, or if the shim cannot apply its action."""
    edits: dict[int, list[Edit]] = defaultdict(list)
    saved: dict[int, int] = defaultdict(int)
    newest = max((entry.message for entry in history.entries if entry.marked), default=0)
    for index, place, cut in _placed(history, cuts):
        if cut.action not in actions:
            continue
        text = cut.text if cut.action in (Action.SHAPE, Action.TRUNCATE) else None
        edits[index].append(Edit(cut.action, index, place, text))
        saved[index] += cut.freed
        if cut.action in (Action.TRUNCATE, Action.REMOVE):
            newest = max(newest, index)
    # A message with nothing left would be refused, or would merge its neighbours, so it goes too.
    for index, own in edits.items():
        if Action.DROP_MESSAGE in actions and _is_emptied(history.messages[index], own):
            edits[index] = [Edit(Action.DROP_MESSAGE, index)]
    flat = [edit for index in sorted(edits) for edit in edits[index]]
    backwards = accumulate(saved.get(index, 0) for index in reversed(range(max(saved, default=0) + 1)))
    return Applied(flat, dict(saved), list(backwards)[::-1], sum(saved.values()), newest)


def _placed(history: History, cuts: Mapping[str, CutRecord]) -> Iterator[tuple[int, int | None, CutRecord]]:
    for entry in history.entries:
        if entry.key in cuts and not entry.untouchable:
            yield entry.message, entry.place, cuts[entry.key]
    for index, key in history.reasoning_keys.items():
        if key in cuts:
            yield index, None, cuts[key]


def _is_emptied(message: Message, edits: list[Edit]) -> bool:
    actions = [edit.action for edit in edits]
    return (
        actions.count(Action.REMOVE) == len(message.calls)
        and (not message.reasoning or Action.DROP_REASONING in actions)
        and not (any(text.strip() for text in message.texts) or message.files or message.opaque)
    )
