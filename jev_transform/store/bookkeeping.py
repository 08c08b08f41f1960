"""Keeps a session's cuts and the ledger in step."""

from collections.abc import Sequence

from jev_transform.conversation.history import title_of
from jev_transform.conversation.transcript import well_formed
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import DAY_S, Ledger, Original


def load(ledger: Ledger, session: Session, request: Request, preserve_recent: int) -> None:
    if session.abilities.stores_cuts:
        session.set_cuts({})  # The cuts of the last request have become part of the host's own history.
        return
    try:
        _read(ledger, session)
    finally:  # The pinned messages go out whole even while the ledger fails.
        if request.trigger is not Trigger.SUMMARY:
            session.withdraw_pinned(preserve_recent)
    _store_withdrawals(ledger, session)
    if session.cuts and abs(request.now - session.touched_at) > DAY_S * 1000:
        session.touched_at = request.now
        ledger.touch(session.name)


def commit(ledger: Ledger, session: Session, cuts: Sequence[CutRecord]) -> None:
    entries = [session.history.by_key[cut.key] for cut in cuts if cut.action is not Action.DROP_REASONING]
    originals = [
        Original(entry.digest, title_of(entry.call), well_formed(entry.call.result))
        for entry in (entries if session.abilities.loses_originals else [])
    ]
    _store_withdrawals(ledger, session)
    ledger.commit(session.name, cuts, originals)


def _read(ledger: Ledger, session: Session) -> None:
    if (version := ledger.outside_changes()) != session.ledger_version:
        if not ledger.knows(session.name):
            ledger.inherit(session.name, [*session.history.by_key, *session.history.reasoning_keys.values()])
        session.set_cuts({key: cut for key, cut in ledger.cuts(session.name).items() if key not in session.withdrawn})
        session.ledger_version = version


def _store_withdrawals(ledger: Ledger, session: Session) -> None:
    """Left in the ledger, these cuts would come back one by one as they age, and break the cache each time."""
    if session.withdrawn:
        ledger.withdraw(session.name, session.withdrawn)
        session.withdrawn.clear()
