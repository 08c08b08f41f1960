"""Models that bind each thinking block to all that precedes it: a cut invalidates the later blocks."""

from jev_transform.cuts import Action, Cut
from jev_transform.model import binds_thinking
from jev_transform.proposals import LeftAlone
from jev_transform.request import Occasion, Request
from jev_transform.session import Session
from jev_transform.transcript import tokens_in


def check_moment(session: Session, request: Request, room_is_short: bool) -> None:
    """Raises `LeftAlone` unless the blocks that a cut invalidates can be left out, by us or the provider."""
    if not binds_thinking(request.model) or not session.history.reasoning_keys:
        return
    if _we_drop(session, request) or (room_is_short and request.model.drops_stale_thinking):
        return
    when = "at the start of a user turn" if session.abilities.drops_reasoning else "when room is short"
    raise LeftAlone(f"this model's thinking is bound to what precedes it, so cuts are made only {when}")


def invalidated(session: Session, request: Request, first_cut: int) -> list[Cut]:
    """The cuts that leave out every thinking block after message `first_cut`."""
    if not binds_thinking(request.model) or not _we_drop(session, request):
        return []
    messages = session.history.messages
    return [
        Cut(key, Action.DROP_REASONING, "", "", sum(map(tokens_in, messages[at].reasoning)), "bound to a cut result")
        for at, key in session.history.reasoning_keys.items()
        if at > first_cut and key not in session.cuts
    ]


def _we_drop(session: Session, request: Request) -> bool:
    """In mid-turn the provider needs the turn's own blocks. A compaction starts a new history."""
    at_rest = session.history.messages[-1].role == "user" or request.occasion is Occasion.FULL
    return at_rest and session.abilities.drops_reasoning
