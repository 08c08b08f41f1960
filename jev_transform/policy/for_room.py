"""How deep a cut has to go when room is short, or when the request nears another limit."""

from jev_transform.policy import reasons
from jev_transform.policy.candidates import find_candidates
from jev_transform.policy.guards import Guard
from jev_transform.policy.proposals import Proposal, Proposer, Selection, freed_by, least_that_frees
from jev_transform.provider.model import Model
from jev_transform.sessions.cuts import Verdict
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Load, Room
from jev_transform.tuning import Tuning


def select_for_room(propose: Proposer, session: Session, room: Room, tuning: Tuning) -> Selection:
    """Cuts down to the low-water mark, least needed first, so that one cut lasts for many requests."""
    if _last_cut_fell_short(session, room, tuning) and not room.critical:
        return Selection(reasons.LastCutFellShort(room.used, room.aim))
    safe_size = (tuning.high_water - tuning.least_relief / 2) * room.aim
    least = int(tuning.least_relief * room.aim)
    least = least if room.aim != room.limit else max(least, int(room.used - safe_size))
    deepest = propose(tuning.pressures[-1])
    if (most := freed_by(deepest)) < least:
        return Selection(reasons.TooLittleForRoom(room.used, room.aim, most), deepest)
    wanted = max(least, min(room.used - tuning.low_water * room.aim, (1 - tuning.spared_share) * most))
    return Selection.of(reasons.RoomIsShort(room.used, room.aim), least_that_frees(wanted, propose, tuning))


def is_near_tier(model: Model, room: Room, tuning: Tuning) -> bool:
    return model.tier_factor > 1 and 0 < model.tier_start * tuning.tier_water <= room.used


def select_for_tier(propose: Proposer, model: Model, room: Room, tuning: Tuning) -> Selection | None:
    """Selects the cuts that keep the request under the size above which all of it would cost more."""
    if not is_near_tier(model, room, tuning):
        return None
    least = room.used - (1 - tuning.least_relief) * model.tier_start
    for pressure in tuning.pressures:
        if pressure > tuning.tier_pressure:
            break
        if freed_by(weighed := propose(max(pressure, tuning.between_turns_pressure))) >= least:
            return Selection.of(reasons.PriceTier(model.tier_start, model.tier_factor), weighed, int(least / 2))
    return None


def select_for_load(session: Session, room: Room, tuning: Tuning, guard: Guard) -> Selection | None:
    """Takes the oldest attachments away. The provider would refuse the request for good, so no judge is asked."""
    chosen, load = [], room.load
    usual = session.history.unpinned(tuning.settings.pinned)
    for entry in find_candidates(session, tuning.fewest_pinned, tuning, guard).open:
        if load.share() < (tuning.low_water if entry.message in usual else tuning.high_water):
            break
        if entry.call.attachments and entry.key not in session.cuts:
            load = Load(load.images - entry.call.images, load.bytes - sum(m.size for m in entry.call.media), load[2])
            chosen.append(Proposal(entry, Verdict.TRUNCATE, reasons.OldAttachment(), budget=len(entry.call.result)))
    reason = reasons.RequestIsHeavy(room.load.images, room.load.bytes // 10**6)
    return Selection.of(reason, tuple(chosen)) if chosen else None


def _last_cut_fell_short(session: Session, room: Room, tuning: Tuning) -> bool:
    """Whether the provider reported that room was still short right after our last cut for room."""
    messages, at = session.history.messages, session.pacing.room_cut_at
    usage = messages[at].usage if at is not None and at < len(messages) else None
    return usage is not None and usage.prompt >= tuning.high_water * room.aim and room.aim == room.limit
