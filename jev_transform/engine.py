"""Carries out the plan for one request. Only this module asks the judge, stores cuts and applies them."""

import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.judges import HostedJudge, Judge, SimilarLines
from jev_transform.judges.waiting import wait_for_jev, wait_for_own_judge
from jev_transform.log import Log, discard
from jev_transform.outcome import Outcome, outcome_of
from jev_transform.policy import reasons, thinking, write_guard
from jev_transform.policy.answers import Ask, Cut, Wait
from jev_transform.policy.opinions import inquiry_about, opinions_from, pacing_after
from jev_transform.policy.plan import plan
from jev_transform.provider.catalogue import limit_within, with_list_prices
from jev_transform.provider.model import LOCAL
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import CutStatus
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping
from jev_transform.store.ledger import Ledger
from jev_transform.timing.room import limit_of
from jev_transform.transcript.messages import Call
from jev_transform.transcript.paths import resolved
from jev_transform.transcript.writes import may_be_refused
from jev_transform.tuning import STRENGTHS, Tuning, for_few_cuts, for_local_models

NEAR_TIER_TOKENS = 60_000
"""From this size on we look up whether the model has a dearer price tier. The lowest starts at 100,000."""


class Engine:
    def __init__(
        self, settings: Settings, judge: Judge | None, ledger: Ledger, log: Log = discard, tuning: Tuning | None = None
    ) -> None:
        """With no `judge`, the local estimate decides alone."""
        self.judge, self.ledger, self.log = judge, ledger, log
        self.tuning = replace(tuning or STRENGTHS[settings.strength], settings=settings)

    def step(self, session: Session, request: Request, on_ask: Callable[[], None] = lambda: None) -> Outcome:
        """Applies the earlier cuts, and makes the new ones that the plan calls for.

        It raises `LedgerError` only if the earlier cuts are unknown.
        `on_ask` is called before the judge is asked, so that whoever waits for the answer can allow more time.
        """
        self._apply_earlier_cuts(session, request)
        model = with_list_prices(request.model, large=session.tokens > NEAR_TIER_TOKENS)
        if (window := session.scale.window) and session.scale.window_of == model.id:
            request = replace(request, was_too_large=True)
            model = replace(
                model, window=window, context_limit=min(model.context_limit or window, limit_within(window))
            )
        tuning = for_local_models(self.tuning) if model.family is LOCAL else self.tuning
        if session.abilities.cuts_deeply and (limit := limit_of(replace(request, model=model), tuning)):
            tuning = for_few_cuts(tuning, limit)
        session.withdraw(thinking.required_again(session, replace(request, model=model)))
        session.spells_out_markers = model.family is LOCAL
        session.measure(model, trusts_usage=request.trusts_usage)
        session = copy(session) if request.dry_run else session
        life = self.tuning.settings.cache_ttl_s or max(model.cache_life_s, session.scale.cache_life_s)
        request = replace(request, model=replace(model, cache_life_s=life), has_judge=self.judge is not None)
        request = replace(request, trigger=Trigger.FULL) if request.trigger is Trigger.DEEP else request
        before = session.applied
        if not (session.has_bound_thinking or request.dry_run) and thinking.may_bind(request):
            self._begin_binding(session, request)
        while True:
            answer = plan(session, request, tuning)
            if isinstance(answer, Cut) and not self._make_cuts(session, request, answer):
                answer = Wait(reasons.LedgerUnwritable(), session.pacing)
            session.pacing = answer.pacing
            if isinstance(answer, Ask):
                on_ask()
                request = (self._ask_about_runs if answer.runs else self._ask)(session, request, answer)
            elif not isinstance(answer.reason, reasons.Repetitive | reasons.Restoring):  # Other cuts may follow these.
                restores = bookkeeping.restores(self.ledger, session)
                return outcome_of(answer, session, request, before, restores, self.tuning)

    def refusal(self, session: Session, call: Call) -> write_guard.Refusal | None:
        """Returns why this call must not run, if it would carry a cut into the user's data."""
        if not may_be_refused(call):
            return None
        with suppress(LedgerError):
            bookkeeping.read(self.ledger, session)
        return write_guard.refusal(session, call, partial(_is_gone, session.directory))

    def _begin_binding(self, session: Session, request: Request) -> None:
        """Remembers that this session's thinking is bound, and leaves out any that earlier cuts have made stale."""
        stale = thinking.left_stale(session, request)
        if not stale or self._make_cuts(session, request, Cut(tuple(stale), reasons.BoundToACut(), session.pacing)):
            session.has_bound_thinking = True
            with suppress(LedgerError):
                self.ledger.note_binding(session.name)

    def _apply_earlier_cuts(self, session: Session, request: Request) -> None:
        try:
            bookkeeping.load(self.ledger, session, request, self.tuning.settings)
        except LedgerError as error:
            if session.ledger_version is None:
                raise
            self.log("warn", f"{error} No new cuts are made.")

    def _ask(self, session: Session, request: Request, ask: Ask) -> Request:
        assert self.judge
        inquiry, is_hosted = inquiry_about(session, ask.candidates), isinstance(self.judge, HostedJudge)
        question = partial(self.judge.score, inquiry.messages, list(inquiry.candidates.values()))
        scores = (wait_for_jev if is_hosted else wait_for_own_judge)(question)
        opinions = opinions_from(scores, inquiry, session, self.tuning)
        session.opinions = {
            key: old for key, old in session.opinions.items() if key not in inquiry.candidates
        } | opinions
        session.pacing = pacing_after(len(opinions), inquiry, session.pacing)
        if opinions and not request.dry_run:
            with suppress(LedgerError):  # The worst that can follow is that the judge is asked again.
                self.ledger.note_opinions(session.name, opinions)
        return replace(request, asked=True, judge_failed=is_hosted and len(opinions) < len(inquiry.candidates))

    def _ask_about_runs(self, session: Session, request: Request, ask: Ask) -> Request:
        if not isinstance(self.judge, HostedJudge):
            return request
        calls = [(session.history.by_key[key].call, lines) for key, lines in ask.runs]
        runs = [SimilarLines(call, call.result.split("\n")[lines.start : lines.stop]) for call, lines in calls]
        routine = wait_for_jev(partial(self.judge.routine_runs, session.name, session.history.messages, runs))
        return replace(request, routine_runs=tuple(ask.runs[index] for index in sorted(routine)))

    def _make_cuts(self, session: Session, request: Request, cut: Cut) -> bool:
        """A cut that is not stored would be lost at the next restart, so it is made only once the ledger has it."""
        try:
            cuts = cut.cuts if request.dry_run else bookkeeping.commit(self.ledger, session, cut.cuts)
        except LedgerError as error:
            self.log("warn", f"{error} No new cuts are made.")
            return False
        records = {record.key: record for record in cuts}
        # A fold can take in a result that the host has stored as cut, which now has another key.
        stored_as = {cut.key: entry.key for entry, cut in session.stand_ins() if cut and entry.marked}
        session.set_records(session.records | records)
        new = {stored_as.get(key, key): each for key, each in records.items() if each.standing is CutStatus.CUT}
        session.set_cuts(session.cuts | new)
        return True


def _is_gone(project: str, path: str) -> bool:
    """Tells whether the disk shows that there is no such file. We trust it only inside a project that is there."""
    is_inside = bool(project) and path.startswith(f"{resolved(project, '')}/")
    return is_inside and os.path.isdir(project) and not os.path.lexists(path)  # noqa: PTH112 (`Path` may raise)
