"""Turns the chosen proposals into the records that the ledger stores, each with its exact text."""

from collections.abc import Mapping

from msgspec.structs import replace

from jev_transform.conversation.history import Entry, title_of
from jev_transform.conversation.transcript import tokens_in, well_formed
from jev_transform.policy import reasons, thinking
from jev_transform.policy.answers import CallVerdict, Cut, Wait
from jev_transform.policy.candidates import Candidates
from jev_transform.policy.proposals import Proposal, Selection
from jev_transform.policy.reasons import Reason
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, CutRecord, Verdict
from jev_transform.sessions.session import Session
from jev_transform.text.excerpts import excerpt, only_the_marker, plain_head
from jev_transform.timing.room import Room
from jev_transform.tuning import Tuning


def write_cuts(
    session: Session, request: Request, candidates: Candidates, selection: Selection, room: Room, tuning: Tuning
) -> Cut | Wait:
    """The real texts can free less than the estimates promised. If they free too little, the cut is called off."""
    chosen, pacing = selection.chosen or [], selection.pacing or session.pacing
    made = {proposal.entry: cut for proposal in chosen if (cut := record_for(proposal, session, tuning))}
    gains = {entry: cut.freed - session.freed(entry) for entry, cut in made.items()}
    shortfall = dict(pacing.shortfall)
    for proposal in chosen:
        missed = max(0, proposal.freed - gains.get(proposal.entry, 0))
        shortfall[proposal.entry.key] = shortfall.get(proposal.entry.key, 0) + missed
    pacing, freed = replace(pacing, shortfall=shortfall), sum(gains.values())
    if not (made or selection.reasoning) or freed < selection.least:
        reason = (
            reasons.FreesTooLittle(freed, selection.least) if made else reasons.AllStillNeeded(len(candidates.open))
        )
        return Wait(reason, pacing, verdicts_on(session, candidates, selection))

    first, length = min([*selection.reasoning, *(entry.message for entry in made)]), len(session.history.messages)
    lost_thinking = [] if tuning.settings.mode == "eager" else thinking.invalidated(session, request, room, first)
    reasoning = {cut.key: cut for cut in lost_thinking}
    reasoning |= {
        cut.key: cut for cut in (thinking.record_at(session, at, reasons.OldReasoning()) for at in selection.reasoning)
    }
    keys = {entry.key for entry in made}
    pacing = replace(
        pacing,
        carried={key: count for key, count in pacing.carried.items() if key not in keys},
        cut_at=length,
        used_after_cut=room.used - freed - sum(cut.freed for cut in reasoning.values()),
        room_cut_at=length if room.short else None,
        next_weighing=pacing.next_weighing if tuning.settings.mode == "eager" else 0,
    )
    verdicts = verdicts_on(session, candidates, selection, made)
    return Cut((*made.values(), *reasoning.values()), selection.reason, pacing, verdicts)


def verdicts_on(
    session: Session, candidates: Candidates, selection: Selection, made: Mapping[Entry, CutRecord] | None = None
) -> tuple[CallVerdict, ...]:
    """A verdict on each call that was looked at, apart from those that were cut before and are not cut further."""
    why, chosen = dict(candidates.kept), {proposal.entry for proposal in selection.chosen or ()}
    for entry, verdict, reason, *_ in selection.weighed:
        if verdict is Verdict.KEEP or (made and entry in made):
            why[entry] = reason
        else:
            why[entry] = reasons.LittleToGain() if entry in chosen else reasons.NotDue()
    verdicts = []
    for entry, reason in why.items():
        before, cut = session.freed(entry), made.get(entry) if made else None
        if cut or not before:
            verdict, freed = (Verdict(cut.action), cut.freed - before) if cut else (Verdict.KEEP, 0)
            place = (entry.message, entry.place, entry.call.tool)
            verdicts.append(CallVerdict(*place, verdict, reason, entry.tokens - before, freed))
    return tuple(sorted(verdicts, key=lambda each: (each.message, each.call)))


def record_of(entry: Entry, action: Action, text: str, reason: Reason, session: Session) -> CutRecord:
    freed = entry.tokens + (entry.input_tokens if action is Action.REMOVE else -tokens_in(text))
    earlier = session.cuts.get(entry.key)
    distance = earlier.distance if earlier else len(session.history.messages) - entry.message
    tool, paths = well_formed(entry.call.tool), tuple(map(well_formed, entry.paths))
    return CutRecord(entry.key, action, text, tool, freed, str(reason), title_of(entry.call), paths, distance)


def record_for(proposal: Proposal, session: Session, tuning: Tuning) -> CutRecord | None:
    """None if the text that would stand in is no shorter than what is sent now."""
    entry, reason = proposal.entry, proposal.reason
    if proposal.verdict is Verdict.REMOVE:
        return record_of(entry, Action.REMOVE, "", reason, session)
    if proposal.bare:
        text = only_the_marker(entry, session.recall_id(entry))
    elif tuning.settings.mode == "eager":
        text = plain_head(entry, session.recall_id(entry), tuning)
    else:
        text = excerpt(entry, session.signals, proposal.budget, session.recall_id(entry), tuning)
    earlier = session.cuts.get(entry.key)
    longer = len(text) >= len(earlier.text if earlier else entry.call.result)
    freed = entry.tokens - tokens_in(text)
    least = (
        0
        if proposal.bare or entry.call.attachments or tuning.settings.mode == "eager"
        else tuning.least_gain_tokens // 2
    )
    if freed <= session.freed(entry) + least or (longer and (earlier or not entry.call.attachments)):
        return None
    return record_of(entry, Action.TRUNCATE, text, reason, session)
