"""Carries out the plan for one request. Only this module awaits the judge, stores cuts and applies them."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.conversation.transcript import Call
from jev_transform.errors import LedgerError
from jev_transform.judges import Judge, RunJudge, SimilarLines
from jev_transform.log import Log, discard
from jev_transform.outcome import Outcome, outcome_of
from jev_transform.policy import reasons, write_guard
from jev_transform.policy.answers import Ask, Cut, Wait
from jev_transform.policy.opinions import inquiry_about, opinions_from, pacing_after
from jev_transform.policy.plan import plan
from jev_transform.provider.catalogue import completed
from jev_transform.provider.model import binds_thinking
from jev_transform.request import Request
from jev_transform.sessions.cuts import Standing
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping
from jev_transform.store.ledger import Ledger
from jev_transform.tuning import STRENGTHS, Tuning

EAGER_AND_BOUND = "This model rejects its thinking once older messages change. Use JEV_MODE=careful with it."


class Engine:
    def __init__(
        self, settings: Settings, judge: Judge | None, ledger: Ledger, log: Log = discard, tuning: Tuning | None = None
    ) -> None:
        """With no `judge`, the local estimate decides alone."""
        self.judge, self.ledger, self.log = judge, ledger, log
        self.tuning = replace(tuning or STRENGTHS[settings.strength], settings=settings)

    async def step(self, session: Session, request: Request, on_ask: Callable[[], None] = lambda: None) -> Outcome:
        """Raises `LedgerError` only if the session's earlier cuts are unknown, and so cannot be applied.

        `on_ask` is called before the judge is asked, so that whoever waits for the answer can allow more time.
        """
        self._apply_earlier_cuts(session, request)
        session = copy(session) if request.dry_run else session
        model = completed(request.model, large=session.tokens > self.tuning.near_tier_tokens)
        request = replace(request, model=model, has_judge=self.judge is not None)
        before = session.applied
        while True:
            answer = plan(session, request, self.tuning)
            if isinstance(answer, Cut) and not self._make_cuts(session, request, answer):
                answer = Wait(reasons.LedgerUnwritable(), session.pacing)
            session.pacing = answer.pacing
            if isinstance(answer, Ask):
                on_ask()
                request = await (self._ask_about_runs if answer.runs else self._ask)(session, request, answer)
            elif not isinstance(answer.reason, reasons.Repetitive | reasons.Restoring):  # Other cuts may follow these.
                restores = bookkeeping.restores(self.ledger, session)
                return outcome_of(answer, session, request, before, restores, self.tuning)

    def refusal(self, session: Session, call: Call) -> str | None:
        """What to tell the model in place of running this call, if it would carry one of our cuts into a file."""
        if session.ledger_version is None:
            with suppress(LedgerError):
                bookkeeping.read(self.ledger, session)
        return write_guard.refusal(session, call)

    def _apply_earlier_cuts(self, session: Session, request: Request) -> None:
        try:
            bookkeeping.load(self.ledger, session, request, self.tuning.settings)
        except LedgerError as error:
            if session.ledger_version is None:
                raise
            self.log("warn", f"{error} No new cuts are made.")

    async def _ask(self, session: Session, request: Request, ask: Ask) -> Request:
        assert self.judge
        inquiry = inquiry_about(session, ask.candidates)
        scores = await self.judge.score(inquiry.messages, list(inquiry.candidates.values()))
        opinions = opinions_from(scores, inquiry, session, self.tuning)
        session.opinions = {
            key: old for key, old in session.opinions.items() if key not in inquiry.candidates
        } | opinions
        session.pacing = pacing_after(len(opinions), inquiry, session.pacing, self.tuning)
        if opinions and not request.dry_run and self.tuning.settings.mode != "eager":
            with suppress(LedgerError):  # The worst that can follow is that the judge is asked again.
                self.ledger.note_opinions(session.name, opinions)
        return replace(request, asked=True)

    async def _ask_about_runs(self, session: Session, request: Request, ask: Ask) -> Request:
        if not isinstance(self.judge, RunJudge):
            return request
        calls = [(session.history.by_key[key].call, lines) for key, lines in ask.runs]
        runs = [SimilarLines(call, call.result.split("\n")[lines.start : lines.stop]) for call, lines in calls]
        routine = await self.judge.routine_runs(session.name, session.history.messages, runs)
        return replace(request, routine_runs=tuple(ask.runs[index] for index in sorted(routine)))

    def _make_cuts(self, session: Session, request: Request, cut: Cut) -> bool:
        """A cut that is not stored would be lost at the next restart, so it is made only once the ledger has it."""
        try:
            if not request.dry_run:
                bookkeeping.commit(self.ledger, session, cut.cuts)
        except LedgerError as error:
            self.log("warn", f"{error} No new cuts are made.")
            return False
        if cut.reason == reasons.EagerMode() and binds_thinking(request.model):
            self.log("warn", EAGER_AND_BOUND)
        records = {record.key: record for record in cut.cuts}
        session.set_records(session.records | records)
        session.set_cuts(session.cuts | {key: each for key, each in records.items() if each.standing is Standing.CUT})
        return True
