"""One request, from the history to the edits. It reads like docs/how-it-decides.md."""

from jev_transform import opinions, timing
from jev_transform.cache import Cache, cache_state
from jev_transform.cuts import Action, Cut, Decision
from jev_transform.errors import LedgerError
from jev_transform.history import title_of
from jev_transform.judges import Judge
from jev_transform.ledger import DAY_S, Ledger, Original
from jev_transform.log import Log, discard
from jev_transform.model import binds_thinking
from jev_transform.passes import Pass
from jev_transform.request import Occasion, Outcome, Request
from jev_transform.session import Session
from jev_transform.settings import Settings
from jev_transform.shaping import shape_new_results
from jev_transform.timing import Batch, LeftAlone
from jev_transform.transcript import well_formed


class Engine:
    def __init__(self, settings: Settings, judge: Judge | None, ledger: Ledger, log: Log = discard) -> None:
        """With no `judge`, the local estimate decides alone."""
        self.settings, self.judge, self.ledger, self.log = settings, judge, ledger, log

    async def step(self, session: Session, request: Request) -> Outcome:
        """Raises `LedgerError` only when the session's cuts are unknown, and so cannot be applied."""
        self._load(session, request)
        before = session.applied
        cache = cache_state(session.history, request, self.settings)
        look = Pass(session, request, self.settings, cache)
        try:
            self._shape(session, request)
            look.gate()
            batch = await (self._eager(look) if look.eager else self._careful(look))
            cuts = look.cuts(batch)
            decisions = look.decisions(cuts)
            self._commit(session, request, cuts)
            session.note_commit(for_room=look.room.short)
            report = f"cut {sum(d.freed > 0 for d in decisions)} of {len(decisions)} results: {batch.why}"
        except LeftAlone as reason:
            decisions, report = look.decisions([]) if look.kept else [], f"left alone: {reason}"
        return self._outcome(session, request, cache, before.saved, report, decisions)

    async def _careful(self, look: Pass) -> Batch:
        batch = look.due()
        if self.judge:
            unasked = [e for e in look.candidates if not opinions.current_opinion(look.session, e)]
            if unasked:
                await opinions.ask(self.judge, look.session, unasked, self.settings.keep_threshold)
                batch = look.due()
        return batch

    async def _eager(self, look: Pass) -> Batch:
        if binds_thinking(look.request.model):
            self.log("warn", "This model rejects its thinking once older messages change. Use JEV_MODE=careful.")
        if self.judge:
            await opinions.ask(self.judge, look.session, look.candidates, self.settings.keep_threshold)
        return look.at_once(judged=self.judge is not None)

    def _shape(self, session: Session, request: Request) -> None:
        if request.occasion is Occasion.SUMMARY:
            raise LeftAlone("the host is writing a summary")
        if self.settings.shape and not request.hold and (cuts := shape_new_results(session, self.settings)):
            self._commit(session, request, cuts)
        if request.occasion is Occasion.ARRIVAL:
            raise LeftAlone("new results are only shaped")

    def _load(self, session: Session, request: Request) -> None:
        if session.abilities.stores_cuts:
            session.set_cuts({})
            return
        try:
            self._read_ledger(session, request)
        except LedgerError as error:
            if session.ledger_version is None:
                raise
            self.log("warn", f"{error} No new cuts are made.")

    def _read_ledger(self, session: Session, request: Request) -> None:
        ledger = self.ledger
        if (version := ledger.outside_changes()) != session.ledger_version:
            if not ledger.knows(session.name):
                ledger.inherit(session.name, [*session.history.by_key, *session.history.reasoning_keys.values()])
            session.set_cuts(ledger.cuts(session.name))
            session.ledger_version = version
        if request.occasion is not Occasion.SUMMARY and (undone := session.pinned_cuts(self.settings.preserve_recent)):
            # Left in the ledger, these would come back one by one as they age, and break the cache each time.
            session.set_cuts({key: cut for key, cut in session.cuts.items() if key not in undone})
            ledger.withdraw(session.name, undone)
        if session.cuts and abs(request.now - session.touched_at) > DAY_S * 1000:
            session.touched_at = request.now
            ledger.touch(session.name)

    def _commit(self, session: Session, request: Request, cuts: list[Cut]) -> None:
        """A cut that is not stored would be lost at a restart, so it is not made."""
        entries = [session.history.by_key[cut.key] for cut in cuts if cut.action is not Action.DROP_REASONING]
        originals = [
            Original(entry.digest, title_of(entry.call), well_formed(entry.call.result))
            for entry in (entries if session.abilities.loses_originals else [])
        ]
        try:
            if not request.dry_run:
                self.ledger.commit(session.name, cuts, originals)
        except LedgerError as error:
            self.log("warn", f"{error} No new cuts are made.")
            raise LeftAlone("the ledger cannot be written") from error
        session.set_cuts(session.cuts | {cut.key: cut for cut in cuts})

    def _outcome(
        self,
        session: Session,
        request: Request,
        cache: Cache,
        before: dict[int, int],
        report: str,
        decisions: list[Decision],
    ) -> Outcome:
        applied = session.applied
        changed = [] if applied.saved is before else [at for at in applied.saved if applied.saved[at] != before.get(at)]
        freed = applied.hidden - sum(before.values())
        hidden = applied.hidden + session.history.hidden
        outcome = Outcome(
            edits=applied.edits,
            report=report,
            tokens=session.tokens,
            hidden=hidden,
            freed=freed,
            saving=hidden * cache.carry - timing.rewrite_cost(session, cache, min(changed, default=None)),
            decisions=decisions,
        )
        if request.dry_run:
            session.ledger_version = None
        return outcome
