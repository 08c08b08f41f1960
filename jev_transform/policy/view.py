"""All that a decision may look at. The engine makes a new view after anything that it has done."""

from typing import NamedTuple

from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.timing.cache import Cache, cache_state
from jev_transform.timing.room import Room, room_state
from jev_transform.tuning import Tuning


class Judging(NamedTuple):
    """How far a judge other than the local one has come in this request."""

    has_a_say: bool = False
    was_asked: bool = False
    has_failed: bool = False
    """Jev left some calls unanswered."""
    routine_runs: tuple[tuple[str, range], ...] = ()
    """The runs of lines that it has just called routine, with their call's key."""


class View(NamedTuple):
    session: Session
    request: Request
    model: Model
    """The request's model, completed from the price list and from what the session has shown."""
    tuning: Tuning
    judging: Judging
    room: Room
    cache: Cache

    def updated(self) -> "View":
        return view_of(self.session, self.request, self.model, self.tuning, self.judging)


def view_of(session: Session, request: Request, model: Model, tuning: Tuning, judging: Judging) -> View:
    room, cache = room_state(session, request, model, tuning), cache_state(session.history, request, model, tuning)
    return View(session, request, model, tuning, judging, room, cache)
