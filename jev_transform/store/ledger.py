"""Each session's cuts with their exact text, the judge's answers, and the originals that a host would lose.

Times here are the wall clock's, in seconds: they only decide what expires.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from jev_transform.config.environment import state_folder
from jev_transform.conversation.markers import ID_LENGTH
from jev_transform.errors import LedgerError
from jev_transform.sessions.cuts import Action, CutRecord, Standing
from jev_transform.sessions.session import Opinion
from jev_transform.store import forks, housekeeping
from jev_transform.store.database import PATIENCE_MS, Database
from jev_transform.store.migrations import MIGRATIONS

DAY_S = 86_400
IDLE_DAYS = 90
ARCHIVE_BYTES = 256 * 2**20

DOUBTFUL_DAYS = 7
"""When the clock is this far ahead of the file's last change, it may be wrong, and nothing expires for as long."""

_CUT_COLUMNS = "key, action, text, tool, freed, reason, title, paths, distance, lineage, standing"
_KEY_STARTS = "(key BETWEEN :id AND :id || 'g' OR key BETWEEN 'reasoning-' || :id AND 'reasoning-' || :id || 'g')"


class Original(Struct, frozen=True):
    """A result as it was before it was cut."""

    digest: str
    title: str
    """The tool and the start of its input."""
    text: str

    @property
    def id(self) -> str:
        return self.digest[:ID_LENGTH]


def ledger_path() -> Path:
    return state_folder() / "ledger.sqlite"


