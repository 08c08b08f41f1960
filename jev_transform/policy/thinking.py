"""Keeps a request within the rules for reasoning, which go by the model that wrote each reply.

Some models bind each thinking block to all that precedes it, so a cut invalidates their later blocks.
"""

from itertools import accumulate

from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.provider.model import LOCAL
from jev_transform.provider.rules import (
    TEMPLATE,
    UNKNOWN,
    Reasoning,
    binds_thinking,
    provider_drops_thinking,
    reasoning_rules,
)
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.transcript.messages import Message, is_by_user


def reason_to_wait(session: Session, request: Request, room: Room) -> Reason | None:
    """Returns why a cut must wait, unless the blocks that it invalidates can be left out by us or the provider."""
    history = session.history
    if not any(_is_bound(history.messages[at], session, request) for at in history.reasoning_keys):
        return None
    needs_room = room.is_needed or request.trigger is Trigger.FULL
    if _can_drop_blocks(session, request, room) or (needs_room and provider_drops_thinking(request.model)):
        return None
    return reasons.BoundUntilNextPrompt() if session.abilities.drops_reasoning else reasons.BoundUntilRoomIsShort()


def invalidated(session: Session, request: Request, room: Room, first_cut: int) -> list[CutRecord]:
    """Returns the cuts that leave out every bound block after message `first_cut`."""
    later = _bound_after(first_cut, session, request) if _can_drop_blocks(session, request, room) else []
    return [record_at(session, at, reasons.BoundToACut()) for at in later]


def may_bind(request: Request) -> bool:
    """Tells whether the model that is about to reply binds its thinking, or is not known not to."""
    return _rules_of(request).binds


def left_stale(session: Session, request: Request) -> list[CutRecord]:
    """Returns the cuts that mend a session in which results were cut with no regard for the thinking after them."""
    if provider_drops_thinking(request.model) or not (
        binds_thinking(request.model) and session.abilities.drops_reasoning
    ):
        return []
    cut_at = [0] * len(session.history.messages)
    for entry, cut in session.stand_ins():
        cut_at[entry.message] = max(cut_at[entry.message], entry.message + cut.distance if cut else 0)
    latest = list(accumulate(cut_at, max))
    stale = (at for at in _bound_after(0, session, request) if latest[at - 1] > at)
    return [record_at(session, at, reasons.BoundToACut()) for at in stale]


def tokens_lost(session: Session, request: Request, first_cut: int) -> int:
    """Returns the reasoning that the model would lose if this message changed."""
    return sum(tokens_at(session, at) for at in _bound_after(first_cut, session, request))


def may_go(session: Session, request: Request) -> list[int]:
    """Returns the messages whose reasoning the last resort may leave out."""
    if not session.abilities.drops_reasoning:
        return []
    first = first_reply_of_turn(session)
    return [at for at in _still_sent(session) if not _is_required(at, first, session, request)]


def required_again(session: Session, request: Request) -> set[str]:
    """Returns the keys of the reasoning that was left out, and that a rewind or another model has made necessary."""
    history, first = session.history, first_reply_of_turn(session)
    return {
        key
        for at, key in history.reasoning_keys.items()
        if key in session.cuts
        and _is_required(at, first, session, request)
        and not _is_bound(history.messages[at], session, request)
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
    return CutRecord(key, Action.DROP_REASONING, "", "", size, str(reason), "reasoning", distance=distance)


def _is_required(at: int, first_of_turn: int, session: Session, request: Request) -> bool:
    """With a fixed thinking budget, Claude refuses a turn whose first reply has lost its thinking."""
    demands = {_rules_of(request).required, _rules_for(session.history.messages[at], request).required}
    return at == first_of_turn or "always" in demands or ("in this turn" in demands and at > first_of_turn)


def _rules_for(message: Message, request: Request) -> Reasoning:
    return _rules_of(request) if message.model in ("", request.model.id) else reasoning_rules(message.model)


def _rules_of(request: Request) -> Reasoning:
    return TEMPLATE if request.model.family is LOCAL else reasoning_rules(request.model.names)


def _is_bound(message: Message, session: Session, request: Request) -> bool:
    rules, may_be = _rules_for(message, request), message.signed and not message.reasoning_needs_calls
    return may_be if rules is UNKNOWN else rules.binds or (may_be and session.has_bound_thinking and not message.model)


def _bound_after(message: int, session: Session, request: Request) -> list[int]:
    messages = session.history.messages
    return [at for at in _still_sent(session) if at > message and _is_bound(messages[at], session, request)]


def _still_sent(session: Session) -> list[int]:
    history = session.history
    return [at for at, key in history.reasoning_keys.items() if key not in session.cuts and at >= history.live_from]


def _can_drop_blocks(session: Session, request: Request, room: Room) -> bool:
    """In mid-turn the model needs that turn's blocks. They go only for the budget, or if the request would fail."""
    after_prompt = session.history.messages[-1].role == "user" and not request.mid_turn
    would_fail = room.heavy or room.near_budget or (room.critical and not session.abilities.summarises)
    would_fail = would_fail or (room.is_needed and request.thinking_is_optional)
    is_forced = would_fail and not provider_drops_thinking(request.model)
    return (after_prompt or is_forced or request.trigger is Trigger.FULL) and session.abilities.drops_reasoning
