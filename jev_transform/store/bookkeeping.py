"""Keeps a session and the ledger in step."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.conversation.history import digest_in, title_of
from jev_transform.conversation.markers import recall_id_in
from jev_transform.conversation.transcript import well_formed
from jev_transform.errors import LedgerError
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutRecord, Restore, Standing
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import DAY_S, Ledger, Original


def load(ledger: Ledger, session: Session, request: Request, settings: Settings) -> None:
    if session.abilities.stores_cuts:
        session.set_cuts({})  # The cuts of the last request have become part of the host's own history.
        with suppress(LedgerError):  # They hold without the ledger, which only a restore or a new cut needs.
            read(ledger, session)
            _touch(ledger, session, request)
        return
    try:
        read(ledger, session)
    finally:  # The pinned messages go out whole even while the ledger fails.
        if request.trigger is not Trigger.SUMMARY:
            session.withdraw_pinned(settings)
    _store_withdrawals(ledger, session)
    _touch(ledger, session, request)


def read(ledger: Ledger, session: Session) -> None:
    """Reads the session's records, unless nothing can have changed them since they were last read."""
    if (version := ledger.outside_changes()) == session.ledger_version:
        return
    if session.ledger_version is None:
        _introduce(ledger, session)
    session.set_records({key: cut for key, cut in ledger.records(session.name).items() if key not in session.withdrawn})
    session.ledger_version = version


def commit(ledger: Ledger, session: Session, cuts: Sequence[CutRecord]) -> None:
    history = session.history
    places = {key: at for at, key in history.reasoning_keys.items()}
    entries = [history.by_key[cut.key] for cut in cuts if cut.key in history.by_key and cut.standing is Standing.CUT]
    places |= {entry.key: entry.message for entry in entries}
    originals = [
        Original(entry.digest, title_of(entry.call), well_formed(entry.call.result))
        for entry in (entries if session.abilities.loses_originals else [])
    ]
    _store_withdrawals(ledger, session)
    placed = [replace(cut, lineage=history.lineage()[places[cut.key]]) if cut.key in places else cut for cut in cuts]
    ledger.commit(session.name, placed, originals)


def restores(ledger: Ledger, session: Session) -> tuple[Restore, ...]:
    """What a host that stores cuts has yet to put back. It is repeated until the original is seen again."""
    if not (session.restored and session.abilities.stores_cuts and Action.RESTORE in session.abilities.actions):
        return ()
    present = {entry.digest for entry in session.history.entries}
    found = [
        Restore(cut.id, entry.message, entry.place)
        for entry, cut in session.stand_ins()
        if cut and cut.standing is Standing.RESTORED
    ]
    found += [
        Restore(cut.id)
        for cut in session.records.values()
        if cut.standing is Standing.RESTORED and cut.action is Action.REMOVE and digest_in(cut.key) not in present
    ]
    if not (found and session.abilities.loses_originals):
        return tuple(found)
    with suppress(LedgerError):
        texts = {original.id: original.text for original in ledger.originals(session.name, [each.id for each in found])}
        return tuple(replace(each, text=texts[each.id]) for each in found if each.id in texts)
    return ()


def _introduce(ledger: Ledger, session: Session) -> None:
    """What is done once, when a process first meets a session."""
    history = session.history
    if not ledger.knows(session.name):
        if session.abilities.stores_cuts:
            ledger.adopt(session.name, [name for entry in history.marked if (name := recall_id_in(entry.call.result))])
        else:
            ledger.inherit(session.name, [*history.by_key, *history.reasoning_keys.values()], history.lineage())
    session.opinions = ledger.opinions(session.name)
    asked_at = max((opinion.length for opinion in session.opinions.values()), default=0)
    session.pacing = replace(session.pacing, asked_at=min(asked_at, len(history.messages)))
    # The first release stored neither titles nor lineages.
    bare = [history.by_key[key] for key in ledger.untitled(session.name) if key in history.by_key]
    with suppress(LedgerError):
        ledger.describe(
            session.name, [(each.key, title_of(each.call), history.lineage()[each.message]) for each in bare]
        )


def _touch(ledger: Ledger, session: Session, request: Request) -> None:
    if session.records and abs(request.now - session.touched_at) > DAY_S * 1000:
        session.touched_at = request.now
        ledger.touch(session.name)


def _store_withdrawals(ledger: Ledger, session: Session) -> None:
    """Left in the ledger, these cuts would come back one by one as they age, and break the cache each time."""
    if session.withdrawn:
        ledger.withdraw(session.name, session.withdrawn)
        session.withdrawn.clear()
