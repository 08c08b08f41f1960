"""Whether a cut is worth its price now: it is free, or carrying stale tokens has cost more than a rewrite.

Costs are in plain input tokens.
"""

from typing import NamedTuple

from jev_transform.cache import Cache
from jev_transform.proposals import Batch, LeftAlone, Proposal, freed_by
from jev_transform.session import Session
from jev_transform.transcript import SYSTEM_TOKENS

LEAST_BATCH_TOKENS = 2000
LEAST_SHARE_OF_ESTIMATE = 0.8
REQUESTS_AHEAD = 4
"""A session that has come this far is taken to go on for at least this long."""
LARGEST_BET = 0.1
"""The session could end with the very next reply, so a rewrite may cost only this share of its bill so far."""


class _Choice(NamedTuple):
    start: int
    rent: float
    cost: float


def for_price(proposals: list[Proposal], session: Session, cache: Cache) -> Batch:
    history, stale = session.history, freed_by(proposals)
    if stale < LEAST_BATCH_TOKENS:
        raise LeftAlone(f"only {stale:,} tokens are stale, too few for a cut")
    if cache.cold:
        return Batch(proposals, f"it is free: {cache.cold}")
    bill = cache.write * (history.tokens + SYSTEM_TOKENS) + cache.read * history.resent
    choices = _choices(proposals, session, cache)
    best = max(choices, key=lambda choice: (choice.cost <= LARGEST_BET * bill, choice.rent - choice.cost))
    chosen = proposals[best.start :]
    figures = f"carrying {freed_by(chosen):,} stale tokens costs {best.rent:,.0f}"
    figures += f", rewriting the cache {best.cost:,.0f}"
    if best.rent < best.cost:
        raise LeftAlone(f"a cut does not pay yet: {figures}")
    if best.cost > LARGEST_BET * bill:
        raise LeftAlone(f"a cut is too large a bet on a bill of {bill:,.0f} so far: {figures}")
    if session.signals.last_edit == len(history.messages) - 1:
        raise LeftAlone(f"a cut waits for this run of edits to end: {figures}")
    if session.pacing.passed_lately(len(history.messages)):
        raise LeftAlone(f"a cut waits because the last pass was only just made: {figures}")
    return Batch(chosen, f"it pays: {figures}", int(LEAST_SHARE_OF_ESTIMATE * freed_by(chosen)))


def rewrite_cost(session: Session, cache: Cache, first_change: int) -> float:
    """What it costs to cache again all that a change to this message pushes out."""
    unsent = session.history.last_reply or 0
    start = first_change if cache.keeps_prefix else 0
    return cache.rewrite * (session.tokens_from(start) - session.tokens_from(unsent)) if first_change < unsent else 0


def _choices(proposals: list[Proposal], session: Session, cache: Cache) -> list[_Choice]:
    """A prefix cache lets the newer cuts be made without the older; with breakpoints it is all or none."""
    choices = []
    rent, freed = 0.0, 0
    for start in reversed(range(len(proposals))):
        entry = proposals[start].entry
        freed += proposals[start].freed
        rent += cache.read * proposals[start].freed * (session.pacing.carried[entry.key] + REQUESTS_AHEAD)
        if freed >= LEAST_BATCH_TOKENS and (cache.keeps_prefix or start == 0):
            choices.append(_Choice(start, rent, rewrite_cost(session, cache, entry.message) - cache.rewrite * freed))
    return choices
