"""A private, versioned SQLite file. One that we cannot use is reported, and never replaced."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jev_transform.errors import LedgerError

BUSY_TIMEOUT_S = 0.5


class Database:
    """Opens on first use, so that a failure now does not rule out success later. No path: in memory."""

    def __init__(self, path: Path | None, version: int, schema: str, *, pragmas: str = "") -> None:
        self.path = path
        self._version = version
        self._schema = schema
        self._pragmas = pragmas
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._open()
            with self._connection:
                yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise LedgerError(f"{self.path} cannot be used: {error}.") from error

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        connection = sqlite3.connect(self.path or ":memory:", BUSY_TIMEOUT_S, check_same_thread=False)
        try:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > self._version:
                raise LedgerError(f"{self.path} was written by a newer jev-compaction. Upgrade this one.")
            connection.executescript(self._pragmas)
            if found == 0:
                stamp = f"PRAGMA user_version = {self._version}"
                connection.executescript(f"BEGIN IMMEDIATE; {self._schema}; {stamp}; COMMIT")
        except BaseException:
            connection.close()
            raise
        return connection
