"""One look at a session's candidates: which cuts are due, and the exact text of each."""

from functools import cached_property

from jev_transform import guards, thinking, timing
from jev_transform.cache import Cache
from jev_transform.cuts import Action, Cut, Decision, Verdict
from jev_transform.excerpts import excerpt, plain_head
from jev_transform.history import Entry
from jev_transform.judges.local import log_odds
from jev_transform.opinions import current_opinion
from jev_transform.proposals import Proposal, propose
from jev_transform.request import Occasion, Request
from jev_transform.session import Session
from jev_transform.settings import Settings
from jev_transform.timing import Batch, LeftAlone
from jev_transform.transcript import tokens_in


class Pass:
    def __init__(self, session: Session, request: Request, settings: Settings, cache: Cache) -> None:
        self.session, self.request, self.settings, self.cache = session, request, settings, cache
        self.room = timing.room_state(session, request, settings)
        self.eager = settings.mode == "eager"
        self.kept: dict[Entry, str] = {}
        """Why each candidate stays, as far as that is known."""

    def gate(self) -> None:
        tokens, threshold = self.session.tokens, self.settings.compaction_threshold
        if self.request.hold:
            raise LeftAlone(self.request.hold)
        if tokens < threshold and not (self.room.short or self.request.occasion is Occasion.FULL):
            raise LeftAlone(f"{tokens:,} tokens is under the threshold of {threshold:,}")

    @cached_property
    def candidates(self) -> list[Entry]:
        """Finished calls outside the pinned messages that no rule protects."""
        session, signals = self.session, self.session.signals
        end = len(session.history.messages) - self.settings.preserve_recent
        found = []
        for entry in session.history.entries:
            cut = session.cuts.get(entry.key)
            if not 0 < entry.message < end or entry.untouchable or (cut and cut.action is Action.REMOVE):
                continue
            reason = guards.held(entry, signals, self.settings.protect)
            if reason := reason or (None if self.eager else guards.protected(entry, signals)):
                self.kept[entry] = f"protected: {reason}"
            else:
                found.append(entry)
        if not found:
            raise LeftAlone("no candidates: every call is pinned, protected, running or already cut")
        return found

    def due(self) -> Batch:
        """The cuts that are worth making now, given all that the judge has said so far."""
        session, occasion = self.session, self.request.occasion
        thinking.check_moment(session, self.request, self.room.short or occasion is Occasion.FULL)
        if occasion is Occasion.FULL:
            return timing.for_summary(self._proposals, session)
        if occasion is Occasion.FORCED:
            return Batch(self._proposals(1), "a pass was asked for")
        if self.room.short:
            return timing.for_room(self._proposals, session, self.room)
        if self.settings.mode == "room":
            limit = f"{self.room.limit:,}" if self.room.limit else "an unknown limit (set JEV_CONTEXT_LIMIT)"
            raise LeftAlone(f"room is not short: {self.room.used:,} tokens of {limit}")
        return timing.for_price(self._proposals(1), session, self.cache, self.settings)

    def at_once(self, judged: bool) -> Batch:
        """Eager mode: the judge's verdicts as they are, with no timing and no guards."""
        if not judged:
            return Batch(self._proposals(1), "eager mode")
        proposals = []
        for entry in self.candidates:
            opinion = self.session.opinions[entry.key]
            self.kept[entry] = opinion.reason
            if opinion.verdict is not Verdict.KEEP:
                verdict = opinion.verdict if self.session.abilities.removes else Verdict.TRUNCATE
                proposals.append(Proposal(entry, verdict, opinion.reason))
        return Batch(proposals, "eager mode")

    def cuts(self, batch: Batch) -> list[Cut]:
        made = {p.entry: cut for p in batch.proposals if (cut := self._cut(p))}
        if not made:
            raise LeftAlone(f"every candidate is kept ({len(self.candidates)} looked at)")
        freed, tokens = sum(cut.freed for cut in made.values()), self.session.tokens
        if self.request.occasion is Occasion.FULL and freed < tokens / 4:
            raise LeftAlone(f"{freed:,} of {tokens:,} tokens can be cut, under a quarter: the host will summarise")
        first = min(entry.message for entry in made)
        return [*made.values(), *([] if self.eager else thinking.invalidated(self.session, self.request, first))]

    def decisions(self, cuts: list[Cut]) -> list[Decision]:
        """Call this before the cuts are committed: it reports what each one adds."""
        by_key = {cut.key: cut for cut in cuts}
        decisions = []
        for entry in self.session.history.entries:
            before, cut = self.session.freed(entry), by_key.get(entry.key)
            place = (entry.message, entry.place, entry.call.tool)
            if cut:
                decisions.append(
                    Decision(*place, Verdict(cut.action), cut.reason, entry.tokens - before, cut.freed - before)
                )
            elif entry in self.kept and not before:
                decisions.append(Decision(*place, Verdict.KEEP, self.kept[entry], entry.tokens))
        return decisions

    @cached_property
    def _log_odds(self) -> dict[Entry, float]:
        signals = self.session.signals
        return {entry: log_odds(entry, signals) for entry in self.candidates}

    def _proposals(self, pressure: float) -> list[Proposal]:
        proposals = []
        for entry, odds in self._log_odds.items():
            opinion = current_opinion(self.session, entry)
            if opinion and opinion.verdict is Verdict.KEEP:
                self.kept[entry] = opinion.reason
                continue
            proposal = propose(entry, odds + (opinion.shift if opinion else 0), self.session, self.settings, pressure)
            self.kept[entry] = proposal.reason
            if proposal.verdict is not Verdict.KEEP:
                proposals.append(proposal)
        return proposals

    def _cut(self, proposal: Proposal) -> Cut | None:
        entry, session = proposal.entry, self.session
        if proposal.verdict is Verdict.REMOVE:
            return Cut(
                entry.key, Action.REMOVE, "", entry.call.tool, entry.tokens + entry.input_tokens, proposal.reason
            )
        recall_id = session.recall_id(entry)
        head = self.settings.truncate_head_chars
        if self.eager:
            text = plain_head(entry, head, recall_id)
        else:
            text = excerpt(entry, session.signals, head, proposal.budget, recall_id)
        freed = entry.tokens - tokens_in(text)
        if freed <= session.freed(entry) or (len(text) >= len(entry.call.result) and not entry.call.attachments):
            self.kept[entry] = "too short to gain from a marker"
            return None
        return Cut(entry.key, Action.TRUNCATE, text, entry.call.tool, freed, proposal.reason)
