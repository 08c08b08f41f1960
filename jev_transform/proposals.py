"""How deeply each candidate would be cut, given the chance that it is needed again."""

from math import exp
from typing import NamedTuple

from jev_transform.cuts import Verdict
from jev_transform.history import Entry
from jev_transform.session import Session
from jev_transform.settings import Settings
from jev_transform.transcript import CHARS_PER_TOKEN

MARKER_TOKENS = 25
RISK_PER_TOKEN = 1e-4


class Proposal(NamedTuple):
    entry: Entry
    verdict: Verdict
    reason: str
    freed: int = 0
    """An estimate: the text is only made when the cut is."""
    budget: int = 0
    """Characters of excerpt after the head."""


def propose(entry: Entry, log_odds: float, session: Session, settings: Settings, pressure: float) -> Proposal:
    chance = 1 / (1 + exp(-log_odds))
    freed = entry.tokens - session.freed(entry) - settings.truncate_head_chars // CHARS_PER_TOKEN - MARKER_TOKENS
    if freed <= 50 or chance > freed * RISK_PER_TOKEN * pressure:
        return Proposal(entry, Verdict.KEEP, f"{chance:.0%} chance of further use")
    return Proposal(entry, Verdict.TRUNCATE, f"{chance:.0%} chance of further use", freed)
