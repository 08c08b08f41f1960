"""Adds up a deep cut as it is put together from results, reasoning and folds. Its sizes come from the real texts."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from jev_transform.policy import reasons, thinking
from jev_transform.policy.folding import Folder
from jev_transform.policy.proposals import Proposal, Selection
from jev_transform.policy.records import record_for
from jev_transform.request import Request
from jev_transform.sessions.cuts import CutRecord
from jev_transform.sessions.session import Session
from jev_transform.transcript.history import Entry
from jev_transform.tuning import Tuning


class Item(NamedTuple):
    """What goes together or not at all: some calls, and the reasoning of some messages."""

    proposals: list[Proposal]
    reasoning: tuple[int, ...] = ()


class Tally:
    """The items taken so far. A later proposal for a call replaces an earlier one if it frees more."""

    def __init__(self, session: Session, request: Request, tuning: Tuning) -> None:
        self._session, self._request, self._tuning = session, request, tuning
        self.proposals: dict[Entry, Proposal] = {}
        self._records: dict[Entry, CutRecord] = {}
        self._reasoning: set[int] = set()
        self._folds: dict[Entry, CutRecord] = {}
        self._cut = self._folded = 0

    @property
    def freed(self) -> int:
        return self._cut + self._folded

    def take(self, item: Item) -> None:
        """Takes an item. Any folds are given up, since they were planned without it."""
        self._folds, self._folded = {}, 0
        for proposal in item.proposals:
            record, earlier = record_for(proposal, self._session, self._tuning), self.proposals.get(proposal.entry)
            freed = self._session.counted(record.freed - self._session.freed(proposal.entry)) if record else 0
            if record and (gain := freed - (earlier.freed if earlier else 0)) > 0:
                self.proposals[proposal.entry], self._records[proposal.entry] = proposal._replace(freed=freed), record
                self._cut += gain
        for at in set(item.reasoning) - self._reasoning:
            self._reasoning.add(at)
            self._cut += thinking.tokens_at(self._session, at)

    def take_until(self, wanted: float, items: Iterable[Item]) -> None:
        for item in items if self.freed <= wanted else ():
            self.take(item)
            if self.freed > wanted:
                break

    def old_reasoning(self) -> Iterator[Item]:
        session = self._session
        unpinned = session.history.unpinned(self._tuning.settings.pinned)
        for at in thinking.may_go(session, self._request):
            if at in unpinned and thinking.tokens_at(session, at):
                yield Item([], (at,))

    def fold_until(self, wanted: float, most_need: float = inf, *, may_shrink: bool = True) -> None:
        if self._cut < wanted:
            folder = Folder(self._session, self._request, self._records, self._reasoning, self._tuning)
            self._folds, self._folded = folder.fold(wanted - self._cut, most_need, may_shrink=may_shrink)

    def selection(self, reason: reasons.Reason, weighed: tuple[Proposal, ...]) -> Selection:
        weighed = tuple(({proposal.entry: proposal for proposal in weighed} | self.proposals).values())
        chosen = [proposal for entry, proposal in self.proposals.items() if entry not in self._folds]
        return Selection(reason, weighed, chosen, reasoning=tuple(sorted(self._reasoning)), folds=self._folds)
