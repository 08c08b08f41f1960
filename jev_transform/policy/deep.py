"""The deep cut. It decides what stays, and all the rest goes.

Prompts, final answers and what a guard protects stay, and so do the newest steps and a working set. The other steps
are folded. Where they cannot be, their results are truncated. Sizes come from the real texts.
"""

from collections.abc import Iterator
from itertools import takewhile
from math import inf
from typing import NamedTuple

from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import chance, could_be_edited
from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.batch import LEAST_GAIN_TOKENS, Batch, calls_in, record_of, truncation
from jev_transform.policy.folding import SHORT_OWN_CHARS, folds_of
from jev_transform.policy.opinions import judges_reason_to_keep, odds_of, unscored
from jev_transform.policy.price import price_of
from jev_transform.policy.reasons import Reason
from jev_transform.policy.stale import Proposal, outline_chars, outlined
from jev_transform.policy.target import Target
from jev_transform.policy.view import View
from jev_transform.provider.model import LOCAL
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.text.excerpts import only_the_marker, report_excerpt, start_of
from jev_transform.timing.room import NEARLY
from jev_transform.transcript.history import Entry, Report, digest_in
from jev_transform.transcript.markers import ID_LENGTH
from jev_transform.transcript.messages import CHARS_PER_TOKEN, Kind, Status, tokens_in

FEWEST_PINNED = 2
LARGEST_GROWTH = 3
"""What was fetched back can make the working set this many times as large."""
LEAST_NEED = 0.02
"""What is needed less than this, for each thousand tokens, is not worth a place in the working set."""
SPLIT_TOKENS = 200
"""A step that stays splits a run in two, which takes about this much for a second record."""
UNFOLDED_AIM = 0.8
"""Where a fold would lose too much, a cut with none is enough if it gets down to this share of the ceiling."""
LOAD_AIM = 0.75


class Depth(NamedTuple):
    share: float
    """Of the usual sizes of what stays."""
    pinned: int
    folds: bool
    guards_yield: bool = False


def cut_deeply(view: View, target: Target) -> Batch:
    """Keeps less and less until the target's aim is reached, and declines if the cut would not be worthwhile."""
    session, room = view.session, view.room
    if not target.reason and not (best := price_of(view, _sizes_sent(view), in_part=False)).is_due:
        return Batch(best.reason)  # Not even a cut of everything would pay, so we spare the work.
    for depth, enough in _depths(view, target):
        batch = _batch_at(view, depth)
        gains = session.gains(batch.cuts)
        if is_enough := (left := room.used - sum(gains.values())) <= enough:
            break
    if target.must_fit and left > room.limit and (clipped := _clipped_newest(view, left)):
        batch = batch._replace(made={**batch.made, **clipped}, looked_at={**batch.looked_at, **_too_large(clipped)})
        left = room.used - sum(session.gains(batch.cuts).values())
    is_worthwhile = left <= target.worthwhile or (is_enough and enough < inf and depth.share > 0)
    is_due = left < room.used and (is_worthwhile or (target.must_fit and _helps_to_fit(view, left)))
    if target.must_fit and left > room.limit:
        return batch._replace(is_due=is_due, reason=reasons.StillTooLarge(left if is_due else room.used, room.limit))
    if not is_due:
        return batch._replace(reason=reasons.FreesTooLittle(max(0, room.used - left), room.used))
    is_due, reason, _ = (True, target.reason, 0) if target.reason else price_of(view, gains, in_part=False)
    return batch._replace(is_due=is_due, reason=reason)


def _helps_to_fit(view: View, left: int) -> bool:
    """Even a small cut is made if the request then fits. If it does not, the provider may still take it."""
    room, is_asked_for = view.room, view.request.trigger is not Trigger.REQUEST
    fits = any(left <= size and room.used > NEARLY * size for size in (room.limit, view.model.window))
    return fits or is_asked_for or room.used - left >= view.tuning.min_freed_share * room.limit / 2


