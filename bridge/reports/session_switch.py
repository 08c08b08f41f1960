"""Switches pruning off for one session, which then goes out uncut, and on again."""

from contextlib import suppress

from msgspec.structs import replace

from jev_transform.errors import InputError
from jev_transform.service.switches import Switches
from jev_transform.sessions.cuts import CutStatus
from jev_transform.store import review
from jev_transform.store.ledger import Ledger


def switch_off(session: str, switches: Switches, ledger: Ledger) -> None:
    """Stops new cuts, and asks for every original back."""
    switches.turn_session_off(session)
    with suppress(InputError):  # The ledger does not know a session that has no cuts.
        switches.turn_session_off(session, [cut.key for cut in review.restore(ledger, session=session).cuts])


def switch_on(session: str, switches: Switches, ledger: Ledger) -> None:
    """Lets what `switch_off` took back be cut again. The user's own restores stay."""
    records = ledger.records(session)
    taken_back = [records[key] for key in switches.taken_back(session) if key in records]
    ledger.withdraw(session, [cut.key for cut in taken_back])
    # With no request in between, the host still holds these as cut.
    if still_cut := [cut for cut in taken_back if cut.standing is CutStatus.WANTED_BACK]:
        ledger.commit(session, [replace(cut, standing=CutStatus.CUT) for cut in still_cut])
    switches.turn_session_on(session)
