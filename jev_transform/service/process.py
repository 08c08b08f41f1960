"""What every way in shares within one process: the files, Jev's connections, the sessions in memory, and upkeep."""

import atexit
import os
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING
from weakref import WeakSet, ref

from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError
from jev_transform.service.cache import SessionCache
from jev_transform.store.ledger import Ledger, ledger_path

if TYPE_CHECKING:
    from jev_transform.judges.jev.judge import Line
    from jev_transform.service.activity import Activity

FIRST_ROUND_S = 0.5
BETWEEN_STEPS_S = 0.05
"""Requests and other processes get their turn at the ledger during this pause."""
BETWEEN_ROUNDS_S = 600
LAST_ROUND_S = 0.1


class Service:
    """Get it from `service()`. It is thread-safe, and survives a fork."""

    def __init__(self, patience_ms: int) -> None:
        self.sessions = SessionCache()
        self.lines: dict[Hashable, Line] = {}
        self.warned: dict[str, object] = {}
        """The warnings that the user has seen."""
        self._patience_ms = patience_ms
        self._ledger: Ledger | None = None
        self._activity: Activity | None = None
        self._retention: Settings | None = None
        self._housekeeper: threading.Thread | None = None
        _services.add(self)

    @property
    def ledger(self) -> Ledger:
        """The ledger on disk. Like `activity`, it raises `LedgerError` for a user with no home folder."""
        self._ledger = self._ledger or Ledger(ledger_path(), patience_ms=self._patience_ms)
        return self._ledger

    @property
    def activity(self) -> "Activity":
        from jev_transform.service.activity import Activity  # The answer to a shim's hello need not wait for it.

        self._activity = self._activity or Activity()
        return self._activity

    def keep_house(self, retention: Settings | None = None) -> None:
        """Starts the thread that lets idle sessions go from memory. Given settings, it expires stored ones too."""
        self._retention = retention or self._retention
        if not (self._housekeeper and self._housekeeper.is_alive()):
            # Python 3.15 lets a weak reference with no callback reach an object whose files are already being closed.
            gone: SimpleQueue[object] = SimpleQueue()
            arguments = [ref(self, gone.put), gone]
            self._housekeeper = threading.Thread(target=_keep_house, args=arguments, name="jev-tidy", daemon=True)
            self._housekeeper.start()

    def tidy(self) -> bool:
        """Takes one small step of housekeeping, and returns whether there is more to do."""
        self.sessions.trim()
        with suppress(LedgerError):  # A request will report what is wrong with the ledger.
            if settings := self._retention:
                ledger, days = self.ledger, settings.retention_days
                return ledger.tidy(days, settings.archive_max_bytes) or self.activity.tidy(ledger.trusted_time(), days)
        return False

    def forget(self, name: str) -> None:
        """Deletes all that is kept of a session."""
        if session := self.sessions.drop(name):
            session.is_deleted = True
        with suppress(LedgerError):
            self.activity.forget(name)
        self.ledger.forget(name)


_services: WeakSet[Service] = WeakSet()
_current: dict[tuple[Path | None, int], Service] = {}


def service(patience_ms: int) -> Service:
    """Returns this process's service, whose requests wait this long for a locked ledger. A new HOME gets a new one."""
    try:
        key: tuple[Path | None, int] = (state_folder(), patience_ms)
    except LedgerError:
        key = (None, patience_ms)
    for other in _current.keys() - {key}:
        _current.pop(other, None)
    return _current.get(key) or _current.setdefault(key, Service(patience_ms))


@atexit.register
def tidy_before_exit() -> None:
    """Takes a few last steps of housekeeping. A short-lived program or worker would otherwise never tidy."""
    deadline = time.monotonic() + LAST_ROUND_S
    for each in list(_current.values()):
        while each.tidy() and time.monotonic() < deadline:
            pass


def _keep_house(owner: "ref[Service]", gone: SimpleQueue[object]) -> None:
    pause = FIRST_ROUND_S
    while True:
        with suppress(Empty):
            gone.get(timeout=pause)
        if not (each := owner()):
            return
        pause = BETWEEN_STEPS_S if each.tidy() else BETWEEN_ROUNDS_S
        del each  # A service that nobody else uses must not be kept alive by this thread.


def _after_fork() -> None:
    """Drops what belonged to the parent's threads. The databases look after themselves."""
    for each in _services:
        each.sessions.after_fork()
        each.lines.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
