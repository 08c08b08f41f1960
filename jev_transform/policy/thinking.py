"""Rules for models that bind each thinking block to all that precedes it. A cut invalidates their later blocks."""

from jev_transform.conversation.transcript import tokens_in
from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.provider.model import binds_thinking, provider_drops_thinking
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room


def reason_to_wait(session: Session, request: Request, room: Room) -> Reason | None:
    """A cut must wait unless the blocks that it invalidates can be left out, by us or by the provider."""
    if not binds_thinking(request.model) or not session.history.reasoning_keys:
        return None
    needs_room = room.is_needed or request.trigger is Trigger.FULL
    if _can_drop_blocks(session, request, room) or (needs_room and provider_drops_thinking(request.model)):
        return None
    return reasons.BoundUntilNextPrompt() if session.abilities.drops_reasoning else reasons.BoundUntilRoomIsShort()


def invalidated(session: Session, request: Request, room: Room, first_cut: int) -> list[CutRecord]:
    """The cuts that leave out every thinking block after message `first_cut`."""
    if not binds_thinking(request.model) or not _can_drop_blocks(session, request, room):
        return []
    return [record_at(session, at, reasons.BoundToACut()) for at in _still_sent(session) if at > first_cut]


def tokens_lost(session: Session, request: Request, first_cut: int) -> int:
    """The reasoning that the model would lose if this message changed."""
    later = (at for at in _still_sent(session) if at > first_cut) if binds_thinking(request.model) else ()
    return sum(tokens_at(session, at) for at in later)


def may_go(session: Session, request: Request) -> list[int]:
    """The messages whose reasoning the last resort may leave out.

    With a fixed thinking budget, Claude refuses a turn whose first reply has lost its thinking, so that one stays.
    """
    if not session.abilities.drops_reasoning or request.model.family.needs_reasoning:
        return []
    messages = session.history.messages
    prompt = max((at for at, each in enumerate(messages) if each.role == "user" and not each.from_host), default=-1)
    first_reply = next((at for at in range(prompt + 1, len(messages)) if messages[at].role == "assistant"), None)
    return [at for at in _still_sent(session) if at != first_reply]


def tokens_at(session: Session, message: int) -> int:
    return sum(map(tokens_in, session.history.messages[message].reasoning))


def record_at(session: Session, message: int, reason: Reason) -> CutRecord:
    key = session.history.reasoning_keys[message]
    return CutRecord(key, Action.DROP_REASONING, "", "", tokens_at(session, message), str(reason), "reasoning")


def _still_sent(session: Session) -> list[int]:
    return [at for at, key in session.history.reasoning_keys.items() if key not in session.cuts]


def _can_drop_blocks(session: Session, request: Request, room: Room) -> bool:
    """In mid-turn the model needs that turn's blocks. We drop them only if the request is otherwise about to fail."""
    after_prompt = session.history.messages[-1].role == "user" and not request.mid_turn
    would_fail = room.heavy or (room.critical and not session.abilities.summarises)
    is_forced = would_fail and not provider_drops_thinking(request.model)
    return (after_prompt or is_forced or request.trigger is Trigger.FULL) and session.abilities.drops_reasoning
