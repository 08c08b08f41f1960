"""Each session's committed cuts, with their exact text, and the originals that a host would lose.

Times here are the wall clock's, in seconds: they only decide what expires.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from jev_transform.config.environment import state_folder
from jev_transform.conversation.markers import ID_LENGTH
from jev_transform.errors import LedgerError
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.database import Database
from jev_transform.store.migrations import MIGRATIONS

DAY_S = 86_400
IDLE_DAYS = 90
ARCHIVE_BYTES = 256 * 2**20

_CUT_COLUMNS = "key, action, text, tool, freed, reason"


class Original(Struct, frozen=True):
    """A result as it was before it was cut."""

    digest: str
    title: str
    """The tool and the start of its input."""
    text: str


def ledger_path() -> Path:
    return state_folder() / "ledger.sqlite"


class Ledger:
    """Every method raises `LedgerError` when the file cannot be used. With no path, the ledger is in memory."""

    def __init__(self, path: Path | None = None, *, archive_bytes: int = ARCHIVE_BYTES) -> None:
        self._database = Database(path, MIGRATIONS, pragmas="PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        self._archive_bytes = archive_bytes

    def outside_changes(self) -> int:
        """A number that differs whenever another process has written."""
        with self._database.transaction() as db:
            # SQLite's count starts again with each connection.
            return self._database.openings << 32 | int(db.execute("PRAGMA data_version").fetchone()[0])

    def knows(self, session: str) -> bool:
        with self._database.transaction() as db:
            return db.execute("SELECT 1 FROM sessions WHERE id = ?", [session]).fetchone() is not None

    def cuts(self, session: str) -> dict[str, CutRecord]:
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT {_CUT_COLUMNS} FROM cuts WHERE session = ? ORDER BY rowid", [session])
            return {key: CutRecord(key, Action(action), *rest) for key, action, *rest in rows}

    def inherit(self, session: str, keys: Collection[str]) -> None:
        """Gives a new session the cuts of the one that it was forked from: the one that matches best."""
        wanted = "key IN (SELECT value FROM json_each(:keys))"
        parent = f"""SELECT session FROM cuts JOIN sessions ON id = session WHERE {wanted}
                     GROUP BY session ORDER BY count(*) DESC, seen DESC LIMIT 1"""
        with self._database.transaction() as db:
            _touch(db, session)
            db.execute(
                f"""INSERT OR IGNORE INTO cuts SELECT :session, {_CUT_COLUMNS} FROM cuts
                    WHERE session = ({parent}) AND {wanted}""",
                {"session": session, "keys": json.dumps(list(keys))},
            )

    def commit(self, session: str, cuts: Iterable[CutRecord], originals: Sequence[Original] = ()) -> None:
        """Stores all of it or nothing. A stored cut only ever gives way to one that frees more."""
        with self._database.transaction() as db:
            _touch(db, session)
            db.executemany(
                """INSERT INTO cuts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   action = excluded.action, text = excluded.text, freed = excluded.freed,
                   reason = excluded.reason WHERE excluded.freed > freed""",
                [(session, c.key, c.action.value, c.text, c.tool, c.freed, c.reason) for c in cuts],
            )
            if originals:
                self._archive(db, session, originals)

    def withdraw(self, session: str, keys: Iterable[str]) -> None:
        with self._database.transaction() as db:
            db.executemany("DELETE FROM cuts WHERE session = ? AND key = ?", [(session, key) for key in keys])

    def originals(self, session: str, marked: Collection[str] = ()) -> list[Original]:
        """What the session archived, and, for a fork, the originals of the ids in its own markers."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT digest, title, text FROM archive WHERE session = ?
                   OR substr(digest, 1, ?) IN (SELECT value FROM json_each(?)) ORDER BY rowid""",
                [session, ID_LENGTH, json.dumps(list(marked))],
            )
            return [Original(*row) for row in rows]

    def touch(self, session: str) -> None:
        with self._database.transaction() as db:
            _touch(db, session)

    def forget(self, session: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM sessions WHERE id = ?", [session])

    def expire(self, now: float) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM sessions WHERE seen < ?", [now - IDLE_DAYS * DAY_S])

    def close(self) -> None:
        self._database.close()

    def _archive(self, db: sqlite3.Connection, session: str, originals: Sequence[Original]) -> None:
        rows = [(session, o.digest, len(o.text.encode()), o.title, o.text) for o in originals]
        if sum(row[2] for row in rows) > self._archive_bytes:
            raise LedgerError(f"These results do not fit the archive's {self._archive_bytes:,} bytes.")
        db.executemany("INSERT OR REPLACE INTO archive VALUES (?, ?, ?, ?, ?)", rows)
        db.execute(
            """DELETE FROM archive WHERE rowid IN (SELECT id FROM (
               SELECT rowid AS id, sum(size) OVER (ORDER BY rowid DESC) AS newer FROM archive
               ) WHERE newer > ?)""",
            [self._archive_bytes],
        )


def _touch(db: sqlite3.Connection, session: str) -> None:
    db.execute(
        "INSERT INTO sessions VALUES (?, ?) ON CONFLICT DO UPDATE SET seen = excluded.seen", [session, time.time()]
    )
