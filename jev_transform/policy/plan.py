"""Decides what to do about one request. `plan` changes nothing, and gives equal answers to equal questions."""

from msgspec.structs import replace

from jev_transform.policy import reasons, thinking
from jev_transform.policy.answers import Answer, Ask, Cut, Wait
from jev_transform.policy.batch import Batch
from jev_transform.policy.deep import cut_deeply
from jev_transform.policy.eager import cut_eagerly
from jev_transform.policy.opinions import may_ask
from jev_transform.policy.oversize import cut_attachments
from jev_transform.policy.reasons import Reason
from jev_transform.policy.restoring import restored_results
from jev_transform.policy.shaping import refilled_results, shaped_results
from jev_transform.policy.stale import cut_stale_results
from jev_transform.policy.target import Cutting, reason_not_to_look, targets_for
from jev_transform.policy.view import View
from jev_transform.request import Trigger

STEPS_PER_PAUSE = 60
"""After a cut was found not to be due, we look again one message later for each so many steps.

Folded steps take little time, so they count only up to a point.
"""

_CUTTERS = {
    Cutting.ATTACHMENTS: cut_attachments,
    Cutting.DEEP: cut_deeply,
    Cutting.STALE: cut_stale_results,
    Cutting.EAGER: cut_eagerly,
}


def plan(view: View) -> Answer:
    """Decides whether to wait, to ask the judge or to cut. After a question, a shaping or a restore, plan again."""
    session = view.session
    if view.request.trigger is Trigger.SUMMARY:
        return Wait(reasons.HostIsSummarising(), session.pacing)
    if answer := refilled_results(view) or shaped_results(view) or restored_results(view):
        return answer
    if reason := reason_not_to_look(view) or thinking.reason_to_wait(view):
        return Wait(reason, session.pacing)
    declined = []
    for target in targets_for(view):
        batch = _CUTTERS[target.cutting](view, target)
        if batch.is_due:
            return _carried_out(view, batch)
        declined.append(batch)
    return _wait(view, next((each for each in declined if each.looked_at), declined[0]))


def _carried_out(view: View, batch: Batch) -> Ask | Cut:
    """Asks the judge before cutting any result that it has not scored yet."""
    session = view.session
    if batch.unscored and may_ask(view):
        return Ask(tuple(entry.key for entry in batch.unscored), session.pacing, batch.verdicts(session))
    places = (session.history.places.get(cut.key) for cut in batch.others if not cut.fold)
    first = min([*(entry.message for entry in batch.made), *filter(None, places)])
    cuts = {cut.key: cut for cut in [*thinking.invalidated(view, first), *batch.cuts]}
    pacing = replace(session.pacing, cut_at=len(session.history.messages), next_weighing=0)
    return Cut(tuple(cuts.values()), batch.reason, pacing, batch.verdicts(session))


def _wait(view: View, batch: Batch) -> Wait:
    session, length = view.session, len(view.session.history.messages)
    is_silent = session.pacing.silences and reasons.JudgeWasSilent() in batch.looked_at.values()
    reason: Reason = reasons.WaitingForJudge() if is_silent else batch.reason
    pause = 1 + (length - max(0, len(session.applied.dropped) - 2 * STEPS_PER_PAUSE)) // STEPS_PER_PAUSE
    if is_silent or (view.tuning.settings.mode == "eager" and view.judging.has_a_say):
        pause = 0
    elif batch.made and not view.room.short:  # Its texts were written in vain, which takes longest.
        pause += view.tuning.messages_between_cuts // 2
    pacing = replace(session.pacing, next_weighing=length + pause, last_reason=reason)
    return Wait(reason, pacing, batch.verdicts(session))
