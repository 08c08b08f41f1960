"""How full the context is."""

from typing import NamedTuple

from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning


class Room(NamedTuple):
    used: int
    limit: int
    """The size at which the host would summarise, or 0 if that is unknown."""
    short: bool


def room_state(session: Session, request: Request, tuning: Tuning) -> Room:
    used, limit = tokens_used(session, request), tuning.settings.context_limit or request.model.context_limit
    return Room(used, limit, short=limit > 0 and used >= tuning.high_water * limit)


def tokens_used(session: Session, request: Request) -> int:
    """The host's count; or else the last size that the provider reported, plus our estimate of what came since."""
    if request.used:
        return request.used
    index = session.history.last_report
    usage = None if index is None else session.history.messages[index].usage
    if index is None or usage is None or index < session.pacing.cut_at:
        return request.outside_tokens + session.tokens
    return usage.prompt + session.tokens_from(index)
