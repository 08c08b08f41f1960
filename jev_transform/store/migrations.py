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

MIGRATIONS = (_FIRST,)
