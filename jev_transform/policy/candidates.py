"""Finds the calls that may be cut."""

from typing import NamedTuple

from jev_transform.conversation.history import Entry
from jev_transform.policy import guards, reasons
from jev_transform.policy.proposals import most_freed
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning


class Candidates(NamedTuple):
    """The finished calls outside the pinned messages."""

    open: list[Entry]
    """Those that may be cut."""
    kept: dict[Entry, Reason]
    """Those that are too small to cut, or that a guard protects."""


def find_candidates(session: Session, pinned: int, tuning: Tuning, *, however_small: bool = False) -> Candidates:
    """`however_small` is for eager mode with a hosted judge, which is asked about every call."""
    unpinned = session.history.unpinned(pinned)
    found = Candidates([], {})
    for entry in session.history.entries:
        cut = session.cuts.get(entry.key)
        if entry.message not in unpinned or entry.untouchable or (cut and cut.action is Action.REMOVE):
            continue
        if not however_small and most_freed(entry, cut.freed if cut else 0, tuning) <= tuning.least_gain_tokens:
            if not cut:
                found.kept[entry] = reasons.LittleToGain()
        elif reason := _reason_to_keep(entry, session, unpinned.stop, tuning):
            found.kept[entry] = reason
        else:
            found.open.append(entry)
    return found


def _reason_to_keep(entry: Entry, session: Session, pinned_from: int, tuning: Tuning) -> Reason | None:
    if entry.digest in session.restored:
        return reasons.Restored()
    if session.signals.traces[entry].newest.message >= pinned_from:
        return reasons.Pinned()
    if tuning.settings.mode == "eager":
        return guards.in_every_mode(entry, session.signals, tuning)
    return guards.protection(entry, session.signals, tuning)
