"""Decides what to do about one request. `plan` changes nothing, and gives equal answers to equal questions."""

from jev_transform.policy import reasons, thinking
from jev_transform.policy.answers import Answer, Ask, Wait
from jev_transform.policy.candidates import Candidates, find_candidates
from jev_transform.policy.for_price import paused, select_for_price, still_waiting
from jev_transform.policy.for_room import (
    is_near_tier,
    select_for_load,
    select_for_room,
    select_for_summary,
    select_for_tier,
)
from jev_transform.policy.last_resort import select_last_resort
from jev_transform.policy.opinions import current_opinion, may_ask
from jev_transform.policy.proposals import Proposer, Selection, as_the_judge_says, freed_by
from jev_transform.policy.reasons import Reason
from jev_transform.policy.records import verdicts_on, write_cuts
from jev_transform.policy.restoring import restored_results
from jev_transform.policy.shaping import shaped_results
from jev_transform.request import Request, Trigger
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room, room_state, start_of_cutting
from jev_transform.tuning import Tuning


def plan(session: Session, request: Request, tuning: Tuning) -> Answer:
    if request.trigger is Trigger.SUMMARY:
        return Wait(reasons.HostIsSummarising(), session.pacing)
    if not request.hold and (shaping := shaped_results(session, request, tuning)):
        return shaping

    room = room_state(session, request, tuning)
    if request.trigger is not Trigger.ARRIVAL and (restoring := restored_results(session, request, room, tuning)):
        return restoring
    if reason := _reason_not_to_look(session, request, room, tuning):
        return Wait(reason, session.pacing)

    asks_about_all = tuning.settings.mode == "eager" and request.has_judge
    candidates = find_candidates(session, tuning.settings.pinned, tuning, however_small=asks_about_all)
    selection = _select(session, request, candidates, room, tuning)
    pacing = selection.pacing or session.pacing
    if selection.chosen is None:
        is_silent = any(proposal.reason == reasons.JudgeWasSilent() for proposal in selection.weighed)
        reason = reasons.WaitingForJudge() if is_silent and session.pacing.silences else selection.reason
        return Wait(reason, pacing, verdicts_on(session, candidates, selection))
    if unasked := _to_ask_about(session, request, candidates, selection, tuning):
        return Ask(unasked, pacing, verdicts_on(session, candidates, selection))
    return write_cuts(session, request, candidates, selection, room, tuning)


def _reason_not_to_look(session: Session, request: Request, room: Room, tuning: Tuning) -> Reason | None:
    threshold = tuning.settings.compaction_threshold
    if request.trigger is Trigger.ARRIVAL:
        return reasons.OnlyShaping()
    if request.hold:
        return reasons.OnHold(request.hold)
    if session.tokens < threshold and not (room.is_needed or request.trigger is Trigger.FULL):
        return reasons.UnderThreshold(session.tokens, threshold)
    if request.trigger is not Trigger.REQUEST or room.is_needed:
        return None
    if room.used < (start := start_of_cutting(request, tuning)):
        return reasons.UnderThreshold(room.used, start)
    if tuning.settings.mode == "room":
        return reasons.RoomIsNotShort(room.used, room.limit) if room.limit else reasons.LimitUnknown(room.used)
    return None if is_near_tier(request.model, room, tuning) else still_waiting(session, request, tuning)


def _select(session: Session, request: Request, candidates: Candidates, room: Room, tuning: Tuning) -> Selection:
    """The cuts that are worth making now, given all that the judge has said so far."""
    mode, propose = tuning.settings.mode, Proposer(session, request, candidates.open, tuning)
    if mode != "eager" and (reason := thinking.reason_to_wait(session, request, room)):
        return Selection(reason)
    if room.heavy and (selection := select_for_load(session, room, tuning)):
        return selection
    if mode != "eager" and room.critical and request.trigger is not Trigger.FULL:
        asked_for = propose(tuning.between_turns_pressure) if request.trigger is Trigger.FORCED else ()
        if room.used - freed_by(asked_for) > tuning.low_water * room.limit:
            return select_last_resort(propose, session, request, room, tuning)
    if not candidates.open:
        return Selection(reasons.NoCandidates())
    if mode == "eager" and request.has_judge:
        return Selection.of(reasons.EagerMode(), as_the_judge_says(session, candidates.open, tuning))
    if mode == "eager":
        pacing = paused(session.pacing, reasons.NotLookedAt(), session, tuning)
        return Selection.of(reasons.EagerMode(), propose(tuning.between_turns_pressure))._replace(pacing=pacing)
    if request.trigger is Trigger.FORCED:
        return Selection.of(reasons.UserAsked(), propose(tuning.between_turns_pressure))
    if request.trigger is Trigger.FULL:
        return select_for_summary(propose, session, tuning)
    if room.short:
        return select_for_room(propose, session, room, tuning)
    return select_for_tier(propose, request.model, room, tuning) or select_for_price(propose, session, request, tuning)


def _to_ask_about(
    session: Session, request: Request, candidates: Candidates, selection: Selection, tuning: Tuning
) -> tuple[str, ...]:
    """The judge is asked before we cut any result that it has not scored."""
    if not request.has_judge or request.asked or isinstance(selection.reason, reasons.RequestIsHeavy):
        return ()
    if tuning.settings.mode == "eager":
        return tuple(entry.key for entry in candidates.open)
    if not may_ask(session, request):
        return ()
    # The last resort also reaches edits, and results that are already cut. The judge has no say in those.
    chosen = [each.entry for each in selection.chosen or () if not each.bare and each.reason != reasons.OldEdit()]
    unasked = [
        each for each in dict.fromkeys([*candidates.open, *chosen]) if not current_opinion(session, each, tuning)
    ]
    is_due = request.trigger is Trigger.FORCED or not set(chosen).isdisjoint(unasked)
    return tuple(entry.key for entry in unasked) if is_due else ()
