"""Tells from a history which stored session it continues, or was forked from. Most hosts do not say."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence


def inheritance(db: sqlite3.Connection, keys: Collection[str], lineage: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the parent's name, and the keys of its cuts that lie in the shared beginning.

    Each session remembers how its history stood when it was first seen. A sibling had already gone its own way by
    then, so the parent is the session whose first history is the longest beginning of this one.
    """
    depths = {name: depth for depth, name in enumerate(lineage)}
    shared: dict[str, list[str]] = defaultdict(list)
    for session, key, own in db.execute(
        "SELECT session, key, lineage FROM cuts WHERE key IN (SELECT value FROM json_each(?))", [json.dumps(list(keys))]
    ):
        # A key with a time in it names one event. Any other could be a like call in an unrelated conversation.
        if "@" in key or own in depths:
            shared[session].append(key)
    if not shared:
        return "", []
    relatives = db.execute(
        """SELECT id, first_history, rowid FROM sessions
           WHERE id IN (SELECT value FROM json_each(?)) OR first_history IN (SELECT value FROM json_each(?))""",
        [json.dumps(list(shared)), json.dumps(lineage)],
    )
    parent = max(relatives, key=lambda row: (depths.get(row[1], -1), row[0] in shared, -row[2]))[0]
    return parent, shared[parent]


def name_for(db: sqlite3.Connection, label: str, origin: str, lineage: Sequence[str]) -> str:
    """Returns the label itself, unless another session has it: any program may call a thread "1".

    A session's origin tells it from all others. It has none before its first call, and earlier releases stored none.
    """
    row = db.execute("SELECT origin FROM sessions WHERE id = ?", [label]).fetchone()
    if not row or (origin and row[0] == origin):
        return label
    places = {place for (place,) in db.execute("SELECT lineage FROM cuts WHERE session = ?", [label])}
    if not row[0] and (not places or not places.isdisjoint(lineage)):
        return label
    return f"{label}~{origin[:8]}" if origin else ""
