"""Eager mode: cut at every request, as the judge says. It has few guards, no outlines and no timing."""

from jev_transform.policy import guards, reasons
from jev_transform.policy.batch import Batch, record_of, truncation
from jev_transform.policy.opinions import reason_of, verdict_of
from jev_transform.policy.reasons import Reason
from jev_transform.policy.stale import candidates, propose
from jev_transform.policy.target import Target
from jev_transform.policy.view import View
from jev_transform.sessions.cuts import Action, Verdict
from jev_transform.sessions.session import Session
from jev_transform.sessions.validity import broken_rule
from jev_transform.text.excerpts import plain_head
from jev_transform.transcript.history import Entry


def cut_eagerly(view: View, target: Target) -> Batch:
    """Asks the judge about every candidate, and carries out its verdicts. With no judge, the local estimate decides."""
    session = view.session
    entries, kept = candidates(view, guards.in_every_mode, however_small=view.judging.has_a_say)
    if not entries:
        return Batch(reasons.NoCandidates(), looked_at=kept)
    if view.judging.has_a_say and not view.judging.was_asked:
        return Batch(reasons.EagerMode(), True, unscored=entries)
    verdicts = {entry: _verdict_on(view, entry) for entry in entries}
    removed = {entry for entry, (verdict, _) in verdicts.items() if verdict is Verdict.REMOVE}
    if any(each.follows_system for each in session.history.messages) and any(cut.fold for cut in session.cuts.values()):
        removed = set()  # A step may be all that a fold has left beside a system message.
    made = {}
    for entry, (verdict, reason) in verdicts.items():
        if entry in removed and _may_remove(session, entry.message, removed):
            made[entry] = record_of(entry, Action.REMOVE, "", reason, session)
        elif verdict is not Verdict.KEEP:
            head = plain_head(entry, session.recall_id(entry), view.tuning)
            made |= {entry: cut} if (cut := truncation(entry, head, reason, session)) else {}
    looked_at = kept | {entry: reason for entry, (_, reason) in verdicts.items()}
    return Batch(reasons.EagerMode() if made else reasons.AllStillNeeded(len(entries)), bool(made), looked_at, made)


def _verdict_on(view: View, entry: Entry) -> tuple[Verdict, Reason]:
    if not view.judging.has_a_say:
        proposal = propose(view, entry, view.tuning.between_turns_pressure)
        return Verdict.TRUNCATE if proposal.freed else Verdict.KEEP, proposal.reason
    if opinion := view.session.opinions.get(entry.key):
        return verdict_of(opinion, view.tuning), reason_of(opinion)
    return Verdict.KEEP, reasons.JudgeWasSilent()


def _may_remove(session: Session, at: int, removed: set[Entry]) -> bool:
    history = session.history
    gone = [entry.place for entry in history.by_message[at] if entry in removed or session.is_removed(entry)]
    drops_reasoning = history.reasoning_keys.get(at) in session.cuts
    return session.abilities.removes and not broken_rule(history.messages, at, gone, drops_reasoning=drops_reasoning)
