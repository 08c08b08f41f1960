"""Eager mode: cut at every request, as the judge says. It has few guards, no outlines and no timing."""

from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.answers import Answer, Ask, Wait
from jev_transform.policy.candidates import find_candidates
from jev_transform.policy.for_price import paused
from jev_transform.policy.for_room import select_for_load
from jev_transform.policy.opinions import reason_of, verdict_of
from jev_transform.policy.proposals import Proposal, Proposer, Selection, StandIn
from jev_transform.policy.records import verdicts_on, write_cuts
from jev_transform.request import Request
from jev_transform.sessions.cuts import Verdict
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.transcript.history import Entry
from jev_transform.tuning import Tuning


def plan_eagerly(session: Session, request: Request, room: Room, tuning: Tuning) -> Answer:
    """Asks the judge about every candidate, and carries out its verdicts. With no judge, the local estimate decides."""
    if reason := thinking.reason_to_wait(session, request, room):
        return Wait(reason, session.pacing)
    candidates = find_candidates(
        session, tuning.settings.pinned, tuning, guards.in_every_mode, however_small=request.has_judge
    )
    if not (room.heavy and (selection := select_for_load(session, room, tuning, guards.in_every_mode))):
        if not candidates.open:
            waiting = Selection(reasons.NoCandidates())
            return Wait(waiting.reason, session.pacing, verdicts_on(session, candidates, waiting))
        if not request.has_judge:
            weighed = Proposer(session, request, candidates.open, tuning)(tuning.between_turns_pressure)
        elif request.asked:
            weighed = tuple(_as_the_judge_says(entry, session, tuning) for entry in candidates.open)
        else:
            return Ask(tuple(entry.key for entry in candidates.open), session.pacing)
        pacing = None if request.has_judge else paused(session.pacing, reasons.NotLookedAt(), session)
        selection = Selection.of(reasons.EagerMode(), weighed)._replace(pacing=pacing)
    chosen = [_plain(proposal, session) for proposal in selection.chosen or ()]
    return write_cuts(session, request, candidates, selection._replace(chosen=chosen), room, tuning)


def _as_the_judge_says(entry: Entry, session: Session, tuning: Tuning) -> Proposal:
    if opinion := session.opinions.get(entry.key):
        return Proposal(entry, verdict_of(opinion, tuning), reason_of(opinion))
    return Proposal(entry, Verdict.KEEP, reasons.JudgeWasSilent())


def _plain(proposal: Proposal, session: Session) -> Proposal:
    """Keeps only the head of a result. Where the host cannot remove a call, it is truncated instead."""
    verdict = proposal.verdict if session.abilities.removes else Verdict.TRUNCATE
    return proposal._replace(verdict=verdict, stand_in=StandIn.HEAD)
