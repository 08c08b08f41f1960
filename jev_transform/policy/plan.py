"""Decides what to do about one request. `plan` changes nothing, and gives equal answers to equal questions."""

from msgspec.structs import replace

from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.answers import Answer, Ask, Wait
from jev_transform.policy.candidates import Candidates, find_candidates
from jev_transform.policy.eager import plan_eagerly
from jev_transform.policy.for_budget import is_budget_due, select_for_budget
from jev_transform.policy.for_price import select_for_price, still_waiting
from jev_transform.policy.for_room import (
    is_near_tier,
    select_for_load,
    select_for_room,
    select_for_tier,
)
from jev_transform.policy.last_resort import select_for_summary, select_last_resort
from jev_transform.policy.opinions import current_opinion, may_ask
from jev_transform.policy.proposals import Proposer, Selection, StandIn, freed_by
from jev_transform.policy.reasons import Reason
from jev_transform.policy.records import verdicts_on, write_cuts
from jev_transform.policy.restoring import restored_results
from jev_transform.policy.shaping import shaped_results
from jev_transform.request import Request, Trigger
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room, room_state, start_of_cutting
from jev_transform.tuning import Tuning


def plan(session: Session, request: Request, tuning: Tuning) -> Answer:
    """Decides whether to wait, to ask the judge or to cut. After a question, a shaping or a restore, plan again."""
    if request.trigger is Trigger.SUMMARY:
        return Wait(reasons.HostIsSummarising(), session.pacing)
    if not request.hold and (shaping := shaped_results(session, request, tuning)):
        return shaping
    room = room_state(session, request, tuning)
    if restoring := restored_results(session, request, room, tuning):
        return restoring
    if reason := _reason_not_to_look(session, request, room, tuning):
        return Wait(reason, session.pacing)
    return (plan_eagerly if tuning.settings.mode == "eager" and not room.near_budget else _plan_carefully)(
        session, request, room, tuning
    )


def _plan_carefully(session: Session, request: Request, room: Room, tuning: Tuning) -> Answer:
    if room.critical and request.trigger is not Trigger.FULL:
        # There may be no later request. So the judge is asked even after failures, and we go on without it if need be.
        request = replace(request, is_urgent=True, has_judge=request.has_judge and not request.judge_failed)
    candidates = find_candidates(session, tuning.settings.pinned, tuning)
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
    if request.trigger is not Trigger.REQUEST or room.is_needed or is_budget_due(session, request, room, tuning):
        return None
    if room.used < (start := start_of_cutting(request, tuning)):
        return reasons.UnderThreshold(room.used, start)
    if tuning.settings.mode == "room":
        return reasons.RoomIsNotShort(room.used, room.limit) if room.limit else reasons.LimitUnknown(room.used)
    return None if is_near_tier(request.model, room, tuning) else still_waiting(session, request, tuning)


def _select(session: Session, request: Request, candidates: Candidates, room: Room, tuning: Tuning) -> Selection:
    """The cuts that are worth making now, given all that the judge has said so far."""
    propose = Proposer(session, request, candidates.open, tuning)
    if reason := thinking.reason_to_wait(session, request, room):
        return Selection(reason)
    if room.heavy and (selection := select_for_load(session, room, tuning, guards.protection)):
        return selection
    if room.critical and request.trigger is not Trigger.FULL:
        asked_for = propose(tuning.between_turns_pressure) if request.trigger is Trigger.FORCED else ()
        if room.used - freed_by(asked_for) > tuning.low_water * room.limit:
            return select_last_resort(propose, session, request, room, tuning)
    if request.trigger is Trigger.FULL:
        return select_for_summary(propose, session, request, tuning)
    if is_budget_due(session, request, room, tuning):
        selection = select_for_budget(propose, session, request, room, tuning)
        if selection.chosen is not None or (room.near_budget and not room.short and request.trigger is Trigger.REQUEST):
            return selection
    if not candidates.open:
        return Selection(reasons.NoCandidates())
    if request.trigger is Trigger.FORCED:
        return Selection.of(reasons.UserAsked(), propose(tuning.between_turns_pressure))
    if room.short:
        return select_for_room(propose, session, room, tuning)
    return select_for_tier(propose, request.model, room, tuning) or select_for_price(propose, session, request, tuning)


def _to_ask_about(
    session: Session, request: Request, candidates: Candidates, selection: Selection, tuning: Tuning
) -> tuple[str, ...]:
    """Returns the calls to ask the judge about, if we are about to cut one that it has not scored."""
    if not (request.has_judge and may_ask(session, request)) or isinstance(selection.reason, reasons.RequestIsHeavy):
        return ()
    # The last resort also reaches edits, and results that are already cut. The judge has no say in those.
    chosen = [
        each.entry
        for each in selection.chosen or ()
        if (each.stand_in is not StandIn.MARKER or each.entry.key not in session.cuts)
        and each.reason != reasons.OldEdit()
    ]
    unasked = [
        each for each in dict.fromkeys([*candidates.open, *chosen]) if not current_opinion(session, each, tuning)
    ]
    is_due = request.trigger is Trigger.FORCED or not {*chosen, *selection.folds}.isdisjoint(unasked)
    return tuple(entry.key for entry in unasked) if is_due else ()
