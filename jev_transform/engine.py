"""Carries out the plan for one request. Only this module awaits the judge, stores cuts and applies them."""

from collections.abc import Callable
from copy import copy

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.judges import Judge
from jev_transform.log import Log, discard
from jev_transform.outcome import Outcome, outcome_of
from jev_transform.policy import reasons
from jev_transform.policy.answers import Ask, Cut, Wait
from jev_transform.policy.opinions import inquiry_about, opinions_from
from jev_transform.policy.plan import plan
from jev_transform.provider.model import binds_thinking
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping
from jev_transform.store.ledger import Ledger
from jev_transform.timing.cache import cache_state
from jev_transform.tuning import Tuning

EAGER_AND_BOUND = "This model rejects its thinking once older messages change. Use JEV_MODE=careful with it."


class Engine:
    def __init__(
        self, settings: Settings, judge: Judge | None, ledger: Ledger, log: Log = discard, tuning: Tuning | None = None
    ) -> None:
        """With no `judge`, the local estimate decides alone."""
        self.judge, self.ledger, self.log = judge, ledger, log
        self.tuning = replace(tuning or Tuning(), settings=settings)

    async def step(self, session: Session, request: Request, on_ask: Callable[[], None] = lambda: None) -> Outcome:
        """Raises `LedgerError` only if the session's earlier cuts are unknown, and so cannot be applied.

        `on_ask` is called before the judge is asked, so that whoever waits for the answer can allow more time.
        """
        self._apply_earlier_cuts(session, request)
        session = copy(session) if request.dry_run else session
        request = replace(request, has_judge=self.judge is not None)
        before = session.applied
        while True:
            answer = plan(session, request, self.tuning)
            if isinstance(answer, Cut) and not self._make_cuts(session, request, answer):
                answer = Wait(reasons.LedgerUnwritable(), session.pacing)
            session.pacing = answer.pacing
            if isinstance(answer, Ask):
                on_ask()
                await self._ask(session, answer)
                request = replace(request, asked=True)
            elif answer.reason != reasons.Repetitive():  # After shaping the new results, the old ones are planned.
                return outcome_of(answer, session, before, cache_state(session.history, request, self.tuning))

    def _apply_earlier_cuts(self, session: Session, request: Request) -> None:
        try:
            bookkeeping.load(self.ledger, session, request, self.tuning.settings.pinned)
        except LedgerError as error:
            if session.ledger_version is None:
                raise
            self.log("warn", f"{error} No new cuts are made.")

    async def _ask(self, session: Session, ask: Ask) -> None:
        assert self.judge
        inquiry = inquiry_about(session, ask.candidates)
        scores = await self.judge.score(inquiry.messages, list(inquiry.candidates.values()))
        session.opinions.update(opinions_from(scores, inquiry, session, self.tuning))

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
        session.set_cuts(session.cuts | {record.key: record for record in cut.cuts})
        return True