def _depths(view: View, target: Target) -> Iterator[tuple[Depth, float]]:
    """Returns each depth to try, with the size at which it is deep enough."""
    room, tuning, settings = view.room, view.tuning, view.tuning.settings
    share = min(1, (room.ceiling or inf) / tuning.full_size_from)
    pinned = FEWEST_PINNED if settings.preserve_recent is None else settings.pinned
    # A file can be read again. A small model seldom calls recall, and ids in data are of use only while in sight.
    entries = view.session.history.entries
    is_mostly_data = 2 * sum(is_data(each.call) for each in entries) > len(entries)
    if target.aim < inf and (not view.session.abilities.recall or view.model.family is LOCAL or is_mostly_data):
        enough = min(room.used - tuning.min_freed_share * view.session.tokens, UNFOLDED_AIM * (room.ceiling or inf))
        yield from ((Depth(share / divisor, pinned, folds=False), enough) for divisor in (1, 4))
    folds = settings.fold and Action.DROP_MESSAGE in view.session.abilities.actions
    yield from ((Depth(share / divisor, pinned, folds), target.aim) for divisor in (1, 2, 4))
    if target.must_fit:
        yield Depth(0, pinned, folds), room.limit
        if room.was_refused or view.model.family is LOCAL:  # The limit is certain.
            pinned = pinned if settings.preserve_recent else 1
            yield Depth(0, pinned, folds), room.limit
        if room.was_refused:
            yield Depth(0, pinned, folds, guards_yield=True), room.limit


def _batch_at(view: View, depth: Depth) -> Batch:
    session, tuning = view.session, view.tuning
    old = _old_messages(view, depth)
    entries = calls_in(session, old)
    stays = {entry: reason for entry in entries if (reason := _reason_to_stay(view, entry, old, depth))}
    free = [entry for entry in entries if entry not in stays]
    reports = [each for at in old for each in session.history.reports.get(at, ()) if each.key not in session.cuts]
    working = _working_set(view, free, reports, depth.share * tuning.working_set_tokens)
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
    judged = [entry for entry in free if _is_judged(view, entry)]
    to_ask = unscored(view, judged) if not made.keys().isdisjoint(unscored(view, judged)) else []
    return Batch(reasons.NotDue(), False, looked_at, made, others, to_ask)


def _old_messages(view: View, depth: Depth) -> range:
    """Returns the messages before the newest ones, which stay whole."""
    session, unpinned = view.session, view.session.history.unpinned(depth.pinned)
    allowed = depth.share * view.tuning.newest_tokens
    fitting = takewhile(lambda at: session.tokens_from(at) <= allowed and at > session.applied.newest, unpinned[::-1])
    return range(unpinned.start, min(fitting, default=unpinned.stop))


def _reason_to_stay(view: View, entry: Entry, old: range, depth: Depth) -> Reason | None:
    session, trace = view.session, view.session.signals.traces[entry]
    cut = session.cuts.get(entry.key)
    if entry.call.status is Status.RUNNING:
        return reasons.StillRunning()
    if entry.carries_record or (cut and cut.fold):
        return None
    guard = guards.whatever_the_size if depth.guards_yield else guards.protection
    if reason := guards.in_any_case(entry, session, old) or guard(entry, session.signals, view.tuning):
        return reason
    is_editing = len(session.history.messages) - trace.edited <= view.tuning.editing_messages
    if is_editing and depth.share and not cut and could_be_edited(entry, session.signals):
        return reasons.BeingEdited()
    return judges_reason_to_keep(view, entry) if _is_judged(view, entry) and not depth.guards_yield else None


def _is_judged(view: View, entry: Entry) -> bool:
    """The judge has a say in the results that are still whole. What an edit answers is not worth a question."""
    return not (entry.untouchable or entry.key in view.session.cuts or entry.call.kind is Kind.EDIT)


def _working_set(view: View, entries: list[Entry], reports: list[Report], tokens: float) -> set[str]:
    """Returns the keys of what is needed most for its size, as far as it fits. What was fetched back comes first."""
    session, held = view.session, guards.fetched_and_in_use(view)
    sizes = {each.key: tokens_in(each.text) for each in reports}
    needs = {each.key: _fading(view, each.message) for each in reports}
    for entry in entries:
        cut = session.cuts.get(entry.key)
        if not (entry.untouchable or (cut and not cut.is_refill)):
            sizes[entry.key] = entry.tokens + entry.input_tokens - session.freed(entry) + SPLIT_TOKENS
            needs[entry.key] = 10**6 * entry.message if entry in held else _need(view, entry)
    tokens /= session.meter.rate
    tokens = min(LARGEST_GROWTH * tokens, tokens + sum(sizes.get(entry.key, 0) for entry in held))
    kept = set()
    for key in sorted(needs, key=lambda key: -needs[key] / sizes[key]):
        if sizes[key] <= tokens and 1000 * needs[key] >= LEAST_NEED * sizes[key]:
            kept.add(key)
            tokens -= sizes[key]
    return kept


