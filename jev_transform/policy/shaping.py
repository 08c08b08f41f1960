"""Which new results are shortened before they are first sent.

Only the last reply's results have never been sent, so only they can change without disturbing the cache.
"""

from msgspec.structs import replace

from jev_transform.policy import guards, reasons
from jev_transform.policy.answers import Ask, Cut
from jev_transform.policy.records import record_of
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.session import Session
from jev_transform.text.notable import is_log
from jev_transform.text.shaping import collapsed, progress_runs, similar_runs
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Status
from jev_transform.tuning import Tuning


def shaped_results(session: Session, request: Request, tuning: Tuning) -> Ask | Cut | None:
    last, cuts, pacing = session.history.last_reply, [], session.pacing
    if last is None or not tuning.settings.shape or Action.SHAPE not in session.abilities.actions:
        return None
    entries = [entry for entry in session.history.by_message[last] if _may_be_shaped(entry, session, tuning)]
    if tuning.settings.shape != "jev":
        runs = {entry: progress_runs(entry.call.result) for entry in entries}
    elif pacing.runs_asked_at == last:
        runs = {entry: [run for key, run in request.routine_runs if key == entry.key] for entry in entries}
    else:
        runs = {entry: similar_runs(entry.call.result) for entry in entries}
        worthwhile = [entry for entry in entries if collapsed(entry.call, runs[entry], None)]
        questions = tuple((entry.key, run) for entry in worthwhile for run in runs[entry])
        return Ask((), replace(pacing, runs_asked_at=last), runs=questions) if questions and request.has_judge else None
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
