"""A private, versioned SQLite file. One that we cannot use is reported, and never replaced."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from weakref import WeakSet

from jev_transform.errors import LedgerError

Migration = Sequence[str]
"""The SQL statements that lead from one format to the next."""

PATIENCE_MS = 500
HURRY_S = 5
"""For this long after a failure we wait for no lock, because the waits of many sessions would add up.

A caller that asks for more than the usual patience has no deadline to keep, and always waits.
"""

_LOCKS: dict[Path, "threading.RLock"] = {}
"""The threads of one process queue for a file here. SQLite lets them poll, and an unlucky one would never get in."""
_DATABASES: "WeakSet[Database]" = WeakSet()
_listing = threading.RLock()
_held_for_fork = ExitStack()
_abandoned: list[sqlite3.Connection] = []


class Database:
    """Opens on first use, and again after a failure, so that a mended file is picked up.

    With no path, the database is in memory.
    """

    def __init__(
        self, path: Path | None, migrations: Sequence[Migration], *, pragmas: str = "", patience_ms: int = PATIENCE_MS
    ) -> None:
        self.path = path
        self.openings = 0
        self._migrations = migrations
        self._pragmas = pragmas
        self._patience_ms = patience_ms
        self._hurry_until = 0.0
        self._connection: sqlite3.Connection | None = None
        self._lock = _LOCKS.setdefault(path, threading.RLock()) if path else threading.RLock()
        with _listing:
            _DATABASES.add(self)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        if not self._lock.acquire(timeout=2 * self._patience_ms / 1000 if self._patience_ms > PATIENCE_MS else -1):
            raise LedgerError(f"{self.path} cannot be used: database is locked.")
        try:
            if self._connection:
                self._begin(self._connection)
            else:
                self._connection = self._open()
            with self._connection:
                yield self._connection
        except (sqlite3.Error, OSError, ValueError) as error:
            if self.path:
                self.close()
            self._hurry_until = time.monotonic() + (HURRY_S if self._patience_ms <= PATIENCE_MS else 0)
            raise LedgerError(f"{self.path or 'The ledger'} cannot be used: {error}.") from error
        finally:
            self._lock.release()

    def owners_of(self, columns: Mapping[str, str], matches: Callable[[str], bool]) -> set[str]:
        """Returns the first value of each row in which a value matches. `columns` lists those to read, by table."""
        with self.transaction() as db:
            rows = (row for table, names in columns.items() for row in db.execute(f"SELECT {names} FROM {table}"))
            return {row[0] for row in rows if any(map(matches, row))}

    def rewrite(self) -> None:
        """Writes the file afresh and empties its write-ahead log, since both can hold rows that were deleted."""
        with self.transaction() as db:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another program is reading it")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        # Closing holds SQLite's own locks, so it must not happen in another thread while the process forks.
        if self._connection:
            _abandoned.append(self._connection)
        if _listing.acquire(blocking=False):
            while _abandoned:
                _abandoned.pop().close()
            _listing.release()

    def _open(self) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        connection = sqlite3.connect(
            self.path or ":memory:",
            timeout=self._patience_ms / 1000,
            isolation_level="IMMEDIATE",
            check_same_thread=False,
        )
        try:
            found = self._begin(connection)
            if not found:  # Only a new file can be made to shrink in steps.
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.executescript(self._pragmas)
            while found < len(self._migrations):
                found = self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self.openings += 1
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> int:
        """Takes the next step in one transaction, unless another process has just done so. Returns the new format."""
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            found = self._begin(connection)
            if found == len(self._migrations):
                return found
            for statement in self._migrations[found]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {found + 1}")
        return found + 1

    def _begin(self, connection: sqlite3.Connection) -> int:
        """The file's format. A newer release may raise it at any time, so every transaction looks."""
        if self._hurry_until:  # Until a first failure, the connection keeps the patience that it was opened with.
            patience_ms = self._patience_ms if time.monotonic() > self._hurry_until else 0
            connection.execute(f"PRAGMA busy_timeout = {patience_ms}")
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > len(self._migrations):
            self.close()
            raise LedgerError(f"{self.path} was written by a newer jev-compaction. Upgrade this one.")
        return found


def _prepare_for_fork() -> None:
    """Lets every transaction end, and closes the files. A child would otherwise inherit locks that nobody releases."""
    _listing.acquire()
    for database in list(_DATABASES):
        _held_for_fork.enter_context(database._lock)
        if database.path:
            database.close()


def _carry_on() -> None:
    _held_for_fork.close()
    _listing.release()  # Only now may another thread that forks use the stack.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_for_fork, after_in_parent=_carry_on, after_in_child=_carry_on)
