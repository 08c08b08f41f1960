import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.plugin_shim.messages import chat, commands, conversation, cut_ids


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def overwritten(path, offset, data):
    """Also moves the header's change counter, as any writer would."""
    sound = path.read_bytes()
    spoilt = bytearray(sound)
    spoilt[offset : offset + len(data)] = data
    spoilt[27] ^= 0x80
    path.write_bytes(spoilt)
    yield
    assert path.read_bytes() == spoilt
    path.write_bytes(sound)


def read_only(path):
    """File modes do not bind root. SQLite also refuses to write to a file with a write version above 2."""
    return overwritten(path, 18, b"\x03")


def corrupt(path):
    return overwritten(path, 0, b"no longer a database" * 500)


def newer(path):
    return overwritten(path, 60, (1000).to_bytes(4))


FAULTS = [
    (locked, "is locked"),
    (read_only, "readonly"),
    (corrupt, "not a database"),
    (newer, "a newer jev-compaction"),
]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_ledger_that_fails_under_a_running_worker_keeps_the_cuts_so_far_and_warns_once(host, fault, cause):
    history, other = conversation(), conversation()
    host.request(history)
    history += [*commands(8, "later"), *chat()]
    with fault(host.ledger):
        for _ in range(2):
            assert len(cut_ids(host.request(history))) == 8
            assert host.request(other, "other") == other
    assert len(cut_ids(host.request(history))) == 16
    assert len(cut_ids(host.request(other, "other"))) == 8
    [warning] = host.warnings
    assert cause in warning and str(host.ledger) in warning


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_ledger_that_is_unusable_from_the_start_is_left_as_it_is(start, fault, cause):
    first, history = start(), conversation()
    first.request(conversation(), "earlier")
    first.stop()  # Its housekeeping could take the lock just as the fault ends, when the other worker waits for none.
    with fault(first.ledger):
        host = start()
        assert [host.request(history), host.request(history)] == [history, history]
    assert len(cut_ids(host.request(history))) == 8
    [warning] = host.warnings
    assert cause in warning


def test_on_a_full_disk_stored_cuts_are_still_applied_and_no_new_one_is_made(start):
    first, history = start(), conversation()
    before = first.request(history)
    saved = first.ledger.read_bytes()
    host = start(prelude="ulimit -f 1")
    history += [*commands(8, "later"), *chat()]
    for _ in range(2):
        assert host.request(history) == before + history[len(before) :]
    assert (len(host.warnings), host.ledger.read_bytes()) == (1, saved)
    assert len(cut_ids(first.request(history))) == 16


def test_waiting_for_a_locked_ledger_does_not_add_up_over_sessions_until_the_worker_is_given_up(host):
    host.request(conversation())
    with locked(host.ledger), ThreadPoolExecutor(12) as pool:
        list(pool.map(host.request, [conversation() for _ in range(12)], "abcdefghijkl"))
    assert len(cut_ids(host.request(conversation(), "after"))) == 8
    assert (len(host.warnings), len(host.workers)) == (1, 1)


def test_a_damaged_ledger_that_is_moved_away_is_replaced_without_a_restart(host):
    host.request(conversation())
    host.ledger.write_bytes(b"damaged" * 1000)
    history = conversation()
    assert host.request(history, "other") == history
    host.ledger.rename(host.ledger.with_suffix(".damaged"))
    assert len(cut_ids(host.request(history, "other"))) == 8
    assert len(host.rows("other")) == 8


def test_an_undo_while_the_ledger_is_locked_still_leaves_the_pinned_messages_whole(host):
    history = conversation()
    sent = host.request(history)
    with locked(host.ledger):
        assert host.request(history[:9]) == sent[:3] + history[3:9]
    assert host.request(history[:9]) == sent[:3] + history[3:9]
    assert len(host.rows()) == 2
