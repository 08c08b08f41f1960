"""How deep a cut has to go when room is short."""

from jev_transform.policy import reasons
from jev_transform.policy.proposals import Proposal, Proposer, Selection, freed_by
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.tuning import Tuning


def select_for_room(propose: Proposer, session: Session, room: Room, tuning: Tuning) -> Selection:
    """Cuts down to the low-water mark, least needed first, so that one cut lasts for many requests."""
    if _last_cut_fell_short(session, room, tuning):
        return Selection(reasons.LastCutFellShort(room.used, room.limit))
    safe_size = (tuning.high_water - tuning.least_relief / 2) * room.limit
    least = int(max(tuning.least_relief * room.limit, room.used - safe_size))
    deepest = propose(tuning.pressures[-1])
    if (most := freed_by(deepest)) < least:
        return Selection(reasons.CannotMakeRoom(room.used, room.limit, most), deepest)
    wanted = max(least, min(room.used - tuning.low_water * room.limit, (1 - tuning.spared_share) * most))
    return Selection.of(reasons.RoomIsShort(room.used, room.limit), _least_that_frees(wanted, propose, tuning))


def select_for_summary(propose: Proposer, session: Session, tuning: Tuning) -> Selection:
    """Cuts deeply enough to be a real alternative to the summary that the host is about to write."""
    weighed = _least_that_frees(tuning.wanted_for_summary * session.tokens, propose, tuning)
    least = int(tuning.least_for_summary * session.tokens)
    if (most := freed_by(weighed)) < least:
        return Selection(reasons.SummaryIsBetter(most, session.tokens), weighed)
    return Selection.of(reasons.ContextIsFull(), weighed, least)


def _least_that_frees(wanted: float, propose: Proposer, tuning: Tuning) -> tuple[Proposal, ...]:
    for pressure in tuning.pressures:
        if freed_by(proposals := propose(pressure)) >= wanted:
            break
    return proposals


def _last_cut_fell_short(session: Session, room: Room, tuning: Tuning) -> bool:
    """Whether the provider reported that room was still short right after our last cut for room."""
    messages, at = session.history.messages, session.pacing.room_cut_at
    usage = messages[at].usage if at is not None and at < len(messages) else None
    return usage is not None and usage.prompt >= tuning.high_water * room.limit
