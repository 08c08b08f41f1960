"""Takes back the cuts that the user has asked to have back, or has since named in `JEV_PROTECT`."""

from msgspec.structs import replace

from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.answers import Cut, Wait
from jev_transform.policy.guards import is_protected
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutStatus
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.tuning import Tuning


def restored_results(session: Session, request: Request, room: Room, tuning: Tuning) -> Cut | Wait | None:
    """Plans the restores that are due. They change old messages as cuts do, so bound reasoning can hold them back."""
    if session.abilities.stores_cuts and Action.RESTORE not in session.abilities.actions:
        return None
    if request.trigger is Trigger.ARRIVAL or not (wanted := _wanted_back(session, tuning)):
        return None
    if thinking.reason_to_wait(session, request, room):
        return Wait(reasons.RestoreWaits(), session.pacing)
    places = {cut.key: entry.message for entry, cut in session.stand_ins() if cut}
    # A host that stores cuts no longer shows a removed call, so it could have stood anywhere.
    unknown = 0 if session.abilities.stores_cuts else len(session.history.messages)
    lost_thinking = thinking.invalidated(session, request, room, min(places.get(key, unknown) for key in wanted))
    restored = [replace(session.records[key], standing=CutStatus.RESTORED) for key in wanted]
    return Cut((*restored, *lost_thinking), reasons.Restoring(len(restored)), session.pacing)


def _wanted_back(session: Session, tuning: Tuning) -> list[str]:
    if not (protect := tuning.settings.protect):
        return session.wanted_back
    named = {cut.key for entry, cut in session.stand_ins() if cut and guards.is_named(entry, tuning)}
    named |= {key for key, cut in session.records.items() if cut.tool and is_protected(cut.tool, cut.paths, protect)}
    return [
        key
        for key, cut in session.records.items()
        if cut.standing is CutStatus.WANTED_BACK or (cut.standing is CutStatus.CUT and key in named)
    ]
