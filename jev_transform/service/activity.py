"""The activity file: what `status`, `log` and `doctor` report. No cut depends on it.

Workers and the library write it. Of a conversation it holds only the title, with secrets masked.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct, convert

from jev_transform.config.environment import state_folder
from jev_transform.outcome import Outcome
from jev_transform.privacy.masking import masked
from jev_transform.provider.model import LOCAL, Model, read_share, write_share
from jev_transform.store.database import Database
from jev_transform.store.housekeeping import ROWS_A_STEP
from jev_transform.store.ledger import DAY_S
from jev_transform.transcript.messages import Message, is_by_user, well_formed

MOST_EVENTS = 2000
LONGEST_EVENT = 600
LONGEST_TITLE = 200
NEW_A_REQUEST = 3
"""A history grows by a reply, perhaps a prompt, and perhaps a note of the host's."""

_FIRST = (
    """CREATE TABLE IF NOT EXISTS sessions (
        id TEXT PRIMARY KEY, host TEXT NOT NULL, seen REAL NOT NULL, model TEXT NOT NULL,
        context_limit INTEGER NOT NULL, tokens INTEGER NOT NULL, hidden INTEGER NOT NULL, report TEXT NOT NULL,
        requests INTEGER NOT NULL, commits INTEGER NOT NULL, unsent INTEGER NOT NULL, dollars REAL)""",
    """CREATE TABLE IF NOT EXISTS events (
        at REAL NOT NULL, session TEXT NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS hosts (name TEXT PRIMARY KEY, version TEXT NOT NULL, loaded REAL NOT NULL)",
)
_TITLES_AND_PRICES = (
    "ALTER TABLE sessions ADD title TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sessions ADD project TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sessions ADD parent TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sessions ADD waiting TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sessions ADD fetched_back INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD saved_tokens INTEGER",
    "ALTER TABLE sessions ADD refill_price REAL NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD list_prices INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD assumed TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE sessions ADD fetched_in_history INTEGER NOT NULL DEFAULT 0",
)
_SUMMARIES = (
    "ALTER TABLE sessions ADD summaries_averted INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD summaries_in_history INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD token_rate REAL NOT NULL DEFAULT 1",
    "ALTER TABLE sessions ADD refusals INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD read_again INTEGER",
    "ALTER TABLE sessions ADD whole_window INTEGER NOT NULL DEFAULT 0",
)
_BATCHES = (
    "ALTER TABLE sessions ADD used INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD gain REAL NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD estimate REAL NOT NULL DEFAULT 0",
    """CREATE TABLE batches (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, length INTEGER NOT NULL,
        had_usage INTEGER NOT NULL, at REAL NOT NULL,
        request INTEGER NOT NULL, before INTEGER NOT NULL, after INTEGER NOT NULL, reason TEXT NOT NULL,
        PRIMARY KEY (session, request))""",
)
MIGRATIONS = (_FIRST, _TITLES_AND_PRICES, _SUMMARIES, _BATCHES)

_NEW_SESSION = """
    INSERT OR IGNORE INTO sessions
    (id, host, seen, model, context_limit, tokens, hidden, report, requests, commits, unsent)
    VALUES (?, ?, 0, '', 0, 0, 0, '', 0, 0, 0)"""
# A host may know the title only from the second request on, and may not repeat it.
# The engine counts what was fetched back in the present history, which starts again after a summary.
_NOTE_REQUEST = """
    UPDATE sessions SET
        host = :host, seen = :seen, model = :model, context_limit = :context_limit, tokens = :tokens, used = :used,
        report = :report, waiting = :waiting, refill_price = :refill_price, assumed = :assumed,
        hidden = :hidden, estimate = :estimate, gain = :gain,
        requests = requests + 1, commits = commits + :commits, unsent = unsent + :hidden + :missed,
        dollars = coalesce(dollars + :dollars, dollars, :dollars),
        saved_tokens = coalesce(saved_tokens, 0) + :saved_tokens,
        fetched_back = fetched_back + max(0, :fetched_back - fetched_in_history), fetched_in_history = :fetched_back,
        list_prices = max(list_prices, :list_prices),
        token_rate = CASE WHEN hidden AND NOT :commits THEN token_rate ELSE :rate END,
        read_again = coalesce(read_again, 0) + :read_again, whole_window = :whole_window,
        summaries_averted = summaries_averted + :averted, summaries_in_history = :summaries,
        title = coalesce(nullif(:title, ''), nullif(title, ''), :prompt),
        project = coalesce(nullif(:project, ''), project), parent = coalesce(nullif(:parent, ''), parent)
    WHERE id = :id"""


class SessionActivity(Struct, frozen=True):
    """One session. These names are also the fields of `status --json`."""

    id: str
    host: str = ""
    seen: float = 0
    """The time of its last request."""
    model: str = ""
    context_limit: int = 0
    tokens: int = 0
    """The size of the history in the last request."""
    hidden: int = 0
    """The tokens that cuts kept out of the last request."""
    report: str = ""
    requests: int = 0
    commits: int = 0
    """The number of requests in which new cuts were made."""
    unsent: int = 0
    """The tokens that cuts kept out, added up over all requests."""
    dollars: float | None = None
    """The saving, less the cost of refilling the cache and of fetching results back. None without prices."""
    title: str = ""
    project: str = ""
    parent: str = ""
    """For a subagent or a fork, the session that it came from."""
    waiting: str = ""
    """Why the last request got no new cut. Empty if it got one."""
    fetched_back: int = 0
    """The number of cut results that the model recalled or read again."""
    saved_tokens: int | None = None
    """The same saving as `dollars`, in uncached input tokens. None if only release 0.1.0 has seen the session."""
    refill_price: float = 0
    """What a million tokens cost extra when they have to be cached again, in dollars."""
    list_prices: bool = False
    """Some of `dollars` was worked out from a price list, because the host gave no prices."""
    assumed: list[str] = []
    """The facts about the model that had to be assumed."""
    summaries_averted: int = 0
    """How many more summaries the host would have written with no cuts. Both savings include what they would cost."""
    token_rate: float = 1
    """The provider's tokens for each one that we estimate."""
    refusals: int = 0
    """The number of calls that the write guard has refused."""
    read_again: int | None = None
    """For a local model, the tokens that its server had to read again after cuts."""
    whole_window: int = 0
    """The model's window, of which the host uses `context_limit`. Zero means unknown."""
    used: int = 0
    """The size of the whole last request, with the system prompt and the tools."""
    gain: float = 0
    """What the cuts so far save in each further request, in uncached input tokens."""


class Batch(Struct, frozen=True):
    """The cuts that one request made. These names are also its fields in `status SESSION --json`."""

    at: float
    request: int
    """Counted from 1."""
    before: int
    after: int
    """The size of that request without these cuts and with them. The second is the provider's, once it has told us."""
    reason: str


_SESSIONS = f"SELECT {', '.join(SessionActivity.__struct_fields__)} FROM sessions"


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

    def __init__(self, patience_ms: int = 50) -> None:
        # It is written on every request, and losing the last few in a power cut does no harm.
        pragmas = (
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON"
        )
        path = state_folder() / "activity.sqlite"
        self._database = Database(path, MIGRATIONS, pragmas=pragmas, patience_ms=patience_ms)

    def note_host(self, name: str, version: str) -> None:
        with self._database.transaction() as db:
            db.execute("INSERT OR REPLACE INTO hosts VALUES (?, ?, ?)", [name, version, time.time()])

    def note_request(
        self,
        session: str,
        host: str,
        model: Model,
        outcome: Outcome,
        messages: Sequence[Message] = (),
        *,
        title: str = "",
        project: str = "",
        parent: str = "",
        prompt: str = "",
    ) -> None:
        """`prompt` serves as the title until the host gives one. `messages` have what the provider counted."""
        read, refill = read_share(model), write_share(model) - read_share(model)
        values = {
            "id": session,
            "host": host,
            "seen": time.time(),
            "title": masked(well_formed(title))[:LONGEST_TITLE],
            "prompt": masked(well_formed(prompt))[:LONGEST_TITLE],
            "project": well_formed(project),
            "parent": parent,
            "model": model.id,
            "context_limit": model.context_limit,
            "whole_window": model.window,
            "refill_price": refill * model.input_price,
            "list_prices": model.list_prices,
            "assumed": json.dumps(model.assumed),
            "tokens": outcome.tokens,
            "used": outcome.used,
            "estimate": outcome.hidden / outcome.rate,
            "gain": min(read * outcome.hidden, outcome.saving + refill * outcome.read_again),
            "report": outcome.report,
            "waiting": "" if outcome.results_cut else str(outcome.reason),
            "commits": outcome.freed > 0,
            "fetched_back": outcome.fetched_back,
            "summaries": outcome.summaries,
            "rate": outcome.rate,
            "read_again": outcome.read_again if model.family is LOCAL else None,
        }
        with self._database.transaction() as db:
            db.execute(_NEW_SESSION, [session, host])
            query = "SELECT requests, hidden, estimate, summaries_in_history FROM sessions WHERE id = ?"
            requests, hidden, estimate, summaries = db.execute(query, [session]).fetchone()
            usage = next((each.usage for each in reversed(messages) if each.role == "assistant"), None)
            missed = _correct_last_batch(db, session, requests, len(messages), usage.prompt) if usage else 0
            if outcome.freed:
                sizes = (outcome.used + outcome.freed, outcome.used)
                batch = (len(messages), bool(usage), values["seen"], requests + 1, *sizes, str(outcome.reason))
                db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [session, *batch])
            averted = _newly_averted(outcome, summaries)
            saving = outcome.saving + averted * outcome.summary_cost
            dollars = saving * model.input_price / 1e6 if model.input_price else None
            values |= {"hidden": _left_out(outcome, hidden + missed, estimate), "missed": missed}
            db.execute(_NOTE_REQUEST, values | {"averted": averted, "saved_tokens": round(saving), "dollars": dollars})

    def batches(self, session: str) -> list[Batch]:
        with self._database.transaction() as db:
            query = "SELECT at, request, before, after, reason FROM batches WHERE session = ? ORDER BY request"
            return [Batch(*row) for row in db.execute(query, [session])]

    def note_refusal(self, session: str) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE sessions SET refusals = refusals + 1 WHERE id = ?", [session])

    def note_event(self, session: str, level: str, text: str) -> None:
        text = masked(well_formed(text))[:LONGEST_EVENT]
        with self._database.transaction() as db:
            row = db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", [time.time(), session, level, text])
            db.execute("DELETE FROM events WHERE rowid <= ?", [(row.lastrowid or 0) - MOST_EVENTS])

    def forget(self, session: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM sessions WHERE id = ?", [session])
            db.execute("DELETE FROM events WHERE session = ?", [session])

    def sessions_where(self, matches: Callable[[str], bool]) -> set[str]:
        """Returns the sessions of which any stored text matches."""
        texts = {
            "sessions": "id, title, project, report, waiting",
            "events": "session, text",
            "batches": "session, reason",
        }
        return self._database.owners_of(texts, matches) - {""}

    def erase(self, sessions: Iterable[str], matches: Callable[[str], bool]) -> None:
        """Deletes these sessions and the events that match, and leaves no trace of them in the file."""
        for session in sessions:
            self.forget(session)
        with self._database.transaction() as db:
            db.create_function("matches", 1, matches)
            db.execute("DELETE FROM events WHERE matches(text)")
        self._database.rewrite()

    def clear_events(self) -> int:
        """Returns how many there were."""
        with self._database.transaction() as db:
            return db.execute("DELETE FROM events").rowcount

    def tidy(self, now: float | None, retention_days: int) -> bool:
        """Deletes a few idle sessions, and returns whether there may be more. `now` is the ledger's `trusted_time`."""
        if now is None or not retention_days:
            return False
        with self._database.transaction() as db:
            query = "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE seen < ? LIMIT ?)"
            return db.execute(query, [now - retention_days * DAY_S, ROWS_A_STEP]).rowcount == ROWS_A_STEP

    def sessions(self) -> list[SessionActivity]:
        """Returns the sessions, the most recent first."""
        with self._database.transaction() as db:
            return [_session_in(row) for row in db.execute(f"{_SESSIONS} ORDER BY seen DESC")]

    def session(self, name: str) -> SessionActivity | None:
        with self._database.transaction() as db:
            row = db.execute(f"{_SESSIONS} WHERE id = ?", [name]).fetchone()
        return _session_in(row) if row else None

    def events(self) -> list[Event]:
        """Returns the events, the oldest first."""
        with self._database.transaction() as db:
            return [Event(*row) for row in db.execute("SELECT * FROM events ORDER BY rowid")]

    def hosts(self) -> list[HostActivity]:
        with self._database.transaction() as db:
            return [HostActivity(*row) for row in db.execute("SELECT * FROM hosts ORDER BY name")]

    def close(self) -> None:
        self._database.close()


def first_prompt(messages: Iterable[Message]) -> str:
    """Returns the start of what the user first typed, as a title. Hosts put their own notes before it, in tags."""
    texts = (
        text.strip() for message in islice(messages, 10) if is_by_user(message) for text in reversed(message.texts)
    )
    return next((text[:2000].partition("\n")[0] for text in texts if text and not text.startswith("<")), "")


def _session_in(row: tuple[Any, ...]) -> SessionActivity:
    values = dict(zip(SessionActivity.__struct_fields__, row, strict=True))
    return convert(values | {"assumed": json.loads(values["assumed"])}, SessionActivity, strict=False)


def _correct_last_batch(db: sqlite3.Connection, session: str, request: int, length: int, counted: int) -> int:
    """Takes the provider's count for the last request, if that made cuts. Returns how much more they freed."""
    query = "SELECT had_usage, before, after FROM batches WHERE session = ? AND request = ? AND length >= ?"
    if not (batch := db.execute(query, [session, request, length - NEW_A_REQUEST]).fetchone()):
        return 0
    had_usage, before, after = batch
    freed = before - after
    before = before if had_usage else counted + freed  # With no count to start from, only the difference was known.
    # A count that is far off is that of another request, or leaves the cached tokens out.
    if not freed / 3 < before - counted < freed * 3 or counted < after / 3:
        return 0
    query = "UPDATE batches SET before = ?, after = ? WHERE session = ? AND request = ?"
    db.execute(query, [before, counted, session, request])
    return int(before - counted - freed)


def _left_out(outcome: Outcome, earlier: int, estimate: float) -> int:
    """Adds the new cuts to the earlier ones, which keep the size that the provider's counts gave them."""
    lasting = (outcome.hidden - outcome.freed) / outcome.rate
    return outcome.freed + round(earlier * lasting / estimate) if estimate else outcome.hidden


def _newly_averted(outcome: Outcome, before: int) -> int:
    """Returns the change in summaries averted. When the count falls, the host has written one after all."""
    return max(1 if outcome.replaces_summary else -1, outcome.summaries - before)
