"""Decides what to do about one request. `plan` changes nothing, and gives equal answers to equal questions."""

from jev_transform.policy import reasons, thinking
from jev_transform.policy.answers import Answer, Ask, Cut, Wait
from jev_transform.policy.candidates import Candidates, find_candidates
from jev_transform.policy.for_price import select_for_price
from jev_transform.policy.for_room import select_for_room, select_for_summary
from jev_transform.policy.opinions import current_opinion, may_ask
from jev_transform.policy.proposals import Proposer, Selection, as_the_judge_says
from jev_transform.policy.reasons import Reason
from jev_transform.policy.records import shaped_results, verdicts_on, write_cuts
from jev_transform.policy.restoring import restored_results
from jev_transform.request import Request, Trigger
from jev_transform.sessions.session import Session
from jev_transform.timing.cache import cache_state
from jev_transform.timing.room import Room, room_state
from jev_transform.tuning import Tuning


def plan(session: Session, request: Request, tuning: Tuning) -> Answer:
    if request.trigger is Trigger.SUMMARY:
        return Wait(reasons.HostIsSummarising(), session.pacing)
    if not request.hold and (shaped := shaped_results(session, tuning)):
        return Cut(shaped, reasons.Repetitive(), session.pacing)

    room = room_state(session, request, tuning)
    if request.trigger is not Trigger.ARRIVAL and (restoring := restored_results(session, request, room, tuning)):
        return restoring
    if reason := _reason_not_to_look(session, request, room, tuning):
        return Wait(reason, session.pacing)

    candidates = find_candidates(session, tuning)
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
    if session.tokens < threshold and not (room.short or request.trigger is Trigger.FULL):
        return reasons.UnderThreshold(session.tokens, threshold)
    if tuning.settings.mode == "room" and request.trigger is Trigger.REQUEST and not room.short:
        return reasons.RoomIsNotShort(room.used, room.limit) if room.limit else reasons.LimitUnknown(room.used)
    return None


def _select(session: Session, request: Request, candidates: Candidates, room: Room, tuning: Tuning) -> Selection:
    """The cuts that are worth making now, given all that the judge has said so far."""
    mode, propose = tuning.settings.mode, Proposer(session, request, candidates.open, tuning)
    if mode != "eager" and (reason := thinking.reason_to_wait(session, request, room)):
        return Selection(reason)
    if not candidates.open:
        return Selection(reasons.NoCandidates())
    if mode == "eager" and request.has_judge:
        return Selection.of(reasons.EagerMode(), as_the_judge_says(session, candidates.open, tuning))
    if mode == "eager" or request.trigger is Trigger.FORCED:
        reason = reasons.EagerMode() if mode == "eager" else reasons.UserAsked()
        return Selection.of(reason, propose(tuning.between_turns_pressure))
    if request.trigger is Trigger.FULL:
        return select_for_summary(propose, session, tuning)
    if room.short:
        return select_for_room(propose, session, room, tuning)
    return select_for_price(propose, session, cache_state(session.history, request, tuning), tuning)


def _to_ask_about(
    session: Session, request: Request, candidates: Candidates, selection: Selection, tuning: Tuning
) -> tuple[str, ...]:
    """The judge is asked before we cut any result that it has not scored."""
    if not request.has_judge or request.asked:
        return ()
    if tuning.settings.mode == "eager":
        return tuple(entry.key for entry in candidates.open)
    if not may_ask(session, request):
        return ()
    unasked = tuple(entry.key for entry in candidates.open if not current_opinion(session, entry, tuning))
    chosen = {proposal.entry.key for proposal in selection.chosen or ()}
    return unasked if request.trigger is Trigger.FORCED or not chosen.isdisjoint(unasked) else ()
