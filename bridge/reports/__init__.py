"""Reads the activity file and the ledger for the user. Every title that comes from here has its secrets masked."""

import os
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from jev_transform.errors import InputError, LedgerError
from jev_transform.policy.reasons import worded
from jev_transform.privacy.masking import masked
from jev_transform.service.activity import Activity, Batch, SessionActivity
from jev_transform.sessions.cuts import Action, CutRecord, CutStatus
from jev_transform.store import review
from jev_transform.store.ledger import Ledger, ledger_path

PATIENCE_MS = 2000


class CutReport(Struct, frozen=True):
    """One cut. These names are also its fields in `--json`."""

    id: str
    tool: str
    action: Action
    freed: int
    reason: str
    title: str
    """The tool with its file or command. For a cut that release 0.1.0 made, only the tool until the session goes on."""
    state: str
    """`cut`; `restoring`, once the user has asked for the original; or `restored`.

    It is `summarised` if its call is no longer in the history.
    """
    folded: int = 0
    """For a fold, the number of calls in it."""
    fold: str = ""
    """For a call that is listed beside its fold, the fold's id."""

    @property
    def is_result(self) -> bool:
        return self.action is not Action.DROP_REASONING


class SessionCuts(NamedTuple):
    session: SessionActivity
    cuts: list[CutReport]


class RestoreReport(NamedTuple):
    session: SessionActivity
    cuts: list[CutReport]
    """Those that had not been asked for before."""
    expired: int = 0
    """When all of a session were asked for, the number that stay cut because their originals have expired."""


class ShownCut(NamedTuple):
    session: str
    cut: CutReport
    text: str
    """What stands in for the result, exactly as the model sees it. Empty if nothing does."""


_STATES = {CutStatus.CUT: "cut", CutStatus.WANTED_BACK: "restoring", CutStatus.RESTORED: "restored"}


class Reports:
    """A method raises `InputError` for an unknown session or id, and `LedgerError` for a file that cannot be used."""

    def __init__(self, secrets: tuple[str, ...]) -> None:
        self._secrets = secrets
        self._activity, self._ledger = Activity(), Ledger(ledger_path(), patience_ms=PATIENCE_MS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._activity.close()
        self._ledger.close()

    def sessions(self, since: float = 0, *, with_empty: bool = False) -> list[SessionActivity]:
        """Returns the sessions, the most recent first, with those that have cuts but no figures."""
        found = {each.id: each for each in self._activity.sessions()}
        with suppress(LedgerError):  # The figures are still worth showing, and `doctor` reports the ledger.
            for name, seen in self._ledger.sessions(with_empty=with_empty).items():
                found.setdefault(name, SessionActivity(name, seen=seen))
        recent = [self._without_keys(each) for each in found.values() if each.seen >= since]
        return sorted(recent, key=lambda each: each.seen, reverse=True)

    def session(self, name: str) -> SessionActivity:
        if session := self._activity.session(name):
            return self._without_keys(session)
        if self._ledger.knows(name):
            return SessionActivity(name)
        raise InputError(f"No session {name} has been seen. `jev-compaction status` lists them.")

    def full_id(self, start: str) -> str:
        """Returns the id of the session that the user means by this id, or by its start."""
        with suppress(InputError):
            return self.session(start).id
        matches = [each.id for each in self.sessions() if start and each.id.startswith(start)]
        if len(matches) > 1:
            raise InputError(f"{len(matches)} sessions start with {start}, such as {matches[0]}. Give more of the id.")
        return matches[0] if matches else self.session(start).id

    def cuts(self, name: str, *, with_folded: bool = False) -> SessionCuts:
        """Returns a session's cuts, the oldest first, with those that have been restored."""
        session = self.session(name)
        return SessionCuts(session, self._reports(review.cuts_of(self._ledger, name), session, with_folded))

    def batches(self, name: str) -> list[Batch]:
        return self._activity.batches(name)

    def show(self, marker_id: str, session: str | None) -> ShownCut:
        name, cuts = review.find_cut(self._ledger, marker_id, session, any_copy=True)
        cut = min(cuts, key=lambda each: each.standing)
        whole = [each for each in review.cuts_of(self._ledger, name) if each.fold == cut.fold] if cut.fold else [cut]
        text = "" if cut.standing is CutStatus.RESTORED or cut.is_behind else max(each.text for each in whole)
        return ShownCut(name, self._reports(whole, self._figures_if_any(name))[0], text)

    def restore(self, marker_id: str | None, session: str | None) -> RestoreReport:
        """Asks for one result back, or with no id for all of the session's."""
        name, cuts = review.restore(self._ledger, marker_id, session)
        figures = self._figures_if_any(name)
        asked_for = [replace(each, state="restoring") for each in self._reports(cuts, figures)]
        left = [] if marker_id else review.cuts_of(self._ledger, name)
        expired = sum(
            cut.standing is CutStatus.CUT and bool(cut.text) and not (cut.is_behind or cut.fold) for cut in left
        )
        return RestoreReport(figures, asked_for, expired)

    def _figures_if_any(self, name: str) -> SessionActivity:
        """Looking at a cut, or taking it back, must not depend on the activity file."""
        with suppress(LedgerError):
            return self._activity.session(name) or SessionActivity(name)
        return SessionActivity(name)

    def _without_keys(self, session: SessionActivity) -> SessionActivity:
        """A title is stored masked, but the user's own keys can look like anything."""
        has_key = any(secret in session.title for secret in self._secrets)
        return replace(session, title=masked(session.title, self._secrets)) if has_key else session

    def _reports(self, cuts: list[CutRecord], session: SessionActivity, with_folded: bool = False) -> list[CutReport]:
        """Returns a report for each cut, and a single one for each fold. A call that has left its fold gets its own."""
        folds, reports = defaultdict[str, list[CutRecord]](list), []
        for cut in cuts:
            folds[cut.fold].append(cut)
        carriers = {cut.key: cut for cut in cuts if cut.fold == cut.key and cut.text}
        standings = {key: min(each.standing for each in folds[key]) for key in carriers}
        for cut in cuts:
            if cut.key in carriers:
                staying = [each for each in folds[cut.key] if each.standing is standings[cut.key]]
                reports.append(self._report(replace(cut, standing=standings[cut.key]), staying, session))
            if cut.standing is not standings.get(cut.fold):
                reports.append(self._report(review.own_call(cut), [], session))
            elif with_folded:
                reports.append(replace(self._report(review.own_call(cut), [], session), fold=carriers[cut.fold].id))
        return reports

    def _report(self, cut: CutRecord, fold: list[CutRecord], session: SessionActivity) -> CutReport:
        title = cut.title or cut.tool or "reasoning"
        if len(project := session.project.rstrip("/\\")) > 1:
            title = title.replace(f" {project}{os.sep}", " ")
        title = f"{len(fold):,} calls, among them {title}" if fold else title
        freed = round(sum(each.freed for each in fold or [cut]) * session.token_rate)
        state = "summarised" if cut.is_behind and cut.standing is not CutStatus.RESTORED else _STATES[cut.standing]
        facts = (cut.id, masked(cut.tool, self._secrets), cut.action, freed, worded(cut.reason))
        return CutReport(*facts, masked(title, self._secrets), state, len(fold))
