"""What goes when the host would otherwise summarise, which would lose all of it and more.

The steps have a fixed order, and each is taken only if those before it leave room short. Sizes here come from the
real texts and not from estimates, because there is no later request in which to make up a shortfall.
"""

from collections.abc import Iterator
from typing import NamedTuple

from jev_transform.conversation.history import Entry
from jev_transform.conversation.transcript import Kind
from jev_transform.policy import guards, reasons, thinking
from jev_transform.policy.candidates import find_candidates
from jev_transform.policy.for_room import select_for_room
from jev_transform.policy.proposals import Proposal, Proposer, Selection, cuts_among, least_that_frees
from jev_transform.policy.records import record_for
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, Verdict
from jev_transform.sessions.session import Session
from jev_transform.timing.room import Room
from jev_transform.tuning import Tuning


class _Item(NamedTuple):
    """What goes together or not at all: some calls, and the reasoning of some messages."""

    proposals: list[Proposal]
    reasoning: tuple[int, ...] = ()


class _Tally:
    """The items taken so far. A later proposal for a call replaces an earlier one if it frees more."""

    def __init__(self, session: Session, tuning: Tuning) -> None:
        self._session, self._tuning = session, tuning
        self.proposals: dict[Entry, Proposal] = {}
        self.reasoning: set[int] = set()
        self.freed = 0

    def take(self, item: _Item) -> None:
        for proposal in item.proposals:
            record, earlier = record_for(proposal, self._session, self._tuning), self.proposals.get(proposal.entry)
            freed = record.freed - self._session.freed(proposal.entry) if record else 0
            if (gain := freed - (earlier.freed if earlier else 0)) > 0:
                self.proposals[proposal.entry] = proposal._replace(freed=freed)
                self.freed += gain
        for at in set(item.reasoning) - self.reasoning:
            self.reasoning.add(at)
            self.freed += thinking.tokens_at(self._session, at)


def select_last_resort(propose: Proposer, session: Session, request: Request, room: Room, tuning: Tuning) -> Selection:
    needed = room.used - tuning.high_water * room.limit
    lasting = needed + tuning.least_relief * room.limit
    tally, usual = _Tally(session, tuning), select_for_room(propose, session, room._replace(aim=room.limit), tuning)
    tally.take(_Item(usual.chosen or []))
    if tally.freed > needed:
        return usual
    deepest = propose(tuning.pressures[-1])
    tally.take(_Item(cuts_among(deepest)))
    only_results = tally.freed > needed
    for wanted, items in (
        (lasting, _old_reasoning(session, request, tuning)),
        (lasting, _old_edits(session, request, tuning)),
        (needed, _newest_results(session, request, tally, needed, tuning)),
        (lasting, _leftovers(session, tally, tuning)),
    ):
        if tally.freed > needed:
            break
        for item in items:
            tally.take(item)
            if tally.freed > wanted:
                break
    left = room.used - tally.freed
    reason: reasons.Reason = (
        reasons.RoomIsShort(room.used, room.limit) if only_results else reasons.LastResort(room.used, room.limit)
    )
    if left > room.limit and not session.abilities.summarises:
        reason = reasons.StillTooLarge(left, room.limit)
    elif left > room.limit or not tally.freed:
        cannot = reasons.CannotMakeRoom if session.abilities.summarises else reasons.TooLittleForRoom
        return Selection(cannot(room.used, room.limit, tally.freed), deepest)
    weighed = tuple(({proposal.entry: proposal for proposal in deepest} | tally.proposals).values())
    chosen = list(tally.proposals.values()) if tally.freed else None
    return Selection(reason, weighed, chosen, reasoning=tuple(sorted(tally.reasoning)))


def _old_reasoning(session: Session, request: Request, tuning: Tuning) -> Iterator[_Item]:
    unpinned = session.history.unpinned(tuning.settings.pinned)
    for at in thinking.may_go(session, request):
        if at in unpinned and thinking.tokens_at(session, at):
            yield _Item([], (at,))


def _old_edits(session: Session, request: Request, tuning: Tuning) -> Iterator[_Item]:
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
        if entries and is_bare and all(_is_spare_edit(entry, session, tuning) for entry in entries):
            last_edited = max((file.edited for entry in entries for file in signals.traces[entry].files), default=0)
            steps.append((last_edited, at))
    for _, at in sorted(steps):
        proposals = [Proposal(entry, Verdict.REMOVE, reasons.OldEdit()) for entry in history.by_message[at]]
        yield _Item(proposals, (at,) if at in spare_reasoning else ())


def _is_spare_edit(entry: Entry, session: Session, tuning: Tuning) -> bool:
    stays = entry.untouchable or entry.digest in session.restored or guards.protection(entry, session.signals, tuning)
    return entry.call.kind in (Kind.EDIT, Kind.TODO) and not stays


def _newest_results(
    session: Session, request: Request, tally: _Tally, needed: float, tuning: Tuning
) -> Iterator[_Item]:
    usual = session.history.unpinned(tuning.settings.pinned)
    entries = [
        entry for entry in find_candidates(session, tuning.fewest_pinned, tuning).open if entry.message not in usual
    ]
    propose = Proposer(session, request, entries, tuning)
    for proposals in (least_that_frees(needed - tally.freed, propose, tuning), propose(tuning.pressures[-1])):
        yield from (_Item([proposal]) for proposal in cuts_among(proposals))


def _leftovers(session: Session, tally: _Tally, tuning: Tuning) -> Iterator[_Item]:
    """In a small window the heads of many truncated results add up, so the oldest shrink to their marker."""
    for entry in session.history.entries:
        cut, proposal = session.cuts.get(entry.key), tally.proposals.get(entry)
        is_truncated = proposal.verdict is Verdict.TRUNCATE if proposal else cut and cut.action is Action.TRUNCATE
        if is_truncated and entry.message in session.history.unpinned(tuning.fewest_pinned):
            yield _Item([Proposal(entry, Verdict.TRUNCATE, reasons.OnlyTheMarker(), bare=True)])
