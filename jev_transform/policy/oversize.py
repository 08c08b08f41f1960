"""Cuts what no cut of old text would make fit: too many attachments, or a new result that is too large alone."""

from jev_transform.policy import guards, reasons
from jev_transform.policy.batch import LEAST_GAIN_TOKENS, Batch, calls_in, record_of
from jev_transform.policy.stale import Proposal, outlined
from jev_transform.policy.target import Target
from jev_transform.policy.view import View
from jev_transform.provider.model import LOCAL
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.text.excerpts import start_of
from jev_transform.timing.room import NEARLY
from jev_transform.transcript.history import Entry

LOAD_AIM = 0.75
"""Attachments go until the request is down to this share of what providers take."""


def clipped_newest(view: View, left: int) -> dict[Entry, CutRecord]:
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


def cut_attachments(view: View, target: Target) -> Batch:
    """Takes the oldest attachments away. The provider would refuse the request for good, so no judge is asked."""
    session, tuning, load, made = view.session, view.tuning, view.room.load, dict[Entry, CutRecord]()
    usual, guard = session.history.unpinned(tuning.settings.pinned), guards.whatever_the_size
    old = session.history.unpinned(tuning.fewest_pinned)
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
