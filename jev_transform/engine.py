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
from jev_transform.policy.view import Judging, View, view_of
from jev_transform.provider.catalogue import limit_within, with_list_prices
from jev_transform.provider.model import LOCAL
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping
from jev_transform.store.ledger import Ledger
from jev_transform.timing.room import was_refused
from jev_transform.transcript.messages import Call
from jev_transform.transcript.paths import resolved
from jev_transform.transcript.writes import may_be_refused
from jev_transform.tuning import STRENGTHS, Tuning, for_local_models

ONLY_FOR_ROOM = "New cuts are made only when room is short."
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

        It raises `LedgerError` only if the earlier cuts are unknown, and the request can go out without any.
        `on_ask` is called before the judge is asked, so that whoever waits for the answer can allow more time.
        """
        unreadable = self._apply_earlier_cuts(session, request)
        view = self._first_view(session, request)
        if unreadable and not (session.unstored or _must_cut_anyway(view)):
            raise unreadable
        before = view.session.applied
        if not (session.has_bound_thinking or request.dry_run) and thinking.may_bind(view):
            self._begin_binding(view)
        while True:
            view = view if view.session.applied is before else view.updated()
            answer = plan(view)
            if isinstance(answer, Cut) and not self._make_cuts(view, answer):
                answer = Wait(reasons.LedgerUnwritable(), view.session.pacing)
            view.session.pacing = answer.pacing
            if isinstance(answer, Ask):
                on_ask()
                view = view._replace(judging=(self._ask_about_runs if answer.runs else self._ask)(view, answer))
            elif not isinstance(answer.reason, reasons.Refilled | reasons.Repetitive | reasons.Restoring):
                view = view if view.session.applied is before else view.updated()
                return outcome_of(answer, view, before, bookkeeping.restores(self.ledger, view.session))

    def refusal(self, session: Session, call: Call) -> write_guard.Refusal | None:
        """Returns why this call must not run, if it would carry a cut into the user's data."""
        if not may_be_refused(call):
            return None
        with suppress(LedgerError):
            bookkeeping.read(self.ledger, session)
        return write_guard.refusal(session, call, partial(_is_gone, session.directory))

    def _apply_earlier_cuts(self, session: Session, request: Request) -> LedgerError | None:
        """Returns the ledger's error if it has never been read."""
        try:
            bookkeeping.load(self.ledger, session, request, self.tuning.settings)
        except LedgerError as error:
            if session.ledger_version is None:
                return error
            self.log("warn", f"{error} {ONLY_FOR_ROOM}")
        return None

    def _first_view(self, session: Session, request: Request) -> View:
        """Completes what is known of the model, and learns from the newest usage. A dry run gets a copy to change."""
        listed = with_list_prices(request.model, large=session.tokens > NEAR_TIER_TOKENS)
        tuning = for_local_models(self.tuning) if listed.family is LOCAL else self.tuning
        session.withdraw(thinking.required_again(session, listed))
        session.spells_out_markers = listed.family is LOCAL
        session.measure(listed, trusts_usage=request.trusts_usage)
        life = tuning.settings.cache_ttl_s or max(listed.cache_life_s, session.scale.cache_life_s)
        model = replace(listed, cache_life_s=life)
        if was_refused(session, model):
            window = session.scale.window
            model = replace(
                model, window=window, context_limit=min(model.context_limit or window, limit_within(window))
            )
        judging = Judging(has_a_say=self.judge is not None)
        return view_of(copy(session) if request.dry_run else session, request, model, tuning, judging)

    def _begin_binding(self, view: View) -> None:
        """Remembers that this session's thinking is bound, and leaves out any that earlier cuts have made stale."""
        session, stale = view.session, thinking.left_stale(view)
        if not stale or self._make_cuts(view, Cut(tuple(stale), reasons.BoundToACut(), session.pacing)):
            session.has_bound_thinking = True
            with suppress(LedgerError):
                self.ledger.note_binding(session.name)

    def _ask(self, view: View, ask: Ask) -> Judging:
        assert self.judge
        session = view.session
        inquiry, is_hosted = inquiry_about(session, ask.candidates), isinstance(self.judge, HostedJudge)
        question = partial(self.judge.score, inquiry.messages, list(inquiry.candidates.values()))
        scores = (wait_for_jev if is_hosted else wait_for_own_judge)(question)
        opinions = opinions_from(scores, inquiry, session, self.tuning)
        kept = {key: old for key, old in session.opinions.items() if key not in inquiry.candidates}
        session.opinions, session.pacing = kept | opinions, pacing_after(len(opinions), inquiry, session.pacing)
        if opinions and not view.request.dry_run:
            with suppress(LedgerError):  # The worst that can follow is that the judge is asked again.
                self.ledger.note_opinions(session.name, opinions)
        return view.judging._replace(was_asked=True, has_failed=is_hosted and len(opinions) < len(inquiry.candidates))

    def _ask_about_runs(self, view: View, ask: Ask) -> Judging:
        if not isinstance(self.judge, HostedJudge):
            return view.judging
        session = view.session
        calls = [(session.history.by_key[key].call, lines) for key, lines in ask.runs]
        runs = [SimilarLines(call, call.result.split("\n")[lines.start : lines.stop]) for call, lines in calls]
        routine = wait_for_jev(partial(self.judge.routine_runs, session.name, session.history.messages, runs))
        return view.judging._replace(routine_runs=tuple(ask.runs[index] for index in sorted(routine)))

    def _make_cuts(self, view: View, cut: Cut) -> bool:
        """A cut that is not stored would be lost at the next restart, so it is made only if the request needs it."""
        session, cuts = view.session, list(cut.cuts)
        try:
            cuts = cuts if view.request.dry_run else bookkeeping.commit(self.ledger, session, cuts)
        except LedgerError as error:
            self.log("warn", f"{error} {ONLY_FOR_ROOM}")
            if not (_must_cut_anyway(view) or cut.reason == reasons.Refilled()):
                return False
            session.unstored = session.unstored | {each.key: each for each in cuts}
        session.add_records(cuts)
        return True


def _must_cut_anyway(view: View) -> bool:
    """Where the host would lose the originals, its summary is safer than a cut whose originals we cannot keep."""
    return (view.room.short or view.room.heavy) and not view.session.abilities.loses_originals


def _is_gone(project: str, path: str) -> bool:
    """Tells whether the disk shows that there is no such file. We trust it only inside a project that is there."""
    is_inside = bool(project) and path.startswith(f"{resolved(project, '')}/")
    return is_inside and os.path.isdir(project) and not os.path.lexists(path)  # noqa: PTH112 (`Path` may raise)
