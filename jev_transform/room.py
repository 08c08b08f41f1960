"""How full the context is, and how deep a cut has to go when room is short."""

from collections.abc import Callable
from typing import NamedTuple

from jev_transform.proposals import Batch, LeftAlone, Proposal, freed_by
from jev_transform.request import Request
from jev_transform.session import Session
from jev_transform.settings import Settings
from jev_transform.transcript import SYSTEM_TOKENS

# Shares of the size at which the host would summarise.
HIGH_WATER = 0.9
LOW_WATER = 0.65
LEAST_RELIEF = 0.12
SPARED_SHARE = 0.2
"""Where the low-water mark is out of reach, this much of what could be cut stays: the most needed part."""

# Shares of the history, for a cut in place of the host's summary.
WANTED_FOR_SUMMARY = 0.4
LEAST_FOR_SUMMARY = 0.25

PRESSURES = tuple(1.5**step for step in range(20))

Proposer = Callable[[float], list[Proposal]]
"""The cuts that would be made under a given pressure."""


class Room(NamedTuple):
    used: int
    limit: int

    @property
    def short(self) -> bool:
        return self.limit > 0 and self.used >= HIGH_WATER * self.limit


def room_state(session: Session, request: Request, settings: Settings) -> Room:
    return Room(request.used or _extended_usage(session), settings.context_limit or request.model.context_limit)


def for_room(propose: Proposer, session: Session, room: Room) -> Batch:
    """Cuts down to the low-water mark, least needed first, so that one cut buys many requests."""
    why = f"room is short ({room.used:,} of {room.limit:,} tokens used)"
    if _last_cut_fell_short(session, room):
        raise LeftAlone(f"{why}, but the last cut fell short: the host will summarise")
    least = int(max(LEAST_RELIEF * room.limit, room.used - (HIGH_WATER - LEAST_RELIEF / 2) * room.limit))
    if (most := freed_by(propose(PRESSURES[-1]))) < least:
        raise LeftAlone(f"{why}, but only {most:,} of the {least:,} needed can be cut: the host will summarise")
    wanted = max(least, min(room.used - LOW_WATER * room.limit, (1 - SPARED_SHARE) * most))
    return Batch(_least_that_frees(wanted, propose), why)


def for_summary(propose: Proposer, session: Session) -> Batch:
    """As deep as it takes to be a real alternative to the summary that the host is about to write."""
    proposals = _least_that_frees(WANTED_FOR_SUMMARY * session.tokens, propose)
    least = int(LEAST_FOR_SUMMARY * session.tokens)
    if (most := freed_by(proposals)) < least:
        raise LeftAlone(f"{most:,} of {session.tokens:,} tokens can be cut, under a quarter: the host will summarise")
    return Batch(proposals, "the context is full", least)


def _extended_usage(session: Session) -> int:
    """The last size that the provider reported, plus our estimate of what has come since."""
    index = session.history.last_report
    usage = None if index is None else session.history.messages[index].usage
    if index is None or usage is None or index < session.pacing.committed_at:
        return SYSTEM_TOKENS + session.tokens
    return usage.prompt + session.tokens_from(index)


def _least_that_frees(wanted: float, propose: Proposer) -> list[Proposal]:
    for pressure in PRESSURES:
        if freed_by(proposals := propose(pressure)) >= wanted:
            break
    return proposals


def _last_cut_fell_short(session: Session, room: Room) -> bool:
    messages, at = session.history.messages, session.pacing.room_cut_at
    usage = messages[at].usage if at is not None and at < len(messages) else None
    return usage is not None and Room(usage.prompt, room.limit).short
