"""Whether a cut is worth making now: it is free, it pays, or room is short."""

from collections.abc import Callable
from typing import NamedTuple

from jev_transform.cache import Cache
from jev_transform.proposals import Proposal
from jev_transform.request import Request
from jev_transform.session import Session
from jev_transform.settings import Settings

LEAST_BATCH_TOKENS = 2000
HIGH_WATER = 0.8
LOW_WATER = 0.6
FULL_LOW_WATER = 0.6
PRESSURES = tuple(1.5**step for step in range(20))
SYSTEM_TOKENS = 10_000
"""Assumed for the system prompt and tool list, until the provider has reported a size."""

Proposer = Callable[[float], list[Proposal]]
"""The cuts that would be made under a given pressure; 1 is the usual."""


class LeftAlone(Exception):
    """No new cut for this request. The message says why, with the figures."""


class Batch(NamedTuple):
    proposals: list[Proposal]
    why: str


class Room(NamedTuple):
    used: int
    limit: int

    @property
    def short(self) -> bool:
        return self.limit > 0 and self.used >= HIGH_WATER * self.limit


def room_state(session: Session, request: Request, settings: Settings) -> Room:
    limit = settings.context_limit or request.model.context_limit
    return Room(request.used or _extended_usage(session), limit)


def _extended_usage(session: Session) -> int:
    """The last size that the provider reported, plus our estimate of what has come since."""
    history = session.history
    for index in range(len(history.messages) - 1, -1, -1):
        if usage := history.messages[index].usage:
            reported = usage.prompt + session.tokens_from(index)
            # After a summary or a commit, the last report is about a history that is no longer sent.
            stale = session.committed_at > index or reported > 2 * (session.tokens + 5 * SYSTEM_TOKENS)
            return session.tokens + SYSTEM_TOKENS if stale else reported
    return session.tokens + SYSTEM_TOKENS


def freed_by(proposals: list[Proposal]) -> int:
    return sum(proposal.freed for proposal in proposals)


def rewrite_cost(session: Session, cache: Cache, first_change: int | None) -> float:
    """What it costs to cache again all that a change to this message pushes out."""
    unsent = session.history.last_reply or 0
    if first_change is None or first_change >= unsent:
        return 0
    start = first_change if cache.keeps_prefix else 0
    return cache.rewrite * (session.tokens_from(start) - session.tokens_from(unsent))


def for_room(propose: Proposer, session: Session, room: Room) -> Batch:
    """Cuts down to the low-water mark, least needed first, so that one cut buys many requests."""
    figures = f"{room.used:,} of {room.limit:,} tokens used"
    if _last_cut_fell_short(session, room):
        raise LeftAlone(f"room is short ({figures}), but the last cut fell short: the host will summarise")
    wanted = room.used - int(LOW_WATER * room.limit)
    if (most := freed_by(propose(PRESSURES[-1]))) < wanted:
        raise LeftAlone(
            f"room is short ({figures}), but only {most:,} of the {wanted:,} needed can be cut: the host will summarise"
        )
    return Batch(_least_that_frees(wanted, propose), f"room is short ({figures})")


def for_summary(propose: Proposer, session: Session) -> Batch:
    """As deep as it takes to be a real alternative to the summary that the host is about to write."""
    return Batch(_least_that_frees(int(session.tokens * (1 - FULL_LOW_WATER)), propose), "the context is full")


def _least_that_frees(wanted: int, propose: Proposer) -> list[Proposal]:
    for pressure in PRESSURES:
        if freed_by(proposals := propose(pressure)) >= wanted:
            break
    return proposals


def _last_cut_fell_short(session: Session, room: Room) -> bool:
    messages, at = session.history.messages, session.room_cut_at
    usage = messages[at].usage if at is not None and at < len(messages) else None
    return usage is not None and Room(usage.prompt, room.limit).short


def for_price(proposals: list[Proposal], session: Session, cache: Cache, settings: Settings) -> Batch:
    stale = freed_by(proposals)
    if stale < LEAST_BATCH_TOKENS:
        raise LeftAlone(f"only {stale:,} tokens are stale, too few for a cut")
    if cache.cold:
        return Batch(proposals, f"it is free: {cache.cold}")
    length = len(session.history.messages)
    rent = cache.read * sum(
        p.freed * (length - settings.preserve_recent - max(p.entry.message, session.applied.newest)) for p in proposals
    )
    cost = cache.rewrite * (session.tokens - stale)
    if rent < cost:
        raise LeftAlone(f"{stale:,} stale tokens have cost {rent:,.0f} to carry; a rewrite costs {cost:,.0f}")
    return Batch(proposals, f"it pays: {rent:,.0f} spent carrying, {cost:,.0f} to rewrite")
