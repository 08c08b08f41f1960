"""When to cut, and how deep."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from jev_transform.policy import reasons
from jev_transform.policy.reasons import Reason
from jev_transform.policy.view import View
from jev_transform.request import Trigger
from jev_transform.sessions.session import fetched_back
from jev_transform.timing.cache import Cold
from jev_transform.timing.room import CRITICAL, NEARLY
from jev_transform.tuning import NEVER_REACHED

AIM_SHARE = 0.7
"""A cut at a ceiling keeps less and less until the context is down to this share of it."""
FREE_LEFT_SHARE = 0.95
"""A deep cut that is free still loses text, so it must leave no more than this share."""
FREE_BUDGET_SHARE = 0.6
"""From this share of the budget on, a cold cache is a reason for a deep cut."""
MOST_FETCHES = 5
"""With so many fetches among the newest `Tuning.fetch_messages`, the model has lost too much to lose more for money."""


class Cutting(Enum):
    ATTACHMENTS = auto()
    DEEP = auto()
    STALE = auto()
    EAGER = auto()


class Target(NamedTuple):
    cutting: Cutting
    reason: Reason | None
    """Why to cut. With none, the cut is made only if it is free or pays."""
    worthwhile: float = 0
    """If a deep cut would leave more than this, we wait, or let the host summarise."""
    aim: float = float("inf")
    must_fit: bool = False
    """The request is about to be too large, and no summary will come."""


def reason_not_to_look(view: View) -> Reason | None:
    """Most requests end here, at next to no cost."""
    session, request, room, settings = view.session, view.request, view.room, view.tuning.settings
    if request.trigger is Trigger.ARRIVAL:
        return reasons.OnlyShaping()
    if request.hold:
        return reasons.OnHold(request.hold)
    if room.heavy or room.critical or request.trigger in (Trigger.FULL, Trigger.DEEP):
        return None
    if session.tokens < settings.compaction_threshold and not room.short:
        return reasons.UnderThreshold(session.tokens, settings.compaction_threshold)
    if request.trigger is Trigger.FORCED:
        return None
    if room.used < room.start and not room.short:
        return reasons.UnderThreshold(room.used, room.start)
    if settings.mode == "room" and not room.short:
        return reasons.RoomIsNotShort(room.used, room.limit) if room.limit else reasons.LimitUnknown(room.used)
    # In mid-turn little changes between requests, so the last reason to wait stands for a while.
    messages, last = session.history.messages, session.pacing.last_reason
    is_at_ceiling = (room.short or _is_near_tier(view)) and not isinstance(last, reasons.FreesTooLittle)
    is_new = messages[-1].role == "user" or view.cache.cold or is_at_ceiling
    return last if isinstance(last, Reason) and len(messages) < session.pacing.next_weighing and not is_new else None


def targets_for(view: View) -> Iterator[Target]:
    """Returns the cuts to consider, the most pressing first."""
    session, room, tuning, trigger = view.session, view.room, view.tuning, view.request.trigger
    worthwhile = (1 - tuning.min_freed_share) * room.used
    if room.heavy:
        yield Target(Cutting.ATTACHMENTS, reasons.RequestIsHeavy(room.load.images, room.load.bytes // 10**6))
    # A summary would not shrink the system prompt and the tools either, so against one only the history counts.
    against_summary = room.used - tuning.min_freed_share * session.tokens
    if trigger is Trigger.FULL:
        yield Target(Cutting.DEEP, reasons.ContextIsFull(), against_summary, against_summary)
        return
    if ceiling := _ceiling(view):
        aim = min(worthwhile, AIM_SHARE * ceiling[0])
        must_fit = not session.abilities.summarises and room.used > NEARLY * room.limit > 0
        if session.abilities.summarises and room.critical:
            worthwhile = min(against_summary, CRITICAL * room.limit)
        yield Target(Cutting.DEEP, ceiling[1], room.used if trigger is Trigger.DEEP else worthwhile, aim, must_fit)
    elif trigger is Trigger.DEEP:
        yield Target(Cutting.DEEP, reasons.UserAsked(), room.used)
    elif _may_go_deep_for_money(view):
        yield Target(Cutting.DEEP, None, FREE_LEFT_SHARE * room.used if view.cache.cold else worthwhile)
    if tuning.settings.mode == "eager":
        yield Target(Cutting.EAGER, reasons.EagerMode())
    elif trigger is Trigger.FORCED:
        yield Target(Cutting.STALE, reasons.UserAsked())
    elif tuning.settings.mode == "careful" and not room.short and trigger is Trigger.REQUEST:
        yield Target(Cutting.STALE, None)


def _ceiling(view: View) -> tuple[int, Reason] | None:
    """Returns the lowest size that the context has come near, with the reason to stay under it."""
    room, model, budget = view.room, view.model, view.tuning.settings.budget
    if room.short:
        is_budget = room.ceiling == budget
        return room.ceiling, (reasons.Budget if is_budget else reasons.RoomIsShort)(room.used, room.ceiling)
    if room.heavy and view.session.scale.refused_bytes:
        return room.used, reasons.RequestIsHeavy(room.load.images, room.load.bytes // 10**6)
    return (model.tier_start, reasons.PriceTier(model.tier_start, model.tier_factor)) if _is_near_tier(view) else None


def _is_near_tier(view: View) -> bool:
    model = view.model
    is_near = model.tier_factor > 1 and 0 < NEARLY * model.tier_start <= view.room.used
    return is_near and view.tuning.pays_from < NEVER_REACHED and _may_lose_for_money(view)


def _may_go_deep_for_money(view: View) -> bool:
    tuning = view.tuning
    free_from = min(tuning.free_from, FREE_BUDGET_SHARE * tuning.settings.budget or tuning.free_from)
    start = tuning.pays_from if view.cache.cold in (None, Cold.NO_CACHE) else free_from
    return view.request.trigger is Trigger.REQUEST and view.room.used >= start and _may_lose_for_money(view)


def _may_lose_for_money(view: View) -> bool:
    return view.tuning.settings.mode == "careful" and view.session.abilities.recall and not keeps_fetching(view)


def keeps_fetching(view: View) -> bool:
    since = len(view.session.history.messages) - view.tuning.fetch_messages
    return len({newer.message for _, newer in fetched_back(view.session, since)}) >= MOST_FETCHES
