"""Takes back the cuts that the user has asked to have back, or has since named in `JEV_PROTECT`."""

from msgspec.structs import replace

from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.answers import Cut, Wait
from jev_transform.policy.guards import is_protected
from jev_transform.policy.view import View
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, CutRecord, CutStatus
from jev_transform.sessions.session import Session
from jev_transform.transcript.markers import RECORD
from jev_transform.transcript.messages import well_formed
from jev_transform.tuning import Tuning


def restored_results(view: View) -> Cut | Wait | None:
    """Plans the restores that are due. They change old messages as cuts do, so bound reasoning can hold them back."""
    session = view.session
    if session.abilities.stores_cuts and Action.RESTORE not in session.abilities.actions:
        return None
    if view.request.trigger is Trigger.ARRIVAL or not (wanted := _wanted_back(session, view.tuning)):
        return None
    wanted = _with_their_steps(wanted, session)
    if thinking.reason_to_wait(view):
        return Wait(reasons.RestoreWaits(), session.pacing)
    places = session.history.places | {cut.key: entry.message for entry, cut in session.stand_ins() if cut}
    # A host that stores cuts no longer shows a removed call, so it could have stood anywhere.
    unknown = 0 if session.abilities.stores_cuts else len(session.history.messages)
    lost_thinking = thinking.invalidated(view, min(places.get(key, unknown) for key in wanted))
    restored = [_restored(session.records[key], session) for key in wanted]
    return Cut((*restored, *lost_thinking), reasons.Restoring(len(restored)), session.pacing)


def _with_their_steps(keys: list[str], session: Session) -> list[str]:
    """A folded call comes back with the other calls of its step. A fold comes back if its record cannot stay."""
    places, asked = session.history.places, set(keys)
    steps = {places[key] for key in keys if key in places and session.records[key].action is Action.DROP_MESSAGE}
    folds = {key for key in keys if _restored(session.records[key], session).text == session.records[key].text}
    folded = (cut for cut in session.records.values() if cut.fold and not (cut.standing or cut.key in asked))
    return [*keys, *(cut.key for cut in folded if cut.fold in folds or places.get(cut.key) in steps)]


def _restored(cut: CutRecord, session: Session) -> CutRecord:
    """A result that carries a record goes on carrying it, after its own text."""
    entry, (_, opening, record) = session.history.by_key.get(cut.key), cut.text.partition(RECORD)
    carries = entry and opening and cut.fold and not (entry.call.attachments or session.abilities.stores_cuts)
    text = well_formed(f"{entry.call.result}\n{opening}{record}") if entry and carries else cut.text
    return replace(cut, standing=CutStatus.RESTORED, text=text)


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
