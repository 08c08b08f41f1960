"""Keeps a session's cuts and the ledger in step. A cut that is not stored would be lost, so it is not made."""

from jev_transform.cuts import Action, Cut
from jev_transform.history import title_of
from jev_transform.ledger import DAY_S, Ledger, Original
from jev_transform.request import Occasion, Request
from jev_transform.session import Session
from jev_transform.transcript import well_formed


def load(ledger: Ledger, session: Session, request: Request, preserve_recent: int) -> None:
    if session.abilities.stores_cuts:
        session.set_cuts({})
        return
    if (version := ledger.outside_changes()) != session.ledger_version:
        if not ledger.knows(session.name):
            ledger.inherit(session.name, [*session.history.by_key, *session.history.reasoning_keys.values()])
        session.set_cuts(ledger.cuts(session.name))
        session.ledger_version = version
    if request.occasion is not Occasion.SUMMARY and (undone := session.pinned_cuts(preserve_recent)):
        # Left in the ledger, these would come back one by one as they age, and break the cache each time.
        session.set_cuts({key: cut for key, cut in session.cuts.items() if key not in undone})
        ledger.withdraw(session.name, undone)
    if session.cuts and abs(request.now - session.touched_at) > DAY_S * 1000:
        session.touched_at = request.now
        ledger.touch(session.name)


def commit(ledger: Ledger, session: Session, cuts: list[Cut]) -> None:
    entries = [session.history.by_key[cut.key] for cut in cuts if cut.action is not Action.DROP_REASONING]
    originals = [
        Original(entry.digest, title_of(entry.call), well_formed(entry.call.result))
        for entry in (entries if session.abilities.loses_originals else [])
    ]
    ledger.commit(session.name, cuts, originals)
