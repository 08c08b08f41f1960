import sqlite3
import stat
from contextlib import closing

import pytest

from jev_transform.errors import LedgerError
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger, Original, ledger_path


def cut(key, freed=10):
    return CutRecord(key, Action.TRUNCATE, f"frees {freed}", "bash", freed, "old")


def original(digest, size=10):
    return Original(digest, "bash make", "x" * size)


def test_the_file_and_its_folder_are_for_their_owner_alone():
    Ledger(ledger_path()).touch("s")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (ledger_path(), ledger_path().parent)] == [0o600, 0o700]


def test_a_stored_cut_gives_way_only_to_one_that_frees_more():
    ledger = Ledger()
    for freed in (10, 20, 15):
        ledger.commit("s", [cut("a", freed)])
    assert ledger.records("s") == {"a": cut("a", 20)}


def test_cuts_and_archive_go_with_their_session():
    ledger = Ledger()
    ledger.commit("s", [cut("a")], [original("a")])
    ledger.forget("s")
    assert (ledger.knows("s"), ledger.records("s"), ledger.remembered("s")) == (False, {}, set())


def test_a_full_archive_loses_its_oldest_and_a_commit_too_large_for_it_stores_nothing():
    ledger = Ledger(archive_bytes=25)
    for name in "abc":
        ledger.commit("s", [cut(name)], [original(name)])
    with pytest.raises(LedgerError, match="do not fit"):
        ledger.commit("s", [cut("d")], [original("d", 26)])
    assert (list(ledger.records("s")), ledger.remembered("s")) == (
        ["a", "b", "c"],
        {original(name).digest for name in "bc"},
    )


def test_a_write_by_another_process_is_noticed_across_a_failure_and_a_damaged_row_is_one_of_our_errors():
    ledger = Ledger(ledger_path())
    ledger.commit("s", [cut("a")])
    ledger.close()
    before = ledger.version()
    with closing(sqlite3.connect(ledger_path())) as db, db:
        db.execute("UPDATE cuts SET action = 'damaged'")
    with pytest.raises(LedgerError, match="cannot be used"):
        ledger.records("s")
    assert ledger.version() != before
