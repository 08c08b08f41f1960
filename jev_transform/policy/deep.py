"""The deep cut. It decides what stays, and all the rest goes.

Prompts, final answers and what a guard protects stay, and so do the newest steps and a working set. The other steps
are folded. Where they cannot be, their results are truncated. Sizes come from the real texts.
"""

from collections.abc import Iterator
from itertools import takewhile
from math import inf
from typing import NamedTuple

from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import could_be_edited
from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.batch import LEAST_GAIN_TOKENS, Batch, calls_in, truncation
from jev_transform.policy.folding import SHORT_OWN_CHARS, folds_of
from jev_transform.policy.opinions import judges_reason_to_keep, odds_of, unscored
from jev_transform.policy.oversize import clipped_newest
from jev_transform.policy.price import price_of
from jev_transform.policy.reasons import Reason
from jev_transform.policy.stale import Proposal, is_being_edited, outline_chars, outlined
from jev_transform.policy.target import Target
from jev_transform.policy.view import View
from jev_transform.policy.working_set import working_set
from jev_transform.provider.model import LOCAL
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.text.excerpts import only_the_marker, report_excerpt
from jev_transform.timing.room import NEARLY
from jev_transform.transcript.history import Entry, Report, digest_in
from jev_transform.transcript.markers import ID_LENGTH
from jev_transform.transcript.messages import CHARS_PER_TOKEN, Kind, Status, is_by_user, tokens_in

UNFOLDED_AIM = 0.8
"""Where a fold would lose too much, a cut with none is enough if it gets down to this share of the ceiling."""


class Depth(NamedTuple):
    """How much a deep cut keeps."""

    share: float
    """Of the usual sizes of what stays."""
    pinned: int
    folds: bool
    enough: float
    """If it leaves no more than this, no deeper one is tried."""
    worthwhile: float
    guards_yield: bool = False


def cut_deeply(view: View, target: Target) -> Batch:
    """Keeps less and less until the target's aim is reached, and declines if the cut would not be worthwhile."""
    session, room = view.session, view.room
    if not target.reason and (reason := _reason_not_to_try(view, target)):
        return Batch(reason)
    for depth in _depths(view, target):
        batch = _batch_at(view, depth)
        gains = session.gains(batch.cuts)
        if (left := room.used - sum(gains.values())) <= depth.enough:
            break
    if target.must_fit and left > room.limit and (clipped := clipped_newest(view, left)):
        looked_at = {**batch.looked_at, **dict.fromkeys(clipped, reasons.TooLargeAlone())}
        batch = batch._replace(made={**batch.made, **clipped}, looked_at=looked_at)
        left = room.used - sum(session.gains(batch.cuts).values())
    is_due = left < room.used and (left <= depth.worthwhile or (target.must_fit and _helps_to_fit(view, left)))
    if target.must_fit and left > room.limit:
        return batch._replace(is_due=is_due, reason=reasons.StillTooLarge(left if is_due else room.used, room.limit))
    if not is_due:
        return batch._replace(reason=reasons.FreesTooLittle(max(0, room.used - left), room.used))
    if target.reason:
        return batch._replace(is_due=True, reason=target.reason)
    price = price_of(view, gains, in_part=False)
    return batch._replace(is_due=price.is_due, reason=price.reason)


def _helps_to_fit(view: View, left: int) -> bool:
    """Even a small cut is made if the request then fits. If it does not, the provider may still take it."""
    room, is_asked_for = view.room, view.request.trigger is not Trigger.REQUEST
    fits = any(left <= size and room.used > NEARLY * size for size in (room.limit, view.model.window))
    return fits or is_asked_for or room.used - left >= view.tuning.min_freed_share * room.limit / 2


def _depths(view: View, target: Target) -> Iterator[Depth]:
    """Returns the depths to try, the gentlest first."""
    session, room, tuning = view.session, view.room, view.tuning
    share = min(1, (room.ceiling or inf) / tuning.full_size_from)
    folds = tuning.settings.fold and Action.DROP_MESSAGE in session.abilities.actions
    usual = Depth(share, tuning.fewest_pinned, folds, target.aim, target.worthwhile)
    if target.aim < inf and _loses_much_by_folds(view):
        size = min(room.used - tuning.min_freed_share * session.tokens, UNFOLDED_AIM * (room.ceiling or inf))
        yield from (usual._replace(share=share / part, folds=False, enough=size, worthwhile=size) for part in (1, 4))
    yield from (usual._replace(share=share / part) for part in (1, 2, 4))
    if target.must_fit:
        yield (bare := usual._replace(share=0, enough=room.limit))
        if room.was_refused or view.model.family is LOCAL:  # The limit is certain.
            yield (bare := bare._replace(pinned=tuning.settings.preserve_recent or 1))
        if room.was_refused:
            yield bare._replace(guards_yield=True)


def _loses_much_by_folds(view: View) -> bool:
    """A small model seldom calls recall. Unlike a file, data is seldom read again, so its ids must stay in sight."""
    entries = view.session.history.entries
    is_mostly_data = 2 * sum(is_data(each.call) for each in entries) > len(entries)
    return not view.session.abilities.recall or view.model.family is LOCAL or is_mostly_data


