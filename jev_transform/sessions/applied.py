"""Turns a session's cuts into the edits for its present history."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from jev_transform.sessions.cuts import Action, CutRecord, Edit
from jev_transform.sessions.validity import broken_rule
from jev_transform.transcript.history import Entry, History
from jev_transform.transcript.messages import Message, tokens_in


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
    newest: int
    """The last message with a truncated or removed call, or 0."""
    dropped: frozenset[int]
    """The messages that are left out altogether."""


def apply_cuts(
    history: History,
    cuts: Mapping[str, CutRecord],
    actions: frozenset[Action],
    before: Applied | None = None,
    touched: Iterable[int] = (),
) -> Applied:
    """Works out the edits. A cut is left out if its call is not in this history, or the shim cannot apply it.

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
    dropped = frozenset(edit.message for edit in edits if edit.action is Action.DROP_MESSAGE)
    return Applied(actions, changes, edits, saved, list(accumulate(backwards))[::-1], newest, dropped)


def _change_to(
    index: int, history: History, cuts: Mapping[str, CutRecord], actions: frozenset[Action]
) -> _Change | None:
    message, entries = history.messages[index], history.by_message[index]
    if index in history.reports and Action.CUT_REPORT in actions:
        reports = [(each.place, cuts[each.key]) for each in history.reports[index] if each.key in cuts]
        edits = [Edit(Action.CUT_REPORT, index, place, cut.text) for place, cut in reports]
        return _Change(edits, sum(cut.freed for _, cut in reports), False) if reports else None
    own = {}
    for entry in entries:
        if (cut := cuts.get(entry.key)) and cut.action in actions and _applies(cut, entry, history, cuts):
            if cut.action is Action.DROP_MESSAGE:
                return _Change([Edit(Action.DROP_MESSAGE, index)], history.sizes[index], True)
            own[entry.place] = cut
    drops_reasoning = Action.DROP_REASONING in actions and history.reasoning_keys.get(index) in cuts
    removed = [place for place, cut in own.items() if cut.action is Action.REMOVE]
    if broken_rule(history.messages, index, removed, drops_reasoning=drops_reasoning):
        own = {place: cut for place, cut in own.items() if place not in removed}
    edits = [Edit(cut.action, index, place, None if place in removed else cut.text) for place, cut in own.items()]
    edits += [Edit(Action.DROP_REASONING, index)] if drops_reasoning else []
    if not edits:
        return None
    hides_a_result = any(edit.action in (Action.TRUNCATE, Action.REMOVE) for edit in edits)
    # A message with nothing left would be refused, or would merge its neighbours, so it goes too.
    if Action.DROP_MESSAGE in actions and _is_emptied(message, edits):
        if message.follows_system:
            return None
        edits = [Edit(Action.DROP_MESSAGE, index)]
    saved = sum(entries[at].tokens - tokens_in(cut.text) if cut.fold else cut.freed for at, cut in own.items())
    return _Change(edits, saved + (history.reasoning_sizes[index] if drops_reasoning else 0), hides_a_result)


def _applies(cut: CutRecord, entry: Entry, history: History, cuts: Mapping[str, CutRecord]) -> bool:
    """A step is folded only while the call that carries its record is there too.

    Where the host has stored an earlier cut of that call, `cuts` has the record under the key of what is left of it.
    """
    if not cut.fold:
        return not entry.untouchable
    return cut.fold in history.by_key if cut.fold in cuts else any(each.key == cut.fold for each in cuts.values())


def _is_emptied(message: Message, edits: list[Edit]) -> bool:
    actions = [edit.action for edit in edits]
    return (
        actions.count(Action.REMOVE) == len(message.calls)
        and (not message.reasoning or Action.DROP_REASONING in actions)
        and not (any(text.strip() for text in message.texts) or message.files or message.opaque)
    )
