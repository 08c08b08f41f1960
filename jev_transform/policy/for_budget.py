"""Keeps the context under the user's `JEV_BUDGET`, in few and deep cuts."""

from math import inf

from msgspec.structs import replace

from jev_transform.policy import reasons
from jev_transform.policy.proposals import Proposer, Selection, cuts_among, least_that_frees
from jev_transform.policy.tally import Item, Tally
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.timing.cache import Cold, cache_state
from jev_transform.timing.room import Room
from jev_transform.tuning import Tuning

STAGES = ((1, 1), (1, 8), (4, 70), (inf, 70))
"""How many times the usual risk for a result, and need for a step, each stage accepts.

Work in hand is never folded for the budget, which is passed instead.
"""
GROWTH_TO_WEIGH_AGAIN = 0.02
"""After a cut was found not to be worth making, the context must grow by this share of the budget."""


def is_budget_due(session: Session, request: Request, room: Room, tuning: Tuning) -> bool:
    """Tells whether the context is near the budget, or well over its low-water mark while a cut is free."""
    if not 0 < (tuning.budget_low_water + tuning.least_relief) * tuning.settings.budget <= room.used:
        return False
    return room.near_budget or cache_state(session.history, request, tuning).cold not in (None, Cold.NO_CACHE)


def select_for_budget(propose: Proposer, session: Session, request: Request, room: Room, tuning: Tuning) -> Selection:
    """Takes the least needed first: results, old reasoning, then folds."""
    budget, waiting = tuning.settings.budget, reasons.OverBudget(room.used, tuning.settings.budget)
    growth, at_the_brim = room.used - session.pacing.budget_weighed_at, room.near_budget and room.used <= budget
    if 0 <= growth < GROWTH_TO_WEIGH_AGAIN * budget and not at_the_brim:
        return Selection(waiting)
    wanted, least = room.used - tuning.budget_low_water * budget, tuning.budget_relief * room.used
    tally, enough = Tally(session, request, tuning), max(least, room.used - tuning.budget_reach * budget)
    for risk, need in STAGES if room.near_budget else STAGES[:1]:
        pressures = tuple(each for each in tuning.pressures if each <= tuning.budget_pressure * risk)
        goal = wanted if need == 1 else enough
        tally.take(Item(cuts_among(weighed := least_that_frees(goal, propose, replace(tuning, pressures=pressures)))))
        tally.take_until(wanted, tally.old_reasoning())
        tally.fold_until(goal, tuning.budget_need * need, may_shrink=need > 1)
        if tally.freed >= enough:
            break
    # Each cut loses the cache. A small one is made only at the brim, and only if the budget is then kept.
    left = room.used - tally.freed
    is_lasting = left < (tuning.high_water - (0 if room.near_budget else tuning.least_relief)) * budget
    if tally.freed < (tuning.least_budget_relief * budget if is_lasting else least):
        return Selection(waiting, weighed, pacing=replace(session.pacing, budget_weighed_at=room.used))
    return tally.selection(reasons.Budget(room.used, budget), weighed)
