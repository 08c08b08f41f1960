"""What goes when the host would otherwise summarise, which would lose all of it and more.

The steps have a fixed order, and each is taken only if those before it leave room short. Sizes here come from the
real texts and not from estimates, because there is no later request in which to make up a shortfall.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.candidates import find_candidates
from jev_transform.policy.for_room import select_for_room
from jev_transform.policy.proposals import Proposal, Proposer, Selection, StandIn, cuts_among, least_that_frees
from jev_transform.policy.tally import Item, Tally
from jev_transform.provider.model import LOCAL
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, Verdict
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Kind
from jev_transform.tuning import Tuning


def select_last_resort(propose: Proposer, session: Session, request: Request, room: Room, tuning: Tuning) -> Selection:
    """Takes one step after another, until the context is under the high-water mark by enough to last."""
    needed = max(room.used - tuning.high_water * room.limit, tuning.least_relief * room.limit)
    lasting = room.used - (tuning.high_water - tuning.least_relief) * room.limit
    tally, usual = (
        Tally(session, request, tuning),
        select_for_room(propose, session, room._replace(aim=room.limit), tuning),
    )
    tally.take(Item(usual.chosen or []))
    if tally.freed > needed:
        return usual
    deepest = propose(tuning.pressures[-1])
    tally.take(Item(cuts_among(deepest)))
    only_results = tally.freed > needed
    for wanted, items in (
        (lasting, tally.old_reasoning()),
        (lasting, _old_edits(session, request, tuning)),
        (needed, _newest_results(session, request, tally, needed, tuning)),
        (lasting, _leftovers(session, tally, tuning)),
    ):
        if tally.freed > needed:
            break
        tally.take_until(wanted, items)
    for may_shrink in (False, True):  # Records shrink to a count only if there is no other way to make room.
        if tally.freed <= needed:
            tally.fold_until(room.used - tuning.low_water * room.limit, may_shrink=may_shrink)
    if room.used - tally.freed > room.limit and (dense := _dense_results(deepest, tally)):
        tally.take(Item(dense))
        tally.fold_until(room.used - tuning.low_water * room.limit)
    left = room.used - tally.freed
    if left > room.limit and (bare := _in_place_of_refusal(session, request, tuning)):
        propose = Proposer(session, request, find_candidates(session, bare.settings.pinned, bare).open, bare)
        return select_last_resort(propose, session, request, room, bare)
    reason: reasons.Reason = (
        reasons.RoomIsShort(room.used, room.limit) if only_results else reasons.LastResort(room.used, room.limit)
    )
    if left > room.limit and session.abilities.summarises:
        return Selection(reasons.CannotMakeRoom(room.used, room.limit, tally.freed), deepest)
    # Each cut loses the cache. So it has to last for a while, unless this very request needs it and then fits.
    sizes = [room.limit] if session.abilities.summarises else [room.limit, request.model.window]
    is_needed_now = tally.freed > 0 and any(left <= size and room.used > tuning.brim * size for size in sizes)
    if session.abilities.cuts_deeply and session.abilities.summarises:
        is_needed_now = False  # At such a limit, each small cut would cost more than the summary that it delays.
    if tally.freed < tuning.least_relief * room.limit and not is_needed_now:
        too_large = room.used > room.limit
        reason = reasons.TooLittleForRoom(room.used, room.limit, tally.freed)
        return Selection(reasons.StillTooLarge(left, room.limit) if too_large else reason, deepest)
    if left > room.limit:
        reason = reasons.StillTooLarge(left, room.limit)
    return tally.selection(reason, deepest)


def select_for_summary(propose: Proposer, session: Session, request: Request, tuning: Tuning) -> Selection:
    """Cuts deeply enough to be a real alternative to the summary that the host is about to write."""
    wanted, least = tuning.wanted_for_summary * session.tokens, int(tuning.least_for_summary * session.tokens)
    weighed, tally = least_that_frees(wanted, propose, tuning), Tally(session, request, tuning)
    tally.take(Item(cuts_among(weighed)))
    if tally.freed < least:
        tally.fold_until(wanted)
    if tally.freed < least:
        return Selection(reasons.SummaryIsBetter(tally.freed, session.tokens), weighed)
    return tally.selection(reasons.ContextIsFull(), weighed)


def _in_place_of_refusal(session: Session, request: Request, tuning: Tuning) -> Tuning | None:
    """Returns the next tuning that spares less, if the limit is certain and no summary will come.

    At first only the newest message stays pinned. Once the provider has refused a request, most guards yield too.
    """
    settings, is_certain = tuning.settings, request.was_too_large or request.model.family is LOCAL
    if session.abilities.summarises or not is_certain:
        return None
    if settings.preserve_recent is None:
        return replace(tuning, settings=replace(settings, preserve_recent=1), editing_messages=0)
    if request.was_too_large and not tuning.guards_yield:
        return replace(tuning, guards_yield=True)
    return None


def _old_edits(session: Session, request: Request, tuning: Tuning) -> Iterator[Item]:
    """Steps that only edit, write or update the to-do list. Those whose files have lain still for longest go first.

    A step with text stays, since a model that finds its narration without the call invents the outcome.
    """
    history, signals = session.history, session.signals
    if not session.abilities.removes:
        return
    spare_reasoning, steps = set(thinking.may_go(session, request)), []
    for at in history.unpinned(tuning.settings.pinned):
        message, entries = history.messages[at], history.by_message[at]
        key = history.reasoning_keys.get(at)
        keeps_reasoning = key is not None and key not in session.cuts and at not in spare_reasoning
        is_bare = not (any(map(str.strip, message.texts)) or message.files or message.opaque or keeps_reasoning)
        is_bare = is_bare and not message.follows_system
        if entries and is_bare and all(_is_spare_edit(entry, session, tuning) for entry in entries):
            last_edited = max((file.edited for entry in entries for file in signals.traces[entry].files), default=0)
            steps.append((last_edited, at))
    for _, at in sorted(steps):
        proposals = [Proposal(entry, Verdict.REMOVE, reasons.OldEdit()) for entry in history.by_message[at]]
        yield Item(proposals, (at,) if at in spare_reasoning else ())


def _is_spare_edit(entry: Entry, session: Session, tuning: Tuning) -> bool:
    is_folded = entry.key in session.cuts and session.cuts[entry.key].fold
    stays = (
        is_folded
        or entry.untouchable
        or entry.digest in session.restored
        or guards.protection(entry, session.signals, tuning)
    )
    return entry.call.kind in (Kind.EDIT, Kind.TODO) and not stays


def _newest_results(session: Session, request: Request, tally: Tally, needed: float, tuning: Tuning) -> Iterator[Item]:
    usual = session.history.unpinned(tuning.settings.pinned)
    entries = [
        entry for entry in find_candidates(session, tuning.fewest_pinned, tuning).open if entry.message not in usual
    ]
    propose = Proposer(session, request, entries, tuning)
    for proposals in (least_that_frees(needed - tally.freed, propose, tuning), propose(tuning.pressures[-1])):
        yield from (Item([proposal]) for proposal in cuts_among(proposals))


def _dense_results(deepest: tuple[Proposal, ...], tally: Tally) -> list[Proposal]:
    """Returns a cut to the marker for each result that is whole only because nearly all of it would have stayed."""
    return [
        Proposal(each.entry, Verdict.TRUNCATE, reasons.OnlyTheMarker(), stand_in=StandIn.MARKER)
        for each in deepest
        if each.entry not in tally.proposals
        and (each.verdict is Verdict.TRUNCATE or each.reason == reasons.LittleToGain())
    ]


def _leftovers(session: Session, tally: Tally, tuning: Tuning) -> Iterator[Item]:
    """In a small window the heads of many truncated results add up, so the oldest shrink to their marker."""
    whole = set[Entry]()
    if tuning.guards_yield:
        whole.update(find_candidates(session, tuning.fewest_pinned, tuning, however_small=True).open)
    for entry in session.history.entries:
        cut, proposal = session.cuts.get(entry.key), tally.proposals.get(entry)
        is_truncated = proposal.verdict is Verdict.TRUNCATE if proposal else cut and cut.action is Action.TRUNCATE
        if (is_truncated or entry in whole) and entry.message in session.history.unpinned(tuning.fewest_pinned):
            yield Item([Proposal(entry, Verdict.TRUNCATE, reasons.OnlyTheMarker(), stand_in=StandIn.MARKER)])
