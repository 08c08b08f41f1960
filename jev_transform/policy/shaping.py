"""Which new results are changed before they are first sent.

Only the last reply's results have never been sent, so only they can change without disturbing the cache.
"""

from msgspec.structs import replace

from jev_transform.policy import guards, reasons
from jev_transform.policy.answers import Ask, Cut
from jev_transform.policy.batch import record_of
from jev_transform.policy.view import View
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session
from jev_transform.text.excerpts import only_the_marker
from jev_transform.text.notable import is_log
from jev_transform.text.shaping import collapsed, progress_runs, similar_runs
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Status, well_formed
from jev_transform.tuning import Tuning


def refilled_results(view: View) -> Cut | None:
    """Sends a text that we have cut in place of a new result that only says that the file is unchanged since then."""
    session, last, cuts = view.session, view.session.history.last_reply, []
    for entry in session.history.by_message[last] if last and Action.SHAPE in session.abilities.actions else ():
        original = session.signals.traces[entry].points_at
        if original and original.key in session.cuts and entry.key not in session.records:
            # An edit cannot add an attachment, so for an image the model is told how to get it back.
            marker = only_the_marker(original, session.recall_id(original))
            text = f"{entry.call.result}\n{marker}" if original.call.attachments else original.call.result
            refill = record_of(entry, Action.SHAPE, well_formed(text), reasons.Refilled(), session)
            cuts += [refill] if refill.is_refill else []
    return Cut(tuple(cuts), reasons.Refilled(), session.pacing) if cuts else None


def shaped_results(view: View) -> Ask | Cut | None:
    """Shortens repetitive output."""
    session, tuning, judging = view.session, view.tuning, view.judging
    last, cuts, pacing = session.history.last_reply, [], session.pacing
    if last is None or view.request.hold or not tuning.settings.shape or Action.SHAPE not in session.abilities.actions:
        return None
    entries = [entry for entry in session.history.by_message[last] if _may_be_shaped(entry, session, tuning)]
    if tuning.settings.shape != "jev":
        runs = {entry: progress_runs(entry.call.result) for entry in entries}
    elif pacing.runs_asked_at == last:
        runs = {entry: [run for key, run in judging.routine_runs if key == entry.key] for entry in entries}
    else:
        runs = {entry: similar_runs(entry.call.result) for entry in entries}
        worthwhile = [entry for entry in entries if collapsed(entry.call, runs[entry], None)]
        questions = tuple((entry.key, run) for entry in worthwhile for run in runs[entry])
        return Ask((), replace(pacing, runs_asked_at=last), runs=questions) if questions and judging.has_a_say else None
    for entry in entries:
        if text := collapsed(entry.call, runs[entry], session.recall_id(entry)):
            cuts.append(record_of(entry, Action.SHAPE, text, reasons.Repetitive(), session))
    return Cut(tuple(cuts), reasons.Repetitive(), pacing) if cuts else None


def _may_be_shaped(entry: Entry, session: Session, tuning: Tuning) -> bool:
    call = entry.call
    stays = entry.untouchable or entry.recalls or entry.key in session.cuts or entry.digest in session.restored
    return (
        tuning.settings.may_shape(call.tool, by_default=is_log(call))
        and call.status is Status.OK
        and not (stays or call.attachments or guards.in_every_mode(entry, session.signals, tuning))
    )