def _batch_at(view: View, depth: Depth) -> Batch:
    session, tuning = view.session, view.tuning
    old = _old_messages(view, depth)
    entries = calls_in(session, old)
    stays = {entry: reason for entry in entries if (reason := _reason_to_stay(view, entry, old, depth))}
    free = [entry for entry in entries if entry not in stays]
    reports = [each for at in old for each in session.history.reports.get(at, ()) if each.key not in session.cuts]
    working = working_set(view, free, reports, depth.share * tuning.working_set_tokens)
    stays |= {entry: reasons.InWorkingSet() for entry in free if entry.key in working}
    going = [entry for entry in free if entry not in stays]
    folded, moved = folds_of(view, going if depth.folds else [], depth.share * tuning.record_tokens)
    made = {each: cut for each in going if each not in folded and (cut := _truncated(view, each, depth))} | folded
    gone = {entry.message for entry, cut in folded.items() if cut.action is Action.DROP_MESSAGE}
    spare = (at for at in thinking.may_go(view) if at in old and at not in gone and thinking.tokens_at(session, at))
    others = [*moved, *(thinking.record_at(session, at, reasons.OldReasoning()) for at in spare)]
    others += filter(None, (_cut_report(view, each) for each in reports if each.key not in working))
    newest = calls_in(session, range(old.stop, session.history.unpinned(tuning.settings.pinned).stop))
    looked_at = dict.fromkeys(going, reasons.LittleToGain()) | stays | dict.fromkeys(newest, reasons.Pinned())
    looked_at |= {entry: reasons.Folded() if entry in folded else reasons.Old() for entry in made}
    to_ask = unscored(view, (entry for entry in free if _is_judged(view, entry)))
    return Batch(reasons.NotDue(), False, looked_at, made, others, [] if made.keys().isdisjoint(to_ask) else to_ask)


def _old_messages(view: View, depth: Depth) -> range:
    """Returns the messages before the newest ones, which stay whole."""
    session, unpinned = view.session, view.session.history.unpinned(depth.pinned)
    allowed = depth.share * view.tuning.newest_tokens
    fitting = takewhile(lambda at: session.tokens_from(at) <= allowed and at > session.applied.newest, unpinned[::-1])
    return range(unpinned.start, min(fitting, default=unpinned.stop))


def _reason_to_stay(view: View, entry: Entry, old: range, depth: Depth) -> Reason | None:
    session, cut = view.session, view.session.cuts.get(entry.key)
    if entry.call.status is Status.RUNNING:
        return reasons.StillRunning()
    if entry.carries_record or (cut and cut.fold):
        return None
    guard = guards.whatever_the_size if depth.guards_yield else guards.protection
    if reason := guards.in_any_case(entry, session, old) or guard(entry, session.signals, view.tuning):
        return reason
    if is_being_edited(view, entry) and depth.share and not cut and could_be_edited(entry, session.signals):
        return reasons.BeingEdited()
    return judges_reason_to_keep(view, entry) if _is_judged(view, entry) and not depth.guards_yield else None


def _is_judged(view: View, entry: Entry) -> bool:
    """The judge has a say in the results that are still whole. What an edit answers is not worth a question."""
    return not (entry.untouchable or entry.key in view.session.cuts or entry.call.kind is Kind.EDIT)


def _truncated(view: View, entry: Entry, depth: Depth) -> CutRecord | None:
    """Cuts a result that is not folded: to an outline where nothing is, and otherwise to its marker.

    With no record to name them in, jobs and to-dos stay in their calls.
    """
    session, cut = view.session, view.session.cuts.get(entry.key)
    if entry.untouchable or (cut and cut.fold) or session.signals.work.is_told_by(entry):
        return None
    if depth.share and not (depth.folds or (cut and cut.is_refill)):
        chars = outline_chars(view, entry, odds_of(view, entry), view.tuning.between_turns_pressure / depth.share)
        return outlined(view, entry, Proposal(reasons.Old(), 0, chars))
    least = SHORT_OWN_CHARS // CHARS_PER_TOKEN if depth.share else 0
    return truncation(entry, only_the_marker(entry, session.recall_id(entry)), reasons.Old(), session, least)


def _cut_report(view: View, report: Report) -> CutRecord | None:
    session, name = view.session, digest_in(report.key)
    if Action.CUT_REPORT not in session.abilities.actions or name in session.restored:
        return None
    text = report_excerpt(report.text, name[:ID_LENGTH] if session.abilities.recall else None)
    freed, distance = tokens_in(report.text) - tokens_in(text), len(session.history.messages) - report.message
    cut = CutRecord(report.key, Action.CUT_REPORT, text, "", freed, reasons.Old().code, "report", distance=distance)
    return cut if freed > LEAST_GAIN_TOKENS else None


def _reason_not_to_try(view: View, target: Target) -> Reason | None:
    """Spares the work of a cut for money if not even a cut of every old step would be worth it."""
    session, history, used = view.session, view.session.history, view.room.used
    old = history.unpinned(view.tuning.fewest_pinned)
    steps = (at for at in old if at not in session.applied.dropped and not is_by_user(history.messages[at]))
    most = {at: session.counted(history.sizes[at] - session.applied.saved.get(at, 0)) for at in steps}
    if used - sum(most.values()) > target.worthwhile:
        return reasons.FreesTooLittle(sum(most.values()), used)
    return None if (price := price_of(view, most, in_part=False)).is_due else price.reason
