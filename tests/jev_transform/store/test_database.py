import sqlite3
from contextlib import closing

import pytest

from jev_transform.errors import LedgerError
from jev_transform.store.database import Database

FIRST = ("CREATE TABLE notes (text TEXT)", "INSERT INTO notes VALUES ('kept')")
SECOND = ("ALTER TABLE notes ADD COLUMN size INTEGER", "UPDATE notes SET size = length(text)")


def notes(path, *migrations):
    with closing(Database(path, migrations)) as database, database.transaction() as db:
        return db.execute("SELECT * FROM notes").fetchall()


def test_an_older_file_takes_only_the_steps_that_it_lacks(tmp_path):
    assert notes(tmp_path / "db", FIRST) == [("kept",)]
    assert notes(tmp_path / "db", FIRST, SECOND) == [("kept", 4)]


def test_a_step_that_fails_halfway_leaves_the_file_in_the_format_before_it(tmp_path):
    with pytest.raises(LedgerError):
        notes(tmp_path / "db", FIRST, (*SECOND, "DROP TABLE absent"))
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    assert notes(tmp_path / "db", FIRST) == [("kept",)]
