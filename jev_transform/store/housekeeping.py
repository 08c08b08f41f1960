"""Expires idle sessions and gives their disk space back, in steps so small that no request waits for one."""

import sqlite3

ROWS_A_STEP = 200
ORIGINALS_A_STEP = 20
PAGES_A_STEP = 500
LARGEST_REWRITE_BYTES = 64 * 2**20
"""A file from the first release shrinks only by being rewritten whole, so that waits until this little is left."""

_INCREMENTAL = 2


def expire_some(db: sqlite3.Connection, before: float) -> bool:
    """Deletes a little of the sessions last seen before this time. False if there are none."""
    idle = "SELECT id FROM sessions WHERE seen < :before ORDER BY seen LIMIT :rows"
    for table, most in (("archive", ORIGINALS_A_STEP), ("cuts", ROWS_A_STEP), ("opinions", ROWS_A_STEP)):
        rows = f"SELECT rowid FROM {table} WHERE session IN ({idle}) LIMIT :most"
        values = {"before": before, "rows": ROWS_A_STEP, "most": most}
        if db.execute(f"DELETE FROM {table} WHERE rowid IN ({rows})", values).rowcount:
            return True
    return (
        db.execute(f"DELETE FROM sessions WHERE id IN ({idle})", {"before": before, "rows": ROWS_A_STEP}).rowcount > 0
    )


def shrink_some(db: sqlite3.Connection) -> bool:
    """Gives some free pages back to the disk. False if there is nothing to give. No transaction may be open."""
    free, pages = _pragma(db, "freelist_count"), _pragma(db, "page_count")
    if _pragma(db, "auto_vacuum") == _INCREMENTAL:
        if free:
            db.executescript(f"PRAGMA incremental_vacuum({PAGES_A_STEP})")
        return free > PAGES_A_STEP
    if 4 * free > pages and bytes_in_use(db) < LARGEST_REWRITE_BYTES:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    return False


def bytes_in_use(db: sqlite3.Connection) -> int:
    return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
