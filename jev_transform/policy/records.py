"""Turns the chosen proposals into the records that the ledger stores, each with its exact text."""

from collections.abc import Mapping

from msgspec.structs import replace

from jev_transform.policy import reasons, thinking
from jev_transform.policy.answers import CallVerdict, Cut, Wait
from jev_transform.policy.candidates import Candidates
from jev_transform.policy.proposals import Proposal, Selection, StandIn
from jev_transform.policy.reasons import Reason
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, CutRecord, Verdict
from jev_transform.sessions.session import Session
from jev_transform.sessions.validity import broken_rule
from jev_transform.text.excerpts import excerpt, only_the_marker, plain_head
from jev_transform.timing.room import Room
from jev_transform.transcript.history import Entry, title_of
from jev_transform.transcript.markers import spelt_out
from jev_transform.transcript.messages import tokens_in, well_formed
from jev_transform.tuning import Tuning


def write_cuts(
    session: Session,
    request: Request,
    candidates: Candidates,
    selection: Selection,
    room: Room,
    tuning: Tuning,
) -> Cut | Wait:
    """Writes the stand-ins, and calls the cut off if they free too much less than the estimates promised."""
    chosen, pacing = _within_the_rules(selection, session), selection.pacing or session.pacing
    made = {proposal.entry: cut for proposal in chosen if (cut := record_for(proposal, session, tuning))}
    made.update(selection.folds)
    gains = {entry: session.counted(cut.freed - session.freed(entry)) for entry, cut in made.items()}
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
    reasoning = {cut.key: cut for cut in thinking.invalidated(session, request, room, first)}
    reasoning |= {
        cut.key: cut for cut in (thinking.record_at(session, at, reasons.OldReasoning()) for at in selection.reasoning)
    }
    keys = {entry.key for entry in made}
    pacing = replace(
        pacing,
        carried={key: count for key, count in pacing.carried.items() if key not in keys},
        cut_at=length,
        room_cut_at=length if room.short else None,
    )
    verdicts = verdicts_on(session, candidates, selection, made)
    # A fold that takes in the carrier of an earlier one takes that one's calls too.
    moved = {cut.key: cut.fold for cut in selection.folds.values() if cut.key != cut.fold}
    taken_in = [
        replace(cut, fold=moved[cut.fold])
        for cut in session.records.values()
        if cut.fold in moved and cut.key != cut.fold
    ]
    return Cut((*made.values(), *taken_in, *reasoning.values()), selection.reason, pacing, verdicts)


def _within_the_rules(selection: Selection, session: Session) -> list[Proposal]:
    """Returns the chosen proposals, with a truncation in place of each removal that a provider would refuse."""
    history, chosen = session.history, selection.chosen or []
    removals = {each.entry for each in chosen if each.verdict is Verdict.REMOVE}
    refused = set()
    for at in {entry.message for entry in removals}:
        gone = [entry.place for entry in history.by_message[at] if entry in removals or session.is_removed(entry)]
        drops_reasoning = at in selection.reasoning or history.reasoning_keys.get(at) in session.cuts
        refused |= {at} if broken_rule(history.messages, at, gone, drops_reasoning=drops_reasoning) else set()
    return [each._replace(verdict=Verdict.TRUNCATE) if each.entry.message in refused else each for each in chosen]


def verdicts_on(
    session: Session, candidates: Candidates, selection: Selection, made: Mapping[Entry, CutRecord] | None = None
) -> tuple[CallVerdict, ...]:
    """Returns a verdict on each call that was looked at, except those that were cut before and are not cut further."""
    why, chosen = dict(candidates.kept), {proposal.entry for proposal in selection.chosen or ()}
    for entry, verdict, reason, *_ in selection.weighed:
        if verdict is Verdict.KEEP or (made and entry in made):
            why[entry] = reason
        else:
            why[entry] = reasons.LittleToGain() if entry in chosen else reasons.NotDue()
    why |= dict.fromkeys(selection.folds if made else (), reasons.Folded())
    verdicts = []
    for entry, reason in why.items():
        before, cut = session.freed(entry), made.get(entry) if made else None
        if cut or not before:
            verdict = Verdict.KEEP if not cut else Verdict.TRUNCATE if cut.text else Verdict.REMOVE
            freed = max(0, cut.freed - before) if cut else 0
            place = (entry.message, entry.place, entry.call.tool)
            verdicts.append(
                CallVerdict(*place, verdict, reason, session.counted(entry.tokens - before), session.counted(freed))
            )
    return tuple(sorted(verdicts, key=lambda each: (each.message, each.call)))


def record_of(entry: Entry, action: Action, text: str, reason: Reason, session: Session) -> CutRecord:
    freed = entry.tokens + (entry.input_tokens if action is Action.REMOVE else -tokens_in(text))
    earlier = session.cuts.get(entry.key)
    distance = earlier.distance if earlier else len(session.history.messages) - entry.message
    tool, paths = well_formed(entry.call.tool), tuple(map(well_formed, entry.paths))
    return CutRecord(entry.key, action, text, tool, freed, str(reason), title_of(entry.call), paths, distance)


def record_for(proposal: Proposal, session: Session, tuning: Tuning) -> CutRecord | None:
    """Returns the record of a cut, or None if its stand-in is no shorter than what is sent now."""
    entry, reason = proposal.entry, proposal.reason
    if entry.key in session.cuts and session.cuts[entry.key].fold:
        return None
    if proposal.verdict is Verdict.REMOVE:
        return record_of(entry, Action.REMOVE, "", reason, session)
    if proposal.stand_in is StandIn.MARKER:
        text = only_the_marker(entry, session.recall_id(entry))
    elif proposal.stand_in is StandIn.HEAD:
        text = plain_head(entry, session.recall_id(entry), tuning)
    else:
        text = excerpt(entry, session.signals, proposal.budget, session.recall_id(entry), tuning)
    text = spelt_out(text) if session.spells_out_markers else text
    earlier = session.cuts.get(entry.key)
    longer = len(text) >= len(earlier.text if earlier else entry.call.result)
    freed = entry.tokens - tokens_in(text)
    least = tuning.least_gain_tokens // 2 if proposal.stand_in is StandIn.OUTLINE and not entry.call.attachments else 0
    if freed <= session.freed(entry) + least or (longer and (earlier or not entry.call.attachments)):
        return None
    return record_of(entry, Action.TRUNCATE, text, reason, session)