def _need(view: View, entry: Entry) -> float:
    """Returns roughly how often the model would have to fetch this call back."""
    signals, trace = view.session.signals, view.session.signals.traces[entry]
    if entry.call.kind is Kind.TODO or entry.tokens + entry.input_tokens < SPLIT_TOKENS / 2:  # Its line says as much.
        return 0
    if entry.call.kind is Kind.SUBAGENT:
        return 0 if signals.work.is_told_by(entry) else _fading(view, entry.message)
    # Work returns to the files that it has edited.
    returning = (entry.tokens + entry.input_tokens) / 1000 * _fading(view, trace.edited)
    if entry.call.kind is Kind.EDIT:
        is_read_since = any(copy.message > entry.message and copy.call.is_whole_file for copy in trace.copies)
        return 0 if is_read_since or entry.call.status is Status.FAILED else returning * _fading(view, entry.message, 5)
    odds = odds_of(view, entry)
    return chance(odds.use) / 2 + (2 * chance(odds.edit) + returning if could_be_edited(entry, signals) else 0)


def _fading(view: View, message: int, half_lives: int = 1) -> float:
    return float(0.5 ** ((len(view.session.history.messages) - message) / (half_lives * view.tuning.half_life)))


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


def _sizes_sent(view: View) -> dict[int, int]:
    session, history = view.session, view.session.history
    steps = (at for at in history.unpinned(FEWEST_PINNED) if at not in session.applied.dropped)
    return {at: session.counted(history.sizes[at] - session.applied.saved.get(at, 0)) for at in steps}


def _clipped_newest(view: View, left: int) -> dict[Entry, CutRecord]:
    """Sends only the start of new results that no window would hold. They have never been sent, as with shaping."""
    session, room, last = view.session, view.room, view.session.history.last_reply
    new = [each for each in calls_in(session, [last] if last else []) if not each.untouchable and each.tokens]
    new = [each for each in new if not guards.whatever_the_size(each, session.signals, view.tuning)]
    size = session.counted(sum(each.tokens - session.freed(each) for each in new))
    spare = min(room.limit - (left - size), room.limit / 4)
    is_certain = room.was_refused or view.model.family is LOCAL or size > max(room.limit, view.model.window)
    if not (size and is_certain and spare > 0 and Action.SHAPE in session.abilities.actions):
        return {}
    texts = {each: start_of(each, NEARLY * spare / size / 2, session.recall_id(each)) for each in new}
    cuts = {each: record_of(each, Action.SHAPE, text, reasons.TooLargeAlone(), session) for each, text in texts.items()}
    return {each: cut for each, cut in cuts.items() if cut.freed > session.freed(each) + LEAST_GAIN_TOKENS}


def _too_large(clipped: dict[Entry, CutRecord]) -> dict[Entry, Reason]:
    return dict.fromkeys(clipped, reasons.TooLargeAlone())


def cut_attachments(view: View, target: Target) -> Batch:
    """Takes the oldest attachments away. The provider would refuse the request for good, so no judge is asked."""
    session, tuning, load, made = view.session, view.tuning, view.room.load, dict[Entry, CutRecord]()
    usual, guard = session.history.unpinned(tuning.settings.pinned), guards.whatever_the_size
    old = usual if tuning.settings.preserve_recent is not None else session.history.unpinned(FEWEST_PINNED)
    for entry in session.history.with_attachments:
        if load.share() < (LOAD_AIM if entry.message in usual else tuning.cut_at):
            break
        stays = entry.message not in old or entry.untouchable or entry.key in session.cuts
        if not (stays or guards.in_any_case(entry, session, old) or guard(entry, session.signals, tuning)):
            size = sum(each.size for each in entry.call.media)
            load = load._replace(images=load.images - entry.call.images, bytes=load.bytes - size)
            cut = outlined(view, entry, Proposal(reasons.OldAttachment(), 0, len(entry.call.result)))
            made |= {entry: cut} if cut else {}
    reason = target.reason if made and target.reason else reasons.NoCandidates()
    return Batch(reason, bool(made), dict.fromkeys(made, reasons.OldAttachment()), made)
