"""What a named conversation does besides being cut: it shows in `status`, and old sessions expire."""

import os
import threading
import time
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from jev_transform.activity import Activity
from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.outcome import Outcome
from jev_transform.store.ledger import Ledger, ledger_path

TIDY_EVERY_S = 3600
PAUSE_S = 0.05
"""Between two steps of housekeeping, requests get their turn at the ledger's lock."""


class _Upkeep:
    """One for each process, so that all of its conversations share one connection and one round of housekeeping."""

    def __init__(self) -> None:
        self.activity = Activity()
        self.project = str(Path.cwd())
        self._path = ledger_path()
        self._due = time.monotonic()

    def tidy_if_due(self, settings: Settings) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + TIDY_EVERY_S
            threading.Thread(target=self._tidy, args=[settings], name="jev-tidy", daemon=False).start()

    def _tidy(self, settings: Settings) -> None:
        """A program that is ending waits for one step at most, so even short programs get the work done in time."""
        days = settings.retention_days
        with suppress(LedgerError), closing(Ledger(self._path)) as ledger:
            while ledger.tidy(days, settings.archive_max_bytes) or self.activity.tidy(ledger.trusted_time(), days):
                if not threading.main_thread().is_alive():
                    return
                time.sleep(PAUSE_S)


@lru_cache(maxsize=1)
def _upkeep(folder: Path, process: int) -> _Upkeep:
    """A forked process must not use its parent's connection, so the arguments tell the two apart."""
    return _Upkeep()


def note_request(name: str, host: str, outcome: Outcome, settings: Settings) -> None:
    with suppress(LedgerError, OSError):  # No cut depends on any of this.
        upkeep = _upkeep(state_folder(), os.getpid())
        upkeep.tidy_if_due(settings)
        model = replace(outcome.model, context_limit=settings.context_limit or outcome.model.context_limit)
        upkeep.activity.note_request(name, host, model, outcome, project=upkeep.project)
