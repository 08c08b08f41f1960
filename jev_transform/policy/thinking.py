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
    needs_room = room.short or request.trigger is Trigger.FULL
    if _can_drop_blocks(session, request) or (needs_room and provider_drops_thinking(request.model)):
        return None
    return reasons.BoundUntilNextPrompt() if session.abilities.drops_reasoning else reasons.BoundUntilRoomIsShort()


def invalidated(session: Session, request: Request, first_cut: int) -> list[CutRecord]:
    """The cuts that leave out every thinking block after message `first_cut`."""
    if not binds_thinking(request.model) or not _can_drop_blocks(session, request):
        return []
    messages, reason = session.history.messages, str(reasons.BoundToACut())
    return [
        CutRecord(key, Action.DROP_REASONING, "", "", sum(map(tokens_in, messages[at].reasoning)), reason)
        for at, key in session.history.reasoning_keys.items()
        if at > first_cut and key not in session.cuts
    ]


def _can_drop_blocks(session: Session, request: Request) -> bool:
    """In mid-turn the provider needs that turn's blocks. After a prompt, or in place of a summary, it does not."""
    after_prompt = session.history.messages[-1].role == "user" and not request.mid_turn
    return (after_prompt or request.trigger is Trigger.FULL) and session.abilities.drops_reasoning
