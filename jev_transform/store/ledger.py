"""Each session's cuts with their exact text, the judge's answers, and the originals that a host would lose.

Times here are the wall clock's, in seconds: they only decide what expires.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from jev_transform.config.environment import state_folder
from jev_transform.errors import LedgerError
from jev_transform.sessions.cuts import CutRecord, CutStatus, Opinion
from jev_transform.store import archive, housekeeping
from jev_transform.store.archive import Hit, Original
from jev_transform.store.database import PATIENCE_MS, Database
from jev_transform.store.lineage import inheritance, name_for
from jev_transform.store.migrations import MIGRATIONS
from jev_transform.transcript.markers import ID_LENGTH

DAY_S = 86_400
IDLE_DAYS = 90
ARCHIVE_BYTES = 256 * 2**20

DOUBTFUL_DAYS = 7
"""When the clock is this far ahead of the file's last change, it may be wrong, and nothing expires for as long."""

_CUT_COLUMNS = ", ".join(CutRecord.__struct_fields__)
_KEY_STARTS = "(key BETWEEN :id AND :id || 'g' OR key BETWEEN 'reasoning-' || :id AND 'reasoning-' || :id || 'g')"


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

    def version(self) -> int:
        """Returns a number that differs whenever any session's cuts may have changed, in this process or another."""
        with self._database.transaction() as db:
            changes: int = db.execute("PRAGMA data_version").fetchone()[0]  # It starts again with each connection.
            return (self._database.openings << 32) + changes + self._own_changes

    def knows(self, session: str) -> bool:
        with self._database.transaction() as db:
            return db.execute("SELECT 1 FROM sessions WHERE id = ?", [session]).fetchone() is not None

    def sessions(self, *, with_empty: bool = False) -> dict[str, float]:
        """Returns the last use of each session. An empty one has no cut and no stored text."""
        with self._database.transaction() as db:
            has = "EXISTS (SELECT 1 FROM {} WHERE session = sessions.id)".format
            query = f"SELECT id, seen FROM sessions WHERE ? OR {has('cuts')} OR {has('archive')}"
            return dict(db.execute(query, [with_empty]))

    def sessions_where(self, matches: Callable[[str], bool]) -> set[str]:
        """Returns the sessions of which any stored text matches."""
        texts = {
            "sessions": "id",
            "cuts": "session, title, paths, text, steps",
            "archive": "session, title, text, input",
        }
        return self._database.owners_of(texts, matches)

    def sessions_with(self, start_of_id: str) -> list[str]:
        """Returns the sessions that have such a cut, the newest first."""
        with self._database.transaction() as db:
            cuts = f"""SELECT session FROM cuts WHERE {_KEY_STARTS} OR instr(text, 'jev_recall "' || :id)"""
            query = f"SELECT id FROM sessions WHERE id IN ({cuts}) ORDER BY seen DESC"
            return [name for (name,) in db.execute(query, {"id": start_of_id})]

    def records(self, session: str) -> dict[str, CutRecord]:
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT {_CUT_COLUMNS} FROM cuts WHERE session = ? ORDER BY rowid", [session])
            return {row[0]: _record(row) for row in rows}

    def inherit(self, session: str, keys: Collection[str], lineage: Sequence[str]) -> None:
        """Notes how a new session begins, and gives it the cuts of the one that it was forked from."""
        with self._database.transaction() as db:
            self._inherit(db, session, keys, lineage)

    def claim(self, label: str, origin: str, keys: Collection[str], lineage: Sequence[str]) -> str:
        """Returns the name for a session that a framework calls `label`, or "" if it can have none yet."""
        with self._database.transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            name = name_for(db, label, origin, lineage)
            if name and not db.execute("SELECT 1 FROM sessions WHERE id = ?", [name]).fetchone():
                self._inherit(db, name, keys, lineage)
            db.execute("UPDATE sessions SET origin = ?1 WHERE id = ?2 AND origin != ?1", [origin, name])
        return name

    def trails(self, family: str, most: int) -> dict[str, str]:
        """Returns where the newest sessions of a gateway stand that have this name, with or without a suffix."""
        with self._database.transaction() as db:
            query = """SELECT id, trail FROM sessions WHERE (id = ?1 OR id BETWEEN ?1 || '~' AND ?1 || '~g')
                       AND trail != '' ORDER BY seen DESC LIMIT ?2"""
            return dict(db.execute(query, [family, most]))

    def note_trail(self, session: str, trail: str) -> None:
        with self._database.transaction() as db:
            self._touch(db, session)
            db.execute("UPDATE sessions SET trail = ? WHERE id = ?", [trail, session])

    def adopt(self, session: str, ids: Collection[str]) -> None:
        """Gives a fork the records behind the markers that it begins with, where the host stores cuts."""
        if not ids:
            return
        with self._database.transaction() as db:
            self._touch(db, session)
            db.executemany(
                f"""INSERT OR IGNORE INTO cuts SELECT :session, {_CUT_COLUMNS.replace("standing", "0")} FROM cuts
                    WHERE {_KEY_STARTS} ORDER BY rowid DESC LIMIT 1""",
                [{"session": session, "id": name} for name in ids],
            )

    def commit(
        self, session: str, cuts: Iterable[CutRecord], originals: Sequence[Original] = (), rate: float = 0
    ) -> None:
        """Stores all of it or nothing. A stored cut gives way only to a deeper one, a fold or its restoring."""
        with self._database.transaction() as db:
            self._touch(db, session)
            db.executemany(
                """INSERT INTO cuts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   action = excluded.action, text = excluded.text, freed = excluded.freed, reason = excluded.reason,
                   standing = max(standing, excluded.standing), fold = excluded.fold, steps = excluded.steps,
                   paths = excluded.paths
                   WHERE excluded.freed > freed OR excluded.standing OR excluded.fold != ''""",
                [(session, *_row(cut)) for cut in cuts],
            )
            self._own_changes += 1
            db.execute("UPDATE sessions SET rate = ?1 WHERE id = ?2 AND ?1 > 0", [rate, session])
            if originals:
                self._archive(db, session, originals)

    def want_back(self, session: str, keys: Iterable[str]) -> None:
        with self._database.transaction() as db:
            db.executemany(
                "UPDATE cuts SET standing = max(standing, ?) WHERE session = ? AND key = ?",
                [(CutStatus.WANTED_BACK.value, session, key) for key in keys],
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
            self._own_changes += 1

    def rename(self, session: str, keys: Mapping[str, str]) -> None:
        """Gives cuts and opinions their new keys, by their old ones."""
        with self._database.transaction() as db:
            rows = [(new, session, old) for old, new in keys.items()]
            for table in ("cuts", "opinions"):
                db.executemany(f"UPDATE OR REPLACE {table} SET key = ? WHERE session = ? AND key = ?", rows)
            self._own_changes += 1

    def rate(self, session: str) -> float:
        """Returns the provider's tokens for each one that we estimate, as of the last cut. Zero means unknown."""
        with self._database.transaction() as db:
            return float(db.execute("SELECT total(rate) FROM sessions WHERE id = ?", [session]).fetchone()[0])

    def binds(self, session: str) -> bool:
        """Tells whether a model that binds its thinking has served this session."""
        with self._database.transaction() as db:
            return db.execute("SELECT 1 FROM sessions WHERE id = ? AND binds", [session]).fetchone() is not None

    def note_binding(self, session: str) -> None:
        with self._database.transaction() as db:
            self._touch(db, session)
            db.execute("UPDATE sessions SET binds = 1 WHERE id = ?", [session])
            self._own_changes += 1

    def originals(self, session: str, ids: Collection[str], *, of_any_session: bool = False) -> list[Original]:
        """Returns archived texts by their ids. A fork needs `of_any_session` for the markers that it began with."""
        with self._database.transaction() as db:
            return archive.read(db, session, ids, of_any_session=of_any_session)

    def remember(self, session: str, originals: Sequence[Original]) -> None:
        with self._database.transaction() as db:
            self._touch(db, session)
            archive.add(db, session, originals)

    def remembered(self, session: str) -> set[str]:
        """Returns the digests of the session's archived texts."""
        with self._database.transaction() as db:
            return {digest for (digest,) in db.execute("SELECT digest FROM archive WHERE session = ?", [session])}

    def archived(self, session: str) -> list[Original]:
        with self._database.transaction() as db:
            return archive.read(db, session, [""], of_any_session=False)

    def session_that_archived(self, name: str) -> str | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT session FROM archive WHERE digest BETWEEN ?1 AND ?1 || 'g'", [name]).fetchone()
        return row[0] if row else None

    def search(self, session: str, words: Sequence[str], is_wanted: Callable[[str], bool], most: int) -> list[Hit]:
        with self._database.transaction() as db:
            return archive.search(db, session, words, is_wanted, most)

    def note_behind(self, session: str, keys: Mapping[str, bool]) -> None:
        with self._database.transaction() as db:
            rows = [(is_behind, session, key) for key, is_behind in keys.items()]
            db.executemany("UPDATE cuts SET is_behind = ? WHERE session = ? AND key = ?", rows)
            self._own_changes += 1

    def loses_originals(self, session: str) -> bool:
        with self._database.transaction() as db:
            return db.execute("SELECT 1 FROM sessions WHERE id = ? AND archives", [session]).fetchone() is not None

    def archived_titles(self, session: str) -> dict[str, str]:
        with self._database.transaction() as db:
            return dict(
                db.execute("SELECT substr(digest, 1, ?), title FROM archive WHERE session = ?", [ID_LENGTH, session])
            )

    def expired_originals(self, session: str) -> set[str]:
        """Returns the keys of the cuts whose original only the archive had, and that it has since dropped."""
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
            has_texts = db.execute("SELECT 1 FROM archive WHERE session = ?", [session]).fetchone()
            db.execute("DELETE FROM sessions WHERE id = ?", [session])
            if has_texts:  # Until the index is merged, the words of deleted texts are still in the file.
                db.execute("INSERT INTO words (words) VALUES ('optimize')")
            self._own_changes += 1

    def erase(self, sessions: Collection[str]) -> None:
        """Deletes sessions, and rewrites the file so that no trace of anything deleted is left. That takes a while."""
        with self._database.transaction() as db:
            db.executemany("DELETE FROM sessions WHERE id = ?", [(name,) for name in sessions])
            db.execute("INSERT INTO words (words) VALUES ('rebuild')")
            self._own_changes += 1
        self._database.rewrite()

    def trusted_time(self) -> float | None:
        """Returns the time by which things expire. It is None for a while after the clock has jumped ahead."""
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
            if housekeeping.bytes_in_use(db) > self._archive_bytes:
                archive.trim(db, self._archive_bytes)
            db.commit()
            return housekeeping.shrink_some(db)

    def close(self) -> None:
        self._database.close()

    def _inherit(self, db: sqlite3.Connection, session: str, keys: Collection[str], lineage: Sequence[str]) -> None:
        parent, shared = inheritance(db, keys, lineage)
        self._touch(db, session)
        db.execute(
            "UPDATE sessions SET first_history = ?, binds = (SELECT binds FROM sessions WHERE id = ?) WHERE id = ?",
            [lineage[-1] if lineage else "", parent, session],
        )
        db.execute(
            f"""INSERT OR IGNORE INTO cuts SELECT ?, {_CUT_COLUMNS} FROM cuts
                WHERE session = ? AND key IN (SELECT value FROM json_each(?))""",
            [session, parent, json.dumps(shared)],
        )

    def _archive(self, db: sqlite3.Connection, session: str, originals: Sequence[Original]) -> None:
        if sum(len(each.text.encode()) for each in originals) > self._archive_bytes:
            raise LedgerError(f"These results do not fit the archive's {self._archive_bytes:,} bytes.")
        db.execute("UPDATE sessions SET archives = 1 WHERE id = ?", [session])
        # They go to the end, so that they are the last to make way.
        db.executemany("DELETE FROM archive WHERE session = ? AND digest = ?", [(session, o.digest) for o in originals])
        archive.add(db, session, originals)
        archive.trim(db, self._archive_bytes)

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


def _row(cut: CutRecord) -> Iterable[object]:
    values: dict[str, object] = msgspec.to_builtins(cut)
    return (values | {"paths": "\0".join(cut.paths)}).values()


def _record(row: Sequence[Any]) -> CutRecord:
    values = dict(zip(CutRecord.__struct_fields__, row, strict=True))
    return msgspec.convert(values | {"paths": list(filter(None, values["paths"].split("\0")))}, CutRecord, strict=False)