class Ledger:
    """Every method raises `LedgerError` when the file cannot be used. With no path, the ledger is in memory."""

    def __init__(
        self, path: Path | None = None, *, archive_bytes: int = ARCHIVE_BYTES, patience_ms: int = PATIENCE_MS
    ) -> None:
        """`patience_ms` is how long to wait for another process's lock."""
        pragmas = "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
        self._database = Database(path, MIGRATIONS, pragmas=pragmas, patience_ms=patience_ms)
        self._archive_bytes = archive_bytes
        self._own_changes = 0
        self._opened_at = (time.time(), time.monotonic())
        self._clock_jumped, self._written_at = False, 0.0
        with suppress(OSError):
            self._written_at = path.stat().st_mtime if path else 0
            self._clock_jumped = bool(path and time.time() - self._written_at > DOUBTFUL_DAYS * DAY_S)

    def outside_changes(self) -> int:
        """A number that differs whenever another process has written, or a restore has been asked for."""
        with self._database.transaction() as db:
            # SQLite's count starts again with each connection.
            return (
                self._database.openings << 32 | int(db.execute("PRAGMA data_version").fetchone()[0]) + self._own_changes
            )

    def knows(self, session: str) -> bool:
        with self._database.transaction() as db:
            return db.execute("SELECT 1 FROM sessions WHERE id = ?", [session]).fetchone() is not None

    def sessions(self) -> list[tuple[str, float, int]]:
        """The name, last use and number of cuts of each session that has any, the newest first."""
        with self._database.transaction() as db:
            query = "SELECT id, seen, count(*) FROM sessions JOIN cuts ON session = id GROUP BY id ORDER BY seen DESC"
            return db.execute(query).fetchall()

    def sessions_with(self, start_of_id: str) -> list[str]:
        """The sessions that have such a cut, the newest first."""
        with self._database.transaction() as db:
            query = (
                f"SELECT id FROM sessions WHERE id IN (SELECT session FROM cuts WHERE {_KEY_STARTS}) ORDER BY seen DESC"
            )
            return [name for (name,) in db.execute(query, {"id": start_of_id})]

    def records(self, session: str) -> dict[str, CutRecord]:
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT {_CUT_COLUMNS} FROM cuts WHERE session = ? ORDER BY rowid", [session])
            return {row[0]: _record(row) for row in rows}

    def cuts(self, session: str) -> dict[str, CutRecord]:
        """The records that have not been restored."""
        return {key: cut for key, cut in self.records(session).items() if cut.standing is not Standing.RESTORED}

    def inherit(self, session: str, keys: Collection[str], lineage: Sequence[str]) -> None:
        """Notes how a new session begins, and gives it the cuts of the one that it was forked from."""
        with self._database.transaction() as db:
            parent, shared = forks.inheritance(db, keys, lineage)
            self._touch(db, session)
            db.execute("UPDATE sessions SET first_history = ? WHERE id = ?", [lineage[-1] if lineage else "", session])
            db.execute(
                f"""INSERT OR IGNORE INTO cuts SELECT ?, {_CUT_COLUMNS} FROM cuts
                    WHERE session = ? AND key IN (SELECT value FROM json_each(?))""",
                [session, parent, json.dumps(shared)],
            )

    def adopt(self, session: str, ids: Collection[str]) -> None:
        """Where the host stores cuts, a fork begins with markers. This gives it the records behind them."""
        if not ids:
            return
        with self._database.transaction() as db:
            self._touch(db, session)
            db.executemany(
                f"""INSERT OR IGNORE INTO cuts SELECT :session, {_CUT_COLUMNS.replace("standing", "0")} FROM cuts
                    WHERE {_KEY_STARTS} ORDER BY rowid DESC LIMIT 1""",
                [{"session": session, "id": name} for name in ids],
            )

    def commit(self, session: str, cuts: Iterable[CutRecord], originals: Sequence[Original] = ()) -> None:
        """Stores all of it or nothing. A stored cut gives way only to one that frees more, or to its restoring."""
        with self._database.transaction() as db:
            self._touch(db, session)
            db.executemany(
                """INSERT INTO cuts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   action = excluded.action, text = excluded.text, freed = excluded.freed, reason = excluded.reason,
                   standing = max(standing, excluded.standing) WHERE excluded.freed > freed OR excluded.standing""",
                [(session, *_row(cut)) for cut in cuts],
            )
            if originals:
                self._archive(db, session, originals)

    def want_back(self, session: str, keys: Iterable[str]) -> None:
        with self._database.transaction() as db:
            db.executemany(
                "UPDATE cuts SET standing = max(standing, ?) WHERE session = ? AND key = ?",
                [(Standing.WANTED_BACK.value, session, key) for key in keys],
            )
            self._own_changes += 1

    def untitled(self, session: str) -> list[str]:
        with self._database.transaction() as db:
            return [key for (key,) in db.execute("SELECT key FROM cuts WHERE session = ? AND lineage = ''", [session])]

    def describe(self, session: str, descriptions: Sequence[tuple[str, str, str]]) -> None:
        """Gives stored cuts their title and lineage, by their key."""
        if descriptions:
            with self._database.transaction() as db:
                rows = [(title, lineage, session, key) for key, title, lineage in descriptions]
                db.executemany("UPDATE cuts SET title = ?, lineage = ? WHERE session = ? AND key = ?", rows)

    def opinions(self, session: str) -> dict[str, Opinion]:
        with self._database.transaction() as db:
            rows = db.execute("SELECT * FROM opinions WHERE session = ?", [session])
            return {key: Opinion((keep_call, keep_result), *rest) for _, key, keep_call, keep_result, *rest in rows}

    def note_opinions(self, session: str, opinions: Mapping[str, Opinion]) -> None:
        with self._database.transaction() as db:
            self._touch(db, session)
            rows = [(session, key, *opinion.scores, *opinion[1:]) for key, opinion in opinions.items()]
            db.executemany("INSERT OR REPLACE INTO opinions VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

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

    def archived_titles(self, session: str) -> dict[str, str]:
        with self._database.transaction() as db:
            return dict(
                db.execute("SELECT substr(digest, 1, ?), title FROM archive WHERE session = ?", [ID_LENGTH, session])
            )

    def expired_originals(self, session: str) -> set[str]:
        """The keys of the cuts whose original only the archive had, and that it has since dropped."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT key FROM cuts JOIN sessions ON id = session WHERE id = ?1 AND archives
                   AND substr(key, 1, ?2) NOT IN (SELECT substr(digest, 1, ?2) FROM archive)""",
                [session, ID_LENGTH],
            )
            return {key for (key,) in rows}

    def touch(self, session: str) -> None:
        with self._database.transaction() as db:
            seen = db.execute("SELECT seen FROM sessions WHERE id = ?", [session]).fetchone()
            if not seen or abs(time.time() - seen[0]) > DAY_S / 2:
                self._touch(db, session)

    def forget(self, session: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM sessions WHERE id = ?", [session])

    def trusted_time(self) -> float | None:
        """The time by which things expire. It is None for a while after the clock has jumped ahead."""
        # If the clock jumps ahead while we run, the steady clock has not.
        now = min(time.time(), self._opened_at[0] + time.monotonic() - self._opened_at[1])
        with self._database.transaction() as db:
            self._note_clock_jump(db)
            query = "SELECT 1 FROM clock_jumps WHERE ? BETWEEN at - 1 AND at + ?"
            return None if db.execute(query, [now, DOUBTFUL_DAYS * DAY_S]).fetchone() else now

    def tidy(self, retention_days: int = IDLE_DAYS, most_bytes: int = 0) -> bool:
        """Takes one small step of housekeeping, and returns whether there is more to do. Zero means no limit."""
        now = self.trusted_time()
        with self._database.transaction() as db:
            if now is not None:
                if retention_days and housekeeping.expire_some(db, now - retention_days * DAY_S):
                    return True
                if 0 < most_bytes < housekeeping.bytes_in_use(db):
                    oldest = db.execute("SELECT min(seen) FROM sessions").fetchone()[0] or now
                    # A session in use is touched once a day.
                    if housekeeping.expire_some(db, min(oldest + 0.001, now - 2 * DAY_S)):
                        return True
            db.commit()
            return housekeeping.shrink_some(db)

    def close(self) -> None:
        self._database.close()

    def _archive(self, db: sqlite3.Connection, session: str, originals: Sequence[Original]) -> None:
        rows = [(session, o.digest, len(o.text.encode()), o.title, o.text) for o in originals]
        if sum(row[2] for row in rows) > self._archive_bytes:
            raise LedgerError(f"These results do not fit the archive's {self._archive_bytes:,} bytes.")
        db.execute("UPDATE sessions SET archives = 1 WHERE id = ?", [session])
        db.executemany("INSERT OR REPLACE INTO archive VALUES (?, ?, ?, ?, ?)", rows)
        db.execute(
            """DELETE FROM archive WHERE rowid IN (SELECT id FROM (
               SELECT rowid AS id, sum(size) OVER (ORDER BY rowid DESC) AS newer FROM archive
               ) WHERE newer > ?)""",
            [self._archive_bytes],
        )

    def _touch(self, db: sqlite3.Connection, session: str) -> None:
        self._note_clock_jump(db)
        query = "INSERT INTO sessions (id, seen) VALUES (?, ?) ON CONFLICT DO UPDATE SET seen = excluded.seen"
        # A clock that has been set back must not make a session in use look idle once it is right again.
        db.execute(query, [session, max(time.time(), self._written_at)])

    def _note_clock_jump(self, db: sqlite3.Connection) -> None:
        """Our first write changes the file's time, so the next process could not see the jump for itself."""
        if self._clock_jumped:
            db.execute("DELETE FROM clock_jumps")
            db.execute("INSERT INTO clock_jumps VALUES (?)", [self._opened_at[0]])
            self._clock_jumped = False


def _row(cut: CutRecord) -> tuple[object, ...]:
    facts = (cut.tool, cut.freed, cut.reason, cut.title, "\0".join(cut.paths), cut.distance, cut.lineage)
    return (cut.key, cut.action.value, cut.text, *facts, cut.standing.value)


def _record(row: Sequence[Any]) -> CutRecord:
    key, action, text, tool, freed, reason, title, paths, distance, lineage, standing = row
    files = tuple(filter(None, paths.split("\0")))
    return CutRecord(
        key, Action(action), text, tool, freed, reason, title, files, distance, lineage, Standing(standing)
    )
