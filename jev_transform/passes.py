"""One look at a session's candidates: which cuts are due, and the exact text of each."""

from functools import cached_property

from jev_transform import guards, room, thinking, timing
from jev_transform.cache import cache_state
from jev_transform.cuts import Action, Cut, Decision, Verdict
from jev_transform.excerpts import excerpt, plain_head
from jev_transform.history import Entry
from jev_transform.judges.local import Estimate, Weights, estimate
from jev_transform.opinions import current_opinion
from jev_transform.proposals import (
    LEAST_GAIN_TOKENS,
    LEAST_OUTLINE_CHARS,
    Batch,
    LeftAlone,
    Proposal,
    most_freed,
    propose,
)
from jev_transform.request import Occasion, Request
from jev_transform.session import Session
from jev_transform.settings import Settings
from jev_transform.transcript import tokens_in

AT_REST_PRESSURE = 1.5
"""Between turns, or after a pause, the work has moved on and the next chance to cut is far off."""
CANDIDATES_A_REQUEST = 60
"""In mid-turn, longer lists are weighed only every few requests, so that no request waits on them."""


class Pass:
    def __init__(self, session: Session, request: Request, settings: Settings, weights: Weights, judged: bool) -> None:
        """`judged`: a judge other than the local one has a say."""
        self.session, self.request, self.settings = session, request, settings
        self.cache = cache_state(session.history, request, settings)
        self.room = room.room_state(session, request, settings)
        self.eager = settings.mode == "eager"
        self._weights, self._judged = weights, judged
        self._kept: dict[Entry, str] = {}

    def gate(self) -> None:
        tokens, threshold = self.session.tokens, self.settings.compaction_threshold
        if self.request.hold:
            raise LeftAlone(self.request.hold)
        if tokens < threshold and not self._needs_room:
            raise LeftAlone(f"{tokens:,} tokens is under the threshold of {threshold:,}")

    @cached_property
    def candidates(self) -> list[Entry]:
        """Finished calls outside the pinned messages that no rule protects."""
        session, signals = self.session, self.session.signals
        unpinned = session.history.unpinned(self.settings.preserve_recent)
        found = []
        for entry in session.history.entries:
            cut = session.cuts.get(entry.key)
            if entry.message not in unpinned or entry.untouchable or (cut and cut.action is Action.REMOVE):
                continue
            if reason := self._reason_to_skip(entry) or guards.held(entry, signals, self.settings.protect):
                self._kept[entry] = reason
            else:
                found.append(entry)
        if not found:
            raise LeftAlone("no candidates: every call is pinned, protected, short, running or already cut")
        return found

    def due(self) -> Batch:
        """The cuts that are worth making now, given all that the judge has said so far."""
        session, occasion = self.session, self.request.occasion
        thinking.check_moment(session, self.request, self._needs_room)
        if occasion is Occasion.FULL:
            return room.for_summary(self._proposals, session)
        if occasion is Occasion.FORCED:
            return Batch(self._proposals(AT_REST_PRESSURE), "a pass was asked for")
        if self.room.short:
            return room.for_room(self._proposals, session, self.room)
        if self.settings.mode == "room":
            limit = f"{self.room.limit:,}" if self.room.limit else "an unknown limit (set JEV_CONTEXT_LIMIT)"
            raise LeftAlone(f"room is not short: {self.room.used:,} tokens of {limit}")
        return self._for_price()

    def needs_opinions(self, batch: Batch) -> bool:
        """No cut is made unasked. A pass that the user asked for hears the judge in any case."""
        unasked = any(not current_opinion(self.session, proposal.entry) for proposal in batch.proposals)
        return unasked or self.request.occasion is Occasion.FORCED

    def at_once(self) -> Batch:
        """Eager mode: the judge's verdicts as they are, with no timing and no guards."""
        if not self._judged:
            return Batch(self._proposals(AT_REST_PRESSURE), "eager mode")
        proposals = []
        for entry in self.candidates:
            opinion = self.session.opinions[entry.key]
            self._kept[entry] = opinion.reason
            if opinion.verdict is not Verdict.KEEP:
                verdict = opinion.verdict if self.session.abilities.removes else Verdict.TRUNCATE
                proposals.append(Proposal(entry, verdict, opinion.reason))
        return Batch(proposals, "eager mode")

    def cuts(self, batch: Batch) -> list[Cut]:
        made = {proposal.entry: cut for proposal in batch.proposals if (cut := self._cut(proposal))}
        gains = {entry: cut.freed - self.session.freed(entry) for entry, cut in made.items()}
        for proposal in batch.proposals:
            self.session.pacing.shortfall[proposal.entry.key] += max(0, proposal.freed - gains.get(proposal.entry, 0))
        if not made:
            raise LeftAlone(f"every candidate is kept ({len(self.candidates)} looked at)")
        if (freed := sum(gains.values())) < batch.least:
            raise LeftAlone(f"the cuts would free {freed:,} tokens, and {batch.least:,} are needed")
        first = min(entry.message for entry in made)
        return [*made.values(), *([] if self.eager else thinking.invalidated(self.session, self.request, first))]

    def note_commit(self, cuts: list[Cut]) -> None:
        if not self.request.dry_run:
            length = len(self.session.history.messages)
            self.session.pacing.note_commit((cut.key for cut in cuts), length, for_room=self.room.short)

    def decisions(self, cuts: list[Cut]) -> list[Decision]:
        """Call this before the cuts are committed: it reports what each one adds."""
        by_key = {cut.key: cut for cut in cuts}
        decisions = []
        for entry, reason in self._kept.items():
            before, cut = self.session.freed(entry), by_key.get(entry.key)
            place, tokens = (entry.message, entry.place, entry.call.tool), entry.tokens - before
            if cut:
                decisions.append(Decision(*place, Verdict(cut.action), cut.reason, tokens, cut.freed - before))
            elif not before:
                decisions.append(Decision(*place, Verdict.KEEP, reason, tokens))
        return sorted(decisions, key=lambda decision: (decision.message, decision.call))

    @property
    def _needs_room(self) -> bool:
        return self.room.short or self.request.occasion is Occasion.FULL

    def _reason_to_skip(self, entry: Entry) -> str | None:
        if self.eager:
            return None
        if most_freed(entry, self.session.freed(entry), self.settings.truncate_head_chars) <= LEAST_GAIN_TOKENS:
            return "too little to gain"
        return guards.protected(entry, self.session.signals)

    def _for_price(self) -> Batch:
        session, messages, pacing = self.session, self.session.history.messages, self.session.pacing
        at_rest = bool(self.cache.cold) or (bool(messages) and messages[-1].role == "user")
        if len(messages) < pacing.next_look and not at_rest:
            raise LeftAlone(pacing.last_reason)
        proposals = self._proposals(AT_REST_PRESSURE if at_rest else 1)
        stale = [proposal.entry for proposal in proposals]
        pacing.note_stale(stale, len(messages), self.settings.preserve_recent, session.applied.newest)
        try:
            return timing.for_price(proposals, session, self.cache)
        except LeftAlone as reason:
            self._kept.update(dict.fromkeys(stale, "stale, but no cut is due"))
            pacing.next_look = len(messages) + len(self.candidates) // CANDIDATES_A_REQUEST
            pacing.last_reason = str(reason)
            raise

    @cached_property
    def _estimates(self) -> dict[Entry, Estimate]:
        signals = self.session.signals
        return {entry: estimate(entry, signals, self._weights) for entry in self.candidates}

    def _proposals(self, pressure: float) -> list[Proposal]:
        if not self._judged:  # the local judge's own threshold sits at even odds
            threshold = self.settings.keep_threshold
            pressure *= max(threshold, 1e-9) / max(1 - threshold, 1e-9)
        proposals = [self._proposal(entry, odds, pressure) for entry, odds in self._estimates.items()]
        self._kept.update((proposal.entry, proposal.reason) for proposal in proposals)
        return [proposal for proposal in proposals if proposal.verdict is not Verdict.KEEP]

    def _proposal(self, entry: Entry, odds: Estimate, pressure: float) -> Proposal:
        session, opinion = self.session, current_opinion(self.session, entry)
        if opinion:
            if opinion.verdict is Verdict.KEEP:
                return Proposal(entry, Verdict.KEEP, opinion.reason)
            odds = Estimate(odds.edit + opinion.shift, odds.use + opinion.shift)
        before, signals = session.freed(entry), session.signals
        proposal = propose(entry, odds, signals, before, self.settings.truncate_head_chars, pressure)
        unwanted = opinion.verdict is Verdict.REMOVE if opinion else signals.traces[entry].superseded
        bare = proposal.verdict is Verdict.TRUNCATE and proposal.budget < LEAST_OUTLINE_CHARS
        if unwanted and bare and guards.may_remove(entry, session):
            return proposal._replace(verdict=Verdict.REMOVE, freed=entry.tokens + entry.input_tokens - before)
        shortfall = session.pacing.shortfall[entry.key]
        if proposal.verdict is Verdict.TRUNCATE and proposal.freed - shortfall <= LEAST_GAIN_TOKENS:
            return Proposal(entry, Verdict.KEEP, "too little to gain")
        return proposal._replace(freed=proposal.freed - shortfall) if shortfall else proposal

    def _cut(self, proposal: Proposal) -> Cut | None:
        entry, session = proposal.entry, self.session
        if proposal.verdict is Verdict.REMOVE:
            freed = entry.tokens + entry.input_tokens
            return Cut(entry.key, Action.REMOVE, "", entry.call.tool, freed, proposal.reason)
        head, recall_id = self.settings.truncate_head_chars, session.recall_id(entry)
        if self.eager:
            text = plain_head(entry, head, recall_id)
        else:
            text = excerpt(entry, session.signals, head, proposal.budget, recall_id)
        earlier = session.cuts.get(entry.key)
        longer = len(text) >= len(earlier.text if earlier else entry.call.result)
        freed = entry.tokens - tokens_in(text)
        if freed <= session.freed(entry) or (longer and (earlier or not entry.call.attachments)):
            self._kept[entry] = "too short to gain from a marker"
            return None
        return Cut(entry.key, Action.TRUNCATE, text, entry.call.tool, freed, proposal.reason)
