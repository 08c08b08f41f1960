"""Whether a cut is worth its price now: either it is free, or it saves more than refilling the cache costs."""

from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.policy import reasons, thinking
from jev_transform.policy.proposals import Proposal, Proposer, Selection, cuts_among, freed_by
from jev_transform.policy.reasons import Reason
from jev_transform.request import Request
from jev_transform.sessions.session import Pacing, Session
from jev_transform.timing.cache import Cache, Cold, cache_state, rewrite_cost
from jev_transform.transcript.messages import SYSTEM_TOKENS
from jev_transform.tuning import Tuning

CALLS_PER_PAUSE = 60
"""In mid-turn, the next weighing waits one message more for each so many calls in the history."""

_FREE: dict[Cold, Reason] = {
    Cold.EXPIRED: reasons.CacheExpired(),
    Cold.NEW_MODEL: reasons.ModelChanged(),
    Cold.NEW_PREFIX: reasons.PrefixChanged(),
    Cold.NO_CACHE: reasons.NothingIsCached(),
}


class _Option(NamedTuple):
    """One way to cut: every stale result from `start` on. Both amounts are in plain input tokens."""

    start: int
    tokens: int
    waste: float
    """What sending those results has cost since they went stale, and will cost over the next few requests."""
    cost: float
    """What refilling the cache would cost, with the worth of the reasoning that would be lost."""


def still_waiting(session: Session, request: Request, tuning: Tuning) -> Reason | None:
    """Returns the last reason to wait while it still stands. In mid-turn little changes between requests."""
    messages, pacing = session.history.messages, session.pacing
    if (
        len(messages) >= pacing.next_weighing
        or messages[-1].role == "user"
        or not isinstance(pacing.last_reason, Reason)
    ):
        return None
    return None if cache_state(session.history, request, tuning).cold else pacing.last_reason


def paused(pacing: Pacing, reason: Reason, session: Session) -> Pacing:
    """Puts off the next weighing. It takes longer as a session grows, so it is done more rarely."""
    pause = 1 + len(session.history.entries) // CALLS_PER_PAUSE
    return replace(pacing, next_weighing=len(session.history.messages) + pause, last_reason=reason)


def select_for_price(propose: Proposer, session: Session, request: Request, tuning: Tuning) -> Selection:
    cache = cache_state(session.history, request, tuning)
    weighed = propose(_pressure(session, cache, tuning))
    stale = cuts_among(weighed)
    pacing = _with_carried(session.pacing, stale, session, tuning)
    reason: Reason | None
    if freed_by(stale) < tuning.settings.min_cut_tokens:
        reason = reasons.TooFewTokens(freed_by(stale)) if stale else reasons.NothingIsStale()
    elif cache.cold:
        if chosen := _worth_its_reasoning(stale, session, request, cache, tuning):
            return Selection(_FREE[cache.cold], weighed, chosen, pacing=pacing)
        reason = reasons.WouldLoseReasoning(
            freed_by(stale), thinking.tokens_lost(session, request, stale[0].entry.message)
        )
    else:
        bill = _bill_so_far(session, cache)
        options, affordable = (
            _options(stale, pacing, session, request, cache, tuning),
            _affordable(bill, cache, tuning),
        )
        best = max(options, key=lambda option: (option.cost <= affordable, option.waste - option.cost))
        if not (reason := _reason_to_wait(best, bill, session, cache, tuning)):
            least = int(tuning.least_share_of_estimate * best.tokens)
            return Selection(reasons.ItPays(best.tokens), weighed, stale[best.start :], least, pacing)
    return Selection(reason, weighed, pacing=paused(pacing, reason, session))


def _worth_its_reasoning(
    stale: list[Proposal], session: Session, request: Request, cache: Cache, tuning: Tuning
) -> list[Proposal]:
    """With nothing cached, a cut costs only the reasoning after it. So we look for the best place to start."""
    if not thinking.tokens_lost(session, request, stale[0].entry.message):
        return stale

    def gain(start: int) -> float:
        saved = freed_by(stale[start:]) * (cache.write + cache.read * tuning.requests_ahead)
        return saved - tuning.reasoning_worth * thinking.tokens_lost(session, request, stale[start].entry.message)

    best = max(range(len(stale)), key=gain)
    return stale[best:] if gain(best) > 0 else []


def _bill_so_far(session: Session, cache: Cache) -> float:
    history, outside = (
        session.history,
        SYSTEM_TOKENS if session.scale.outside is None else max(0, session.scale.outside),
    )
    resent = session.counted(history.resent) + history.replies * outside
    return cache.write * (session.counted(history.tokens) + outside) + cache.read * resent


def _pays_slowly(cache: Cache, tuning: Tuning) -> bool:
    return cache.write - cache.read > tuning.slow_payback * cache.read


def _pressure(session: Session, cache: Cache, tuning: Tuning) -> float:
    if cache.cold is Cold.EXPIRED and _pays_slowly(cache, tuning):
        return tuning.slow_payback_pressure
    is_mid_turn = cache.cold is None and session.history.messages[-1].role != "user"
    return tuning.mid_turn_pressure if is_mid_turn else tuning.between_turns_pressure


def _affordable(bill: float, cache: Cache, tuning: Tuning) -> float:
    return bill * (tuning.largest_slow_rewrite_share if _pays_slowly(cache, tuning) else tuning.largest_rewrite_share)


def _reason_to_wait(option: _Option, bill: float, session: Session, cache: Cache, tuning: Tuning) -> Reason | None:
    length, last = len(session.history.messages), max(session.pacing.cut_at, session.pacing.asked_at)
    if option.waste < option.cost:
        return reasons.DoesNotPayYet(option.tokens, int(100 * option.waste / option.cost))
    if option.cost > _affordable(bill, cache, tuning):
        return reasons.SessionTooYoung(option.tokens, round(100 * option.cost / bill))
    if session.signals.last_edit == length - 1:
        return reasons.EditsUnderWay(option.tokens)
    if 0 < last < length < last + tuning.messages_between_cuts:
        return reasons.TooSoon(option.tokens, last + tuning.messages_between_cuts - length)
    return None


def _with_carried(pacing: Pacing, stale: list[Proposal], session: Session, tuning: Tuning) -> Pacing:
    """Counts the requests that have carried each stale result."""
    length, carried = len(session.history.messages), dict(pacing.carried)
    for entry in (proposal.entry for proposal in stale):
        if pacing.weighed_at is None:
            # We have not watched this session so far, so we guess half of the time that it could have been stale.
            since = max(entry.message, session.applied.newest)
            carried[entry.key] = max(1, (length - tuning.settings.pinned - since) // 2)
        else:
            carried[entry.key] = carried.get(entry.key, 0) + max(0, length - pacing.weighed_at)
    return replace(pacing, carried=carried, weighed_at=length)


def _options(
    stale: list[Proposal], pacing: Pacing, session: Session, request: Request, cache: Cache, tuning: Tuning
) -> list[_Option]:
    """With a prefix cache the newer results can be cut without the older. With breakpoints it is all or none."""
    options = []
    waste, freed = 0.0, 0
    for start in reversed(range(len(stale))):
        entry = stale[start].entry
        freed += stale[start].freed
        waste += cache.read * stale[start].freed * (pacing.carried[entry.key] + tuning.requests_ahead)
        if freed >= tuning.settings.min_cut_tokens and (cache.keeps_prefix or start == 0):
            cost = rewrite_cost(session, cache, entry.message) - cache.rewrite * freed
            cost += tuning.reasoning_worth * thinking.tokens_lost(session, request, entry.message)
            options.append(_Option(start, freed, waste, cost))
    return options
