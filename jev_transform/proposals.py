"""How deeply a candidate would be cut: not at all, to an outline, or to its head.

A result stays unless the chance that it is needed is small for the tokens that it frees. `pressure`
scales how much risk a token is worth; 1 is the usual.
"""

from math import exp
from typing import NamedTuple

from jev_transform.cuts import Verdict
from jev_transform.history import Entry
from jev_transform.judges.local import Estimate, could_be_edited
from jev_transform.signals import Signals
from jev_transform.transcript import CHARS_PER_TOKEN

EDIT_RISK_PER_TOKEN = 1.5e-5
IN_HAND_FACTOR = 2
"""An edit that belongs to the work in hand quotes far more lines than a later touch-up does."""
IN_HAND_MESSAGES = 20
EDITING_MESSAGES = 6
"""A file edited this recently is still being edited."""

# The outline's budget, in characters, is this times the chance of use to this power.
OUTLINE_CHARS = 15_000
OUTLINE_POWER = 1.3
LARGEST_OUTLINE_SHARE = 0.5
LEAST_OUTLINE_CHARS = 200
CHARS_A_NAME = 50

MARKER_TOKENS = 25
LEAST_GAIN_TOKENS = 40
LEAST_SECOND_CUT_SHARE = 0.3


class Proposal(NamedTuple):
    entry: Entry
    verdict: Verdict
    reason: str
    freed: int = 0
    """An estimate: the text is only made when the cut is."""
    budget: int = 0
    """Characters of outline after the head."""


class Batch(NamedTuple):
    proposals: list[Proposal]
    why: str
    least: int = 0
    """The tokens that the real texts must free, or the batch is not worth making."""


class LeftAlone(Exception):
    """No new cut for this request. The message says why, with the figures."""


def freed_by(proposals: list[Proposal]) -> int:
    return sum(proposal.freed for proposal in proposals)


def most_freed(entry: Entry, freed_before: int, head_chars: int) -> int:
    """What truncating to the head alone would add."""
    return entry.tokens - freed_before - head_chars // CHARS_PER_TOKEN - MARKER_TOKENS


def propose(
    entry: Entry, odds: Estimate, signals: Signals, freed_before: int, head_chars: int, pressure: float
) -> Proposal:
    trace, use = signals.traces[entry], _chance(odds.use)
    budget = int(min(OUTLINE_CHARS * use**OUTLINE_POWER / pressure, LARGEST_OUTLINE_SHARE * len(entry.call.result)))
    outline = min(budget, LEAST_OUTLINE_CHARS + CHARS_A_NAME * len(trace.fresh)) // CHARS_PER_TOKEN
    freed = most_freed(entry, freed_before, head_chars) - outline
    reason = "a newer result replaces it" if trace.superseded else f"{use:.0%} chance that a name in it is used"
    if could_be_edited(entry, signals):
        now = len(signals.history.messages)
        editing = any(now - file.edited <= EDITING_MESSAGES for file in trace.files)
        edit = 1 if editing else _chance(odds.edit)
        reason = "its file is being edited" if editing else f"{edit:.0%} chance that an edit quotes it"
        if edit * (IN_HAND_FACTOR if _in_hand(entry, signals) else 1) > EDIT_RISK_PER_TOKEN * pressure * (
            freed + freed_before
        ):
            return Proposal(entry, Verdict.KEEP, reason)
    # Estimates are rough, so a second cut has to promise a good part of what is left.
    if freed <= LEAST_GAIN_TOKENS or (freed_before and freed < LEAST_SECOND_CUT_SHARE * (entry.tokens - freed_before)):
        return Proposal(entry, Verdict.KEEP, "too little to gain")
    return Proposal(entry, Verdict.TRUNCATE, reason, freed, budget)


def _in_hand(entry: Entry, signals: Signals) -> bool:
    """Read in this turn, or lately in preparation for edits that have not begun."""
    lately = len(signals.history.messages) - IN_HAND_MESSAGES
    planning = entry.message >= lately and signals.last_edit < entry.message
    return entry.turn == signals.history.turn or planning


def _chance(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))
