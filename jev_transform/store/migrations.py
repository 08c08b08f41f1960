"""The ledger's format, as the steps that lead to it. Format N is what the first N steps leave.

A released step never changes. To change the format, add a step.
"""

_FIRST = (
    "CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, seen REAL NOT NULL)",
    """CREATE TABLE IF NOT EXISTS cuts (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        key TEXT NOT NULL, action TEXT NOT NULL, text TEXT NOT NULL,
        tool TEXT NOT NULL, freed INTEGER NOT NULL, reason TEXT NOT NULL,
        PRIMARY KEY (session, key))""",
    "CREATE INDEX IF NOT EXISTS cuts_by_key ON cuts (key)",
    """CREATE TABLE IF NOT EXISTS archive (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        digest TEXT NOT NULL, size INTEGER NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (session, digest))""",
)

# No statement here reads the cuts or the archive, so the step is quick however large the file is.
_RESTORES_AND_FORKS = (
    "ALTER TABLE cuts ADD COLUMN title TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN paths TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN distance INTEGER DEFAULT 0",
    "ALTER TABLE cuts ADD COLUMN lineage TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN standing INTEGER DEFAULT 0",
    "ALTER TABLE sessions ADD COLUMN first_history TEXT DEFAULT ''",
    "ALTER TABLE sessions ADD COLUMN archives INTEGER DEFAULT 0",
    "UPDATE sessions SET archives = 1 WHERE EXISTS (SELECT 1 FROM archive WHERE session = id)",
    "CREATE INDEX sessions_by_first_history ON sessions (first_history)",
    "CREATE INDEX sessions_by_seen ON sessions (seen)",
    """CREATE TABLE opinions (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        key TEXT NOT NULL, keep_call REAL NOT NULL, keep_result REAL NOT NULL, shift REAL NOT NULL,
        length INTEGER NOT NULL, turn INTEGER NOT NULL,
        PRIMARY KEY (session, key))""",
    "CREATE TABLE clock_jumps (at REAL NOT NULL)",
)

_FOLDS_AND_MEMORY = (
    "ALTER TABLE sessions ADD COLUMN origin TEXT DEFAULT ''",
    "ALTER TABLE sessions ADD COLUMN binds INTEGER DEFAULT 0",
    "ALTER TABLE cuts ADD COLUMN next_call TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN fold TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN steps TEXT DEFAULT ''",
    "ALTER TABLE cuts ADD COLUMN is_behind INTEGER DEFAULT 0",
    "ALTER TABLE archive ADD COLUMN input TEXT DEFAULT ''",
    "ALTER TABLE archive ADD COLUMN indexed_as INTEGER",
    "CREATE INDEX archive_unindexed ON archive (session) WHERE indexed_as IS NULL",
    """CREATE VIRTUAL TABLE words USING fts5 (terms, digest UNINDEXED, tokenize = "ascii tokenchars '_'")""",
    "CREATE TRIGGER unindex AFTER DELETE ON archive BEGIN DELETE FROM words WHERE rowid = old.indexed_as; END",
)

_TRAILS_AND_RATES = (
    "ALTER TABLE sessions ADD COLUMN trail TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE sessions ADD COLUMN rate REAL NOT NULL DEFAULT 0",
)

MIGRATIONS = (_FIRST, _RESTORES_AND_FORKS, _FOLDS_AND_MEMORY, _TRAILS_AND_RATES)
