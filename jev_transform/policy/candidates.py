"""Finds the calls that may be cut."""

from typing import NamedTuple

from jev_transform.policy import guards, reasons
from jev_transform.policy.proposals import most_freed
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session
from jev_transform.transcript.history import Entry
from jev_transform.tuning import Tuning


class Candidates(NamedTuple):
    """The finished calls outside the pinned messages."""

    open: list[Entry]
    """Those that may be cut."""
    kept: dict[Entry, Reason]
    """Those that are too small to cut, or that a guard protects."""


def find_candidates(
    session: Session,
    pinned: int,
    tuning: Tuning,
    guard: guards.Guard = guards.protection,
    *,
    however_small: bool = False,
) -> Candidates:
    """Sorts the calls outside the `pinned` newest messages into those that may be cut and those that stay."""
    unpinned = session.history.unpinned(pinned)
    found = Candidates([], {})
    for entry in session.history.entries:
        cut = session.cuts.get(entry.key)
        if entry.message not in unpinned or entry.untouchable or (cut and (cut.action is Action.REMOVE or cut.fold)):
            continue
        if not however_small and most_freed(entry, cut.freed if cut else 0, tuning) <= tuning.least_gain_tokens:
            if not cut:
                found.kept[entry] = reasons.LittleToGain()
        elif entry.digest in session.restored:
            found.kept[entry] = reasons.Restored()
        elif session.signals.traces[entry].newest.message >= unpinned.stop:
            found.kept[entry] = reasons.Pinned()
        elif reason := guard(entry, session.signals, tuning):
            found.kept[entry] = reason
        else:
            found.open.append(entry)
    return found
