"""The texts that a host keeps no copy of, and their full-text index. Each function works in the ledger's transaction.

Every term in the index begins with a hash of its session, so a search never reads another session's entries.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from jev_transform.store.words import LONGEST_WORD, words_held
from jev_transform.transcript.markers import ID_LENGTH

MOST_RANKED = 300
"""Of the texts that have every word, so many of the newest are ranked."""
_COLUMNS = "digest, title, text, input"


class Original(Struct, frozen=True):
    """A result, or something that was said, as it was."""

    digest: str
    title: str
    """The tool and the start of its input, or who said it."""
    text: str
    input: str = ""
    """The call's input, where the title does not tell all of it."""

    @property
    def id(self) -> str:
        return self.digest[:ID_LENGTH]

    @property
    def with_input(self) -> str:
        """The text after its call's input, for a reader who does not have the call."""
        return f"{self.input}\n\nresult:\n{self.text}" if self.input else self.text


class Hit(NamedTuple):
    tier: int
    """0 if it has every word, 1 if it has the start of every word, and 2 if it has only some."""
    rank: float
    original: Original


def add(db: sqlite3.Connection, session: str, originals: Iterable[Original]) -> None:
    rows = [
        (session, len(f"{each.text}{each.input}".encode()), each.digest, each.title, each.text, each.input)
        for each in originals
    ]
    db.executemany(f"INSERT OR IGNORE INTO archive (session, size, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", rows)
    _index(db, session)


def trim(db: sqlite3.Connection, most_bytes: int) -> None:
    """Deletes the oldest texts, until the rest are within the limit."""
    newer = "SELECT rowid AS id, sum(size) OVER (ORDER BY rowid DESC) AS newer FROM archive"
    db.execute(f"DELETE FROM archive WHERE rowid IN (SELECT id FROM ({newer}) WHERE newer > ?)", [most_bytes])


def read(db: sqlite3.Connection, session: str, ids: Collection[str], *, of_any_session: bool) -> list[Original]:
    if of_any_session:
        query = f"SELECT {_COLUMNS} FROM archive WHERE substr(digest, 1, ?) IN (SELECT value FROM json_each(?))"
        return [Original(*row) for row in db.execute(query, [ID_LENGTH, json.dumps(list(ids))])]
    query = f"SELECT {_COLUMNS} FROM archive WHERE session = ?1 AND digest BETWEEN ?2 AND ?2 || 'g'"
    return [Original(*row) for name in ids for row in db.execute(query, [session, name])]


def search(
    db: sqlite3.Connection, session: str, words: Sequence[str], is_wanted: Callable[[str], bool], most: int
) -> list[Hit]:
    """Returns the best texts of the first tier that has any. `is_wanted` is given each one's digest."""
    _index(db, session)
    terms = [f'"{_owner(session)}{word[:LONGEST_WORD]}"' for word in words]
    starts = [f"{term}*" for term in terms]
    for tier, match in enumerate([" ".join(terms), " ".join(starts), " OR ".join(starts)] if terms else []):
        order = "rank" if tier == 2 else "rowid DESC"
        rows = db.execute(f"SELECT digest, rank FROM words WHERE words MATCH ? ORDER BY {order}", [match])
        best = sorted(islice((row for row in rows if is_wanted(row[0])), MOST_RANKED), key=lambda row: row[1])[:most]
        rows.close()
        if hits := [
            Hit(tier, rank, each) for name, rank in best for each in read(db, session, [name], of_any_session=False)
        ]:
            return hits
    return []


def _index(db: sqlite3.Connection, session: str) -> None:
    """Indexes what is new, and what an earlier release archived."""
    query = (
        f"SELECT rowid, {_COLUMNS} FROM archive INDEXED BY archive_unindexed WHERE session = ? AND indexed_as IS NULL"
    )
    owner = _owner(session)
    for row, digest, *texts in db.execute(query, [session]).fetchall():
        terms = owner + f" {owner}".join(words_held("\n".join(texts)))
        entry = db.execute("INSERT INTO words VALUES (?, ?)", [terms, digest]).lastrowid
        db.execute("UPDATE archive SET indexed_as = ? WHERE rowid = ?", [entry, row])


def _owner(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()[:5]
