"""What `status`, `log` and `doctor` report. It holds no conversation text, and no cut depends on it."""

import time

from msgspec import Struct

from jev_transform.config.environment import state_folder
from jev_transform.errors import InputError
from jev_transform.outcome import Outcome
from jev_transform.provider.model import Model
from jev_transform.store.database import Database
from jev_transform.store.ledger import DAY_S, IDLE_DAYS

MOST_EVENTS = 2000
LONGEST_EVENT = 600

_FIRST = (
    """CREATE TABLE IF NOT EXISTS sessions (
        id TEXT PRIMARY KEY, host TEXT NOT NULL, seen REAL NOT NULL, model TEXT NOT NULL,
        context_limit INTEGER NOT NULL, tokens INTEGER NOT NULL, hidden INTEGER NOT NULL, report TEXT NOT NULL,
        requests INTEGER NOT NULL, commits INTEGER NOT NULL, unsent INTEGER NOT NULL, dollars REAL)""",
    """CREATE TABLE IF NOT EXISTS events (
        at REAL NOT NULL, session TEXT NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS hosts (name TEXT PRIMARY KEY, version TEXT NOT NULL, loaded REAL NOT NULL)",
)
MIGRATIONS = (_FIRST,)


class SessionActivity(Struct, frozen=True):
    id: str
    host: str
    seen: float
    """When the hook last fired for it."""
    model: str
    context_limit: int
    tokens: int
    hidden: int
    """Tokens kept out of the last request: the room gained."""
    report: str
    requests: int
    commits: int
    unsent: int
    """Tokens kept out, added up over all requests."""
    dollars: float | None
    """The saving net of cache rewrites. None while no model has had prices."""


class Event(Struct, frozen=True):
    at: float
    session: str
    level: str
    text: str


class HostActivity(Struct, frozen=True):
    name: str
    version: str
    loaded: float


class Activity:
    """Every method raises `LedgerError` when the file cannot be used."""

    def __init__(self) -> None:
        # It is written on every request, and losing the last few in a power cut does no harm.
        pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF"
        self._database = Database(state_folder() / "activity.sqlite", MIGRATIONS, pragmas=pragmas, patience_ms=50)

    def note_host(self, name: str, version: str) -> None:
        with self._database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO hosts VALUES (?, ?, ?)", [name, version, time.time()])
            db.execute("DELETE FROM sessions WHERE seen < ?", [time.time() - IDLE_DAYS * DAY_S])

    def note_request(self, session: str, host: str, model: Model, outcome: Outcome) -> None:
        dollars = outcome.saving * model.input_price / 1e6 if model.input_price else None
        latest = [session, host, time.time(), model.id, model.context_limit, outcome.tokens, outcome.hidden]
        with self._database.transaction() as db:
            db.execute(
                """INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET
                   seen = excluded.seen, model = excluded.model, context_limit = excluded.context_limit,
                   tokens = excluded.tokens, hidden = excluded.hidden, report = excluded.report,
                   requests = requests + 1, commits = commits + excluded.commits, unsent = unsent + excluded.unsent,
                   dollars = coalesce(dollars + excluded.dollars, dollars, excluded.dollars)""",
                [*latest, outcome.report, outcome.freed > 0, outcome.hidden, dollars],
            )

    def note_event(self, session: str, level: str, text: str) -> None:
        with self._database.transaction() as db:
            row = db.execute(
                "INSERT INTO events VALUES (?, ?, ?, ?)", [time.time(), session, level, text[:LONGEST_EVENT]]
            )
            db.execute("DELETE FROM events WHERE rowid <= ?", [(row.lastrowid or 0) - MOST_EVENTS])

    def forget(self, session: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM sessions WHERE id = ?", [session])
            db.execute("DELETE FROM events WHERE session = ?", [session])

    def sessions(self) -> list[SessionActivity]:
        """The most recent first."""
        with self._database.transaction() as db:
            return [SessionActivity(*row) for row in db.execute("SELECT * FROM sessions ORDER BY seen DESC")]

    def session(self, name: str) -> SessionActivity:
        for each in self.sessions():
            if each.id == name:
                return each
        raise InputError(f"No session {name} has been seen. `jev-compaction status` lists them.")

    def events(self) -> list[Event]:
        """The oldest first."""
        with self._database.transaction() as db:
            return [Event(*row) for row in db.execute("SELECT * FROM events ORDER BY rowid")]

    def hosts(self) -> list[HostActivity]:
        with self._database.transaction() as db:
            return [HostActivity(*row) for row in db.execute("SELECT * FROM hosts ORDER BY name")]

    def close(self) -> None:
        self._database.close()
