import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import DAY_S, Ledger, Original, ledger_path
from tests.paths import ROOT


def filled(sessions=20):
    ledger = Ledger(ledger_path())
    for number in range(sessions):
        cuts = [CutRecord(f"{each:032x}#1", Action.TRUNCATE, "x" * 2000, "bash", 9, "") for each in range(100)]
        ledger.commit(f"s{number}", cuts, [Original("a" * 32, "bash", "y" * 50_000)])
    return ledger


def age(days, but=""):
    with closing(sqlite3.connect(ledger_path())) as db, db:
        db.execute("UPDATE sessions SET seen = seen - ? WHERE id != ?", [days * DAY_S, but])


def steps(*limits):
    """A new process takes each step, as if every one before it had been killed."""
    count = 1
    while True:
        with closing(Ledger(ledger_path())) as ledger:
            if not ledger.tidy(*limits):
                return count
        count += 1


@pytest.mark.parametrize("from_first_release", [False, True])
def test_idle_sessions_expire_in_many_steps_and_the_file_shrinks(from_first_release):
    if from_first_release:
        ledger_path().parent.mkdir(parents=True)
        shutil.copyfile(ROOT / "tests" / "fixtures" / "0.1.0" / "ledger.sqlite", ledger_path())
    ledger, before = filled(), ledger_path().stat().st_size
    age(91, but="s3")
    assert steps() >= 10
    assert (len(ledger.records("s3")), ledger.knows("s4"), ledger.remembered("s4")) == (100, False, set())
    assert ledger_path().stat().st_size < before / 5


def test_a_clock_that_is_far_ahead_expires_nothing_even_in_the_next_process(monkeypatch):
    filled(2)
    ahead = time.time() + 91 * DAY_S
    monkeypatch.setattr(time, "time", lambda: ahead)
    Ledger(ledger_path()).touch("s0")
    os.utime(ledger_path(), (ahead, ahead))
    steps()
    assert len(Ledger(ledger_path()).records("s1")) == 100


def test_a_clock_that_jumps_under_a_running_process_expires_nothing(monkeypatch):
    ledger, ahead = filled(2), time.time() + 400 * DAY_S
    monkeypatch.setattr(time, "time", lambda: ahead)
    assert not ledger.tidy() and len(ledger.records("s1")) == 100


def test_after_a_long_absence_old_sessions_expire_once_the_clock_has_held_for_a_week(monkeypatch):
    filled(2)
    start = time.time()
    for day in (200, 204, 208):
        assert Ledger(ledger_path()).knows("s1")
        monkeypatch.setattr(time, "time", lambda day=day: start + day * DAY_S)
        Ledger(ledger_path()).touch("s0")
        os.utime(ledger_path(), (time.time(), time.time()))
        ledger = Ledger(ledger_path())
        while ledger.tidy():
            pass
        os.utime(ledger_path(), (time.time(), time.time()))
    assert (ledger.knows("s0"), ledger.knows("s1")) == (True, False)


@pytest.mark.parametrize(("limits", "left"), [((0, 0), 20), ((30, 0), 1), ((0, 1), 1)])
def test_the_users_own_limits_apply_and_spare_a_session_in_use(limits, left):
    ledger = filled()
    age(40, but="s3")
    steps(*limits)
    assert len(ledger.sessions()) == left and ledger.knows("s3")
