"""Whether a cut is worth its price now: either it is free, or it saves more than refilling the cache costs."""

from collections.abc import Mapping
from typing import NamedTuple

from jev_transform.policy import reasons, thinking
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.timing.cache import Cold, rewrite_cost
from jev_transform.transcript.messages import SYSTEM_TOKENS

_FREE: dict[Cold, Reason] = {
    Cold.EXPIRED: reasons.CacheExpired(),
    Cold.NEW_MODEL: reasons.ModelChanged(),
    Cold.NEW_PREFIX: reasons.PrefixChanged(),
    Cold.NO_CACHE: reasons.NothingIsCached(),
}


class Price(NamedTuple):
    is_due: bool
    reason: Reason
    start: int = 0
    """The first message to change."""


class _Option(NamedTuple):
    """A cut of everything from one message on. `worth` and `cost` are in plain input tokens."""

    start: int
    freed: int
    worth: float
    cost: float


def price_of(view: View, gains: Mapping[int, int], *, in_part: bool) -> Price:
    """Weighs a cut that frees these tokens in each message.

    With `in_part` it may spare the older messages, which saves their cache or their bound reasoning.
    """
    session, tuning, cache = view.session, view.tuning, view.cache
    options = _options(view, gains, thinking.bound_tokens(view) if in_part else {})
    options = [each for each in (options if in_part else options[-1:]) if each.freed >= tuning.settings.min_cut_tokens]
    if not options:
        return Price(False, reasons.TooFewTokens(sum(gains.values())) if gains else reasons.NothingIsStale())
    bill = _bill_so_far(view)
    affordable = tuning.largest_rewrite_share * bill
    start, freed, worth, cost = max(options, key=lambda each: (each.cost <= affordable, each.worth - each.cost))
    length, last = len(session.history.messages), max(session.pacing.cut_at, session.pacing.asked_at)
    if cache.cold:
        return Price(worth > cost, _FREE[cache.cold] if worth > cost else reasons.WouldLoseReasoning(freed), start)
    if worth < cost:
        return Price(False, reasons.DoesNotPayYet(freed, int(100 * worth / cost)))
    if cost > affordable:
        return Price(False, reasons.SessionTooYoung(freed, round(100 * cost / bill)))
    if session.signals.last_edit == length - 1:
        return Price(False, reasons.EditsUnderWay(freed))
    if 0 < last < length < last + tuning.messages_between_cuts:
        return Price(False, reasons.TooSoon(freed, last + tuning.messages_between_cuts - length))
    return Price(True, reasons.ItPays(freed), start)


def _options(view: View, gains: Mapping[int, int], bound: Mapping[int, int]) -> list[_Option]:
    """A cut is worth half of what sending its tokens has cost since the last cut, and the next few requests.

    It costs the refill of the cache, and one plain token for each token of bound reasoning after it.
    """
    session, tuning, cache = view.session, view.tuning, view.cache
    length, pinned = len(session.history.messages), tuning.settings.pinned
    last_cut = max(session.pacing.cut_at - pinned, session.applied.newest)
    options, freed, worth, lost = [], 0, 0.0, 0
    for at in sorted(gains.keys() | bound.keys(), reverse=True):
        if gain := gains.get(at):
            carried = 0 if cache.cold else max(0, length - pinned - max(at, last_cut))
            freed += gain
            worth += gain * (cache.carry + cache.read * (carried / 2 + tuning.requests_ahead - 1))
            options.append(_Option(at, freed, worth, rewrite_cost(session, cache, at) - cache.rewrite * freed + lost))
        lost += bound.get(at, 0)
    return options


def _bill_so_far(view: View) -> float:
    session, history = view.session, view.session.history
    outside = SYSTEM_TOKENS if session.scale.outside is None else max(0, session.scale.outside)
    resent = session.counted(history.resent) + history.replies * outside
    return view.cache.write * (session.counted(history.tokens) + outside) + view.cache.read * resent
