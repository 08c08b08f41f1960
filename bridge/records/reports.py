"""Reads the activity file and the ledger for the user. Every title that comes from here has its secrets masked."""

import os
from contextlib import suppress
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from jev_transform.activity import Activity, SessionActivity
from jev_transform.errors import InputError, LedgerError
from jev_transform.privacy.masking import masked
from jev_transform.sessions.cuts import Action, CutRecord, Standing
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
    """`cut`; `restoring`, once the user has asked for the original; or `restored`."""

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


_STATES = {Standing.CUT: "cut", Standing.WANTED_BACK: "restoring", Standing.RESTORED: "restored"}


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

    def sessions(self, since: float = 0) -> list[SessionActivity]:
        """The most recent first. They include sessions that have cuts in the ledger but no figures."""
        found = {each.id: each for each in self._activity.sessions()}
        with suppress(LedgerError):  # The figures are still worth showing, and `doctor` reports the ledger.
            for name, seen, _ in self._ledger.sessions():
                found.setdefault(name, SessionActivity(name, seen=seen))
        recent = [self._without_keys(each) for each in found.values() if each.seen >= since]
        return sorted(recent, key=lambda each: each.seen, reverse=True)

    def session(self, name: str) -> SessionActivity:
        if session := self._activity.session(name):
            return self._without_keys(session)
        if self._ledger.knows(name):
            return SessionActivity(name)
        raise InputError(f"No session {name} has been seen. `jev-compaction status` lists them.")

    def cuts(self, name: str) -> SessionCuts:
        """The oldest first, with those that have been restored."""
        session = self.session(name)
        return SessionCuts(session, [self._report(cut, session) for cut in review.cuts_of(self._ledger, name)])

    def show(self, marker_id: str, session: str | None) -> ShownCut:
        name, cuts = review.find_cut(self._ledger, marker_id, session, any_copy=True)
        cut = min(cuts, key=lambda each: each.standing)
        text = "" if cut.standing is Standing.RESTORED else cut.text
        return ShownCut(name, self._report(cut, self._figures_if_any(name)), text)

    def restore(self, marker_id: str | None, session: str | None) -> RestoreReport:
        """With no id, all of the session's results."""
        name, cuts = review.restore(self._ledger, marker_id, session)
        figures = self._figures_if_any(name)
        asked_for = [replace(self._report(cut, figures), state="restoring") for cut in cuts]
        left = [] if marker_id else review.cuts_of(self._ledger, name)
        expired = sum(cut.standing is Standing.CUT and cut.action is not Action.DROP_REASONING for cut in left)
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

    def _report(self, cut: CutRecord, session: SessionActivity) -> CutReport:
        title = cut.title or cut.tool or "reasoning"
        if len(project := session.project.rstrip("/\\")) > 1:
            title = title.replace(f" {project}{os.sep}", " ")
        facts = (cut.id, masked(cut.tool, self._secrets), cut.action, cut.freed, cut.reason)
        return CutReport(*facts, masked(title, self._secrets), _STATES[cut.standing])
