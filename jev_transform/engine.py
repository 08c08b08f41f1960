"""One request, from the history to the edits. It reads like docs/how-it-decides.md."""

from jev_transform import bookkeeping, opinions, timing
from jev_transform.cuts import Cut, Decision
from jev_transform.errors import LedgerError
from jev_transform.judges import Judge
from jev_transform.judges.local import Weights, shipped_weights
from jev_transform.ledger import Ledger
from jev_transform.log import Log, discard
from jev_transform.model import binds_thinking
from jev_transform.passes import Pass
from jev_transform.proposals import Batch, LeftAlone
from jev_transform.request import Occasion, Outcome, Request
from jev_transform.session import Applied, Session
from jev_transform.settings import Settings
from jev_transform.shaping import shape_new_results

EAGER_AND_BOUND = "This model rejects its thinking once older messages change. Use JEV_MODE=careful with it."


class Engine:
    def __init__(
        self,
        settings: Settings,
        judge: Judge | None,
        ledger: Ledger,
        log: Log = discard,
        weights: Weights | None = None,
    ) -> None:
        """With no `judge`, the local estimate decides alone."""
        self.settings, self.judge, self.ledger, self.log = settings, judge, ledger, log
        self._weights = weights or shipped_weights()

    async def step(self, session: Session, request: Request) -> Outcome:
        """Raises `LedgerError` only when the session's cuts are unknown, and so cannot be applied."""
        self._apply_ledger(session, request)
        before = session.applied
        look = Pass(session, request, self.settings, self._weights, judged=self.judge is not None)
        try:
            self._shape(session, request)
            look.gate()
            batch = await (self._eager(look) if look.eager else self._careful(look))
            cuts = look.cuts(batch)
            decisions = look.decisions(cuts)
            self._commit(session, request, cuts)
            look.note_commit(cuts)
            report = f"cut {sum(each.freed > 0 for each in decisions)} of {len(decisions)} results: {batch.why}"
        except LeftAlone as reason:
            decisions, report = look.decisions([]), f"left alone: {reason}"
        return _outcome(look, before, report, decisions)

    async def _careful(self, look: Pass) -> Batch:
        """The judge is asked only when a cut is due, and the cut must still be due afterwards."""
        batch = look.due()
        unasked = [entry for entry in look.candidates if not opinions.current_opinion(look.session, entry)]
        if self.judge and unasked and look.needs_opinions(batch):
            await opinions.ask(self.judge, look.session, unasked, self.settings.keep_threshold)
            batch = look.due()
        return batch

    async def _eager(self, look: Pass) -> Batch:
        if binds_thinking(look.request.model):
            self.log("warn", EAGER_AND_BOUND)
        if self.judge:
            await opinions.ask(self.judge, look.session, look.candidates, self.settings.keep_threshold)
        return look.at_once()

    def _apply_ledger(self, session: Session, request: Request) -> None:
        try:
            bookkeeping.load(self.ledger, session, request, self.settings.preserve_recent)
        except LedgerError as error:
            if session.ledger_version is None:
                raise
            self.log("warn", f"{error} No new cuts are made.")

    def _shape(self, session: Session, request: Request) -> None:
        if request.occasion is Occasion.SUMMARY:
            raise LeftAlone("the host is writing a summary")
        if self.settings.shape and not request.hold and (cuts := shape_new_results(session, self.settings)):
            self._commit(session, request, cuts)
        if request.occasion is Occasion.ARRIVAL:
            raise LeftAlone("new results are only shaped")

    def _commit(self, session: Session, request: Request, cuts: list[Cut]) -> None:
        try:
            if request.dry_run:
                session.ledger_version = None  # so the next request reads the real cuts again
            else:
                bookkeeping.commit(self.ledger, session, cuts)
        except LedgerError as error:
            self.log("warn", f"{error} No new cuts are made.")
            raise LeftAlone("the ledger cannot be written") from error
        session.set_cuts(session.cuts | {cut.key: cut for cut in cuts})


def _outcome(look: Pass, before: Applied, report: str, decisions: list[Decision]) -> Outcome:
    session, applied = look.session, look.session.applied
    hidden = applied.hidden + session.history.hidden
    changed = [] if applied is before else [at for at in applied.saved if applied.saved[at] != before.saved.get(at)]
    rewrite = timing.rewrite_cost(session, look.cache, min(changed)) if changed else 0
    return Outcome(
        edits=applied.edits,
        report=report,
        tokens=session.tokens,
        hidden=hidden,
        freed=applied.hidden - before.hidden,
        saving=hidden * look.cache.carry - rewrite,
        decisions=decisions,
    )
