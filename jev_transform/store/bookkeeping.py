"""Keeps a session and the ledger in step."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, CutRecord, CutStatus, Restore
from jev_transform.sessions.meter import Meter
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import DAY_S, Ledger
from jev_transform.store.memory import original_of
from jev_transform.transcript.history import History, title_of
from jev_transform.transcript.markers import recall_id_in


def load(ledger: Ledger, session: Session, request: Request, settings: Settings) -> None:
    if session.abilities.stores_cuts:
        session.set_cuts({})  # The cuts of the last request have become part of the host's own history.
        with suppress(LedgerError):  # They hold without the ledger, which only a restore or a new cut needs.
            read(ledger, session)
            _touch(ledger, session, request)
            _note_behind(ledger, session, request)
        return
    try:
        read(ledger, session)
    finally:  # What no longer holds is not sent, even while the ledger fails.
        if session.has_restarted:
            session.set_records(session.records)  # A summariser may have been sent blank records.
        if request.trigger is Trigger.SUMMARY:
            session.blank_outdated_records()
        else:
            session.withdraw_misplaced(settings)
    _store_withdrawals(ledger, session)
    _touch(ledger, session, request)
    _note_behind(ledger, session, request)


def read(ledger: Ledger, session: Session) -> None:
    """Reads the session's records, unless nothing can have changed them since they were last read."""
    if (version := ledger.version()) != session.ledger_version:
        if session.ledger_version is None:
            _introduce(ledger, session)
        stored = ledger.records(session.name)
        records = {key: cut for key, cut in stored.items() if key not in session.withdrawn} | session.unstored
        session.has_restarted |= records != session.records
        session.set_records(records)
        session.has_bound_thinking |= ledger.binds(session.name)
        session.ledger_version = version
    new_keys = session.history.new_keys
    if renamed := {key: new_keys[key] for key in session.records.keys() & new_keys.keys()}:
        session.rename(renamed)
        ledger.rename(session.name, renamed)
    if session.unstored:
        commit(ledger, session, ())


def commit(ledger: Ledger, session: Session, cuts: Sequence[CutRecord]) -> list[CutRecord]:
    """Stores the cuts, with the originals that the host would lose. Returns the records as they are stored."""
    history = session.history
    entries = [history.by_key[cut.key] for cut in cuts if cut.key in history.by_key and cut.standing is CutStatus.CUT]
    originals = [original_of(entry.call, entry.digest) for entry in entries if session.abilities.loses_originals]
    _store_withdrawals(ledger, session)
    placed = [_placed(cut, history) for cut in cuts]
    ledger.commit(
        session.name,
        [*(_placed(cut, history) for cut in session.unstored.values()), *placed],
        originals,
        session.scale.rate,
    )
    session.unstored = {}
    with suppress(LedgerError):  # If this was the only change, the session need not read its own cuts back.
        if session.ledger_version == (version := ledger.version()) - 1:
            session.ledger_version = version
    return placed


def _placed(cut: CutRecord, history: History) -> CutRecord:
    if (message := history.places.get(cut.key)) is None or cut.standing:
        return cut
    next_call = "" if "@" in cut.key else history.next_call(message)
    return replace(cut, lineage=history.lineage()[message], next_call=next_call)


def restores(ledger: Ledger, session: Session) -> tuple[Restore, ...]:
    """Returns what a host that stores cuts has yet to put back. It is repeated until the original is seen again."""
    if not (session.restored and session.abilities.stores_cuts and Action.RESTORE in session.abilities.actions):
        return ()
    found = [
        Restore(cut.id, entry.message, entry.place)
        for entry, cut in session.stand_ins()
        if cut and cut.standing is CutStatus.RESTORED
    ]
    found += [
        Restore(cut.id, reasoning=bool(cut.fold) and not session.has_bound_thinking)
        for cut in session.records.values()
        if cut.standing is CutStatus.RESTORED and cut.action in (Action.REMOVE, Action.DROP_MESSAGE)
        if cut.key not in session.history.by_key
    ]
    if not (found and session.abilities.loses_originals):
        return tuple(found)
    with suppress(LedgerError):
        originals = ledger.originals(session.name, [each.id for each in found], of_any_session=True)
        texts = {original.id: original.text for original in originals}
        return tuple(replace(each, text=texts[each.id]) for each in found if each.id in texts)
    return ()


def _introduce(ledger: Ledger, session: Session) -> None:
    """What is done once, when a process first meets a session."""
    history = session.history
    if not ledger.knows(session.name):
        if session.abilities.stores_cuts:
            ledger.adopt(session.name, [name for entry in history.marked if (name := recall_id_in(entry.call.result))])
        elif session.abilities.inherits:
            ledger.inherit(session.name, history.keys(), history.lineage())
    if not session.scale.rate and (rate := ledger.rate(session.name)):
        session.meter, session.scale = Meter(history, rate), replace(session.scale, rate=rate)
    session.opinions = ledger.opinions(session.name)
    asked_at = max((opinion.length for opinion in session.opinions.values()), default=0)
    session.pacing = replace(session.pacing, asked_at=min(asked_at, len(history.messages)))
    # The first release stored neither titles nor lineages.
    bare = {key: history.by_key.get(history.new_keys.get(key, key)) for key in ledger.untitled(session.name)}
    with suppress(LedgerError):
        ledger.describe(
            session.name, [(key, title_of(e.call), history.lineage()[e.message]) for key, e in bare.items() if e]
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


def note_summary(ledger: Ledger, session: Session) -> None:
    """Notes that the host is about to put all cuts behind a summary, after which we may hear no more of it."""
    with suppress(LedgerError):
        ledger.note_behind(session.name, dict.fromkeys(session.records, True))


def _note_behind(ledger: Ledger, session: Session, request: Request) -> None:
    """After the history has changed, notes which cuts are no longer in it."""
    if not session.has_restarted or request.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY):
        return
    present = {*session.history.keys(), *(cut.key for _, cut in session.stand_ins() if cut)}

    def is_behind(cut: CutRecord) -> bool:
        if session.abilities.stores_cuts and not (cut.text or cut.fold):
            return _predates_summary(cut, session.history)
        return not (cut.standing or {cut.key, cut.fold} & present)

    if changed := {key: not cut.is_behind for key, cut in session.records.items() if is_behind(cut) != cut.is_behind}:
        ledger.note_behind(session.name, changed)
    session.has_restarted = False


def _predates_summary(cut: CutRecord, history: History) -> bool:
    """Where the host stores cuts, what has gone leaves no trace. So we go by its time, or else by the markers."""
    if not (history.messages and history.messages[0].from_host):
        return False
    called = cut.key.partition("@")[2].partition("#")[0]
    start = min((message.time for message in history.messages[:2] if message.time), default=0)
    return int(called) < start if start and called.isdecimal() else not history.marked
