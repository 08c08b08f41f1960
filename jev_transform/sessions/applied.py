"""Turns a session's cuts into the edits for its present history."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from jev_transform.conversation.history import History
from jev_transform.conversation.transcript import Message
from jev_transform.sessions.cuts import Action, CutRecord, Edit


class _Change(NamedTuple):
    """What the cuts do to one message."""

    edits: list[Edit]
    saved: int
    hides_a_result: bool


class Applied(NamedTuple):
    actions: frozenset[Action]
    """What the shim could apply when this was worked out."""
    by_message: dict[int, _Change]
    edits: list[Edit]
    saved: dict[int, int]
    """Tokens freed, by message."""
    saved_from: list[int]
    """Tokens freed in each message and all later ones."""
    hidden: int
    """Tokens freed in all."""
    newest: int
    """The last message with a truncated or removed call, or 0."""


def apply_cuts(
    history: History,
    cuts: Mapping[str, CutRecord],
    actions: frozenset[Action],
    before: Applied | None = None,
    touched: Iterable[int] = (),
) -> Applied:
    """A cut is left out if its call is not in this history, or if the shim cannot apply its action.

    Given what was applied `before`, only the `touched` messages are worked out again.
    """
    if before and before.actions == actions:
        changes = dict(before.by_message)
    else:
        changes, touched = {}, range(len(history.messages))
    for index in touched:
        changes.pop(index, None)
        if change := _change_to(index, history, cuts, actions):
            changes[index] = change
    order = sorted(changes)
    edits = [edit for index in order for edit in changes[index].edits]
    saved = {index: change.saved for index, change in changes.items()}
    backwards = [saved.get(index, 0) for index in range(order[-1] if order else 0, -1, -1)]
    newest_cut = next((index for index in reversed(order) if changes[index].hides_a_result), 0)
    newest = max(newest_cut, history.marked[-1].message if history.marked else 0)
    return Applied(actions, changes, edits, saved, list(accumulate(backwards))[::-1], sum(backwards), newest)


def _change_to(
    index: int, history: History, cuts: Mapping[str, CutRecord], actions: frozenset[Action]
) -> _Change | None:
    keys: dict[int | None, str] = {each.place: each.key for each in history.by_message[index] if not each.untouchable}
    if index in history.reasoning_keys:
        keys[None] = history.reasoning_keys[index]
    own = {place: cuts[key] for place, key in keys.items() if key in cuts and cuts[key].action in actions}
    if not own:
        return None
    edits = [
        Edit(cut.action, index, place, cut.text if cut.action in (Action.SHAPE, Action.TRUNCATE) else None)
        for place, cut in own.items()
    ]
    hides_a_result = any(edit.action in (Action.TRUNCATE, Action.REMOVE) for edit in edits)
    # A message with nothing left would be refused, or would merge its neighbours, so it goes too.
    if Action.DROP_MESSAGE in actions and _is_emptied(history.messages[index], edits):
        edits = [Edit(Action.DROP_MESSAGE, index)]
    return _Change(edits, sum(cut.freed for cut in own.values()), hides_a_result)


def _is_emptied(message: Message, edits: list[Edit]) -> bool:
    actions = [edit.action for edit in edits]
    return (
        actions.count(Action.REMOVE) == len(message.calls)
        and (not message.reasoning or Action.DROP_REASONING in actions)
        and not (any(text.strip() for text in message.texts) or message.files or message.opaque)
    )
