"""Keeps a request within the rules for reasoning, which go by the model that wrote each reply.

Some models bind each thinking block to all that precedes it, so a cut invalidates their later blocks.
"""

from itertools import accumulate

from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.provider.model import LOCAL, Model
from jev_transform.provider.rules import (
    TEMPLATE,
    UNKNOWN,
    Reasoning,
    binds_thinking,
    provider_drops_thinking,
    reasoning_rules,
)
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import Message, is_by_user


def reason_to_wait(view: View) -> Reason | None:
    """Returns why a cut must wait, unless the blocks that it invalidates can be left out by us or the provider."""
    history = view.session.history
    if not any(_is_bound(history.messages[at], view.session, view.model) for at in history.reasoning_keys):
        return None
    if _can_drop_blocks(view) or (_needs_room(view) and provider_drops_thinking(view.model)):
        return None
    return reasons.BoundUntilNextPrompt() if view.session.abilities.drops_reasoning else reasons.BoundUntilRoomIsShort()


def invalidated(view: View, first_cut: int) -> list[CutRecord]:
    """Returns the cuts that leave out every bound block after message `first_cut`."""
    later = _bound_after(first_cut, view) if _can_drop_blocks(view) else []
    return [record_at(view.session, at, reasons.BoundToACut()) for at in later]


def may_bind(view: View) -> bool:
    """Tells whether the model that is about to reply binds its thinking, or is not known not to."""
    return _rules_of(view.model).binds


def left_stale(view: View) -> list[CutRecord]:
    """Returns the cuts that mend a session in which results were cut with no regard for the thinking after them."""
    if provider_drops_thinking(view.model) or not (
        binds_thinking(view.model) and view.session.abilities.drops_reasoning
    ):
        return []
    cut_at = [0] * len(view.session.history.messages)
    for entry, cut in view.session.stand_ins():
        cut_at[entry.message] = max(cut_at[entry.message], entry.message + cut.distance if cut else 0)
    latest = list(accumulate(cut_at, max))
    stale = (at for at in _bound_after(0, view) if latest[at - 1] > at)
    return [record_at(view.session, at, reasons.BoundToACut()) for at in stale]


def bound_tokens(view: View) -> dict[int, int]:
    """Returns, by message, the reasoning that the model would lose if an earlier message changed."""
    return {at: tokens_at(view.session, at) for at in _bound_after(0, view)}


def may_go(view: View) -> list[int]:
    """Returns the messages whose reasoning a deep cut may leave out."""
    if not view.session.abilities.drops_reasoning:
        return []
    first = first_reply_of_turn(view.session)
    sent = (at for at in _still_sent(view.session) if at not in view.session.applied.dropped)
    return [at for at in sent if not _is_required(at, first, view.session, view.model)]


def required_again(session: Session, model: Model) -> set[str]:
    """Returns the keys of the reasoning that was left out, and that a rewind or another model has made necessary."""
    history, first = session.history, first_reply_of_turn(session)
    return {
        key
        for at, key in history.reasoning_keys.items()
        if key in session.cuts
        and _is_required(at, first, session, model)
        and not _is_bound(history.messages[at], session, model)
    }


def first_reply_of_turn(session: Session) -> int:
    """Returns the index of the first reply after the user's newest prompt, or of the one that is to come."""
    messages = session.history.messages
    prompts = (at for at in reversed(range(len(messages))) if is_by_user(messages[at]))
    after = range(next(prompts, -1) + 1, len(messages))
    return next((at for at in after if messages[at].role == "assistant"), len(messages))


def tokens_at(session: Session, message: int) -> int:
    is_sent = message not in session.applied.dropped
    return session.counted(session.history.reasoning_sizes.get(message, 0)) if is_sent else 0


def record_at(session: Session, message: int, reason: Reason) -> CutRecord:
    history = session.history
    key, size, distance = (
        history.reasoning_keys[message],
        history.reasoning_sizes[message],
        len(history.messages) - message,
    )
    return CutRecord(key, Action.DROP_REASONING, "", "", size, reason.code, "reasoning", distance=distance)


def _is_required(at: int, first_of_turn: int, session: Session, model: Model) -> bool:
    """With a fixed thinking budget, Claude refuses a turn whose first reply has lost its thinking."""
    demands = {_rules_of(model).required, _rules_for(session.history.messages[at], model).required}
    return at == first_of_turn or "always" in demands or ("in this turn" in demands and at > first_of_turn)


def _rules_for(message: Message, model: Model) -> Reasoning:
    return _rules_of(model) if message.model in ("", model.id) else reasoning_rules(message.model)


def _rules_of(model: Model) -> Reasoning:
    return TEMPLATE if model.family is LOCAL else reasoning_rules(model.names)


def _is_bound(message: Message, session: Session, model: Model) -> bool:
    rules, may_be = _rules_for(message, model), message.signed and not message.reasoning_needs_calls
    return may_be if rules is UNKNOWN else rules.binds or (may_be and session.has_bound_thinking and not message.model)


def _bound_after(message: int, view: View) -> list[int]:
    messages = view.session.history.messages
    return [
        at for at in _still_sent(view.session) if at > message and _is_bound(messages[at], view.session, view.model)
    ]


def _still_sent(session: Session) -> list[int]:
    history = session.history
    return [at for at, key in history.reasoning_keys.items() if key not in session.cuts and at >= history.live_from]


def _needs_room(view: View) -> bool:
    return view.room.short or view.room.heavy or view.request.trigger in (Trigger.FULL, Trigger.DEEP)


def _can_drop_blocks(view: View) -> bool:
    """In mid-turn the model needs that turn's blocks. They go only for the budget, or if the request would fail."""
    session, request, room = view.session, view.request, view.room
    after_prompt = session.history.messages[-1].role == "user" and not request.mid_turn
    is_at_budget = room.short and room.ceiling == view.tuning.settings.budget
    would_fail = room.heavy or is_at_budget or (room.critical and not session.abilities.summarises)
    would_fail = would_fail or (_needs_room(view) and request.thinking_is_optional)
    is_forced = would_fail and not provider_drops_thinking(view.model)
    return (after_prompt or is_forced or request.trigger is Trigger.FULL) and session.abilities.drops_reasoning
