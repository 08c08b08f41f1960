import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from jev_transform.service.activity import Activity
from tests.plugin_shim.driver import wait_until
from tests.plugin_shim.messages import chat, commands, conversation, cut_ids, prompt


def work(host, session):
    """Three rounds of growth, each with a commit. Returns the history and what was last sent."""
    history = [prompt()]
    for round_ in range(3):
        history += [*commands(8, f"{session}-{round_}-"), *chat()]
        sent = host.request(history, session)
    assert len(cut_ids(sent)) == 24
    return history, sent


def hold_jev(jev, name):
    """Keeps Jev from answering about the commands with this name, until the event is set."""
    release = threading.Event()
    jev.interfere = lambda received: name in received.body["state"] and release.wait(60) and None
    return release


def test_eight_sessions_at_once_each_get_their_own_cuts_from_one_worker(host):
    with ThreadPoolExecutor(8) as pool:
        done = list(pool.map(work, [host] * 8, "abcdefgh"))
    assert (host.warnings, len(host.workers)) == ([], 1)
    name = cut_ids(done[0][1])[0]
    assert host.recall(name, "a").startswith("a-0-0 prints")
    assert "not in this session" in host.recall(name, "b")


def test_a_slow_pass_does_not_hold_up_another_session(host, jev):
    release = hold_jev(jev, "slow")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(host.request, conversation(*commands(1, "slow")), "slow")
        wait_until(lambda: jev.received)
        assert len(cut_ids(host.request(conversation(), "quick"))) == 8
        assert not slow.done()
        release.set()
        assert len(cut_ids(slow.result())) == 9


def test_two_hosts_on_one_ledger_work_side_by_side_and_take_over_each_others_sessions(start, jev):
    hosts = [start(), start()]
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(work, hosts, "ab"))
    jev.score = lambda _: (1, 1)
    for host, session, (history, sent) in zip(reversed(hosts), "ab", done, strict=True):
        assert host.request(history, session) == sent

    jev.score = lambda _: (1, 0)
    history = [*done[0][0], *commands(8), *chat()]
    sent = hosts[1].request(history, "a")
    jev.score = lambda _: (1, 1)
    assert hosts[0].request(history, "a") == sent and len(cut_ids(sent)) == 32
    assert hosts[0].warnings + hosts[1].warnings == []


def test_a_session_that_shim_and_worker_have_both_forgotten_gets_the_same_bytes_again(host, jev):
    history = conversation()
    before = host.request(history)
    jev.score = lambda _: (1, 1)
    host.call("skip", ms=10 * 3_600_000)
    host.request([prompt()], "other")
    host.kill_worker()
    assert host.request(history) == before


def test_deleting_a_session_leaves_the_cuts_of_the_others_and_none_of_its_text_in_the_file(host):
    host.request(conversation(*commands(1, "private")), "deleted")
    host.request(conversation(), "kept")
    assert b"private0" in host.ledger.read_bytes()
    host.call("delete", session="deleted")
    assert b"private0" not in host.ledger.read_bytes()
    assert len(host.rows("kept")) == 8


def test_a_session_deleted_while_jev_is_being_asked_leaves_nothing_behind(host, jev):
    release = hold_jev(jev, "job")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(host.request, conversation(), "deleted")
        wait_until(lambda: jev.received)
        host.call("delete", session="deleted")
        release.set()
        asked.result()
    host.request([prompt()], "other")
    assert host.rows("deleted") == set()
    assert (Activity().session("deleted"), Activity().events()) == (None, [])


def test_sessions_idle_for_ninety_days_expire_when_a_worker_starts_even_with_a_damaged_activity_file(host):
    idle_days = {"stale": 91, "recent": 89}
    for session in idle_days:
        host.request(conversation(), session)
    host.stop()
    with closing(sqlite3.connect(host.ledger)) as db, db:
        db.executemany("UPDATE sessions SET seen = seen - ?2 * 86400 WHERE id = ?1", idle_days.items())
    for path in host.ledger.parent.glob("activity.sqlite*"):
        path.write_bytes(b"damaged" * 1000)
    host.start()
    assert len(cut_ids(host.request(conversation()))) == 8
    wait_until(lambda: host.rows("stale") == set())
    assert (len(host.rows("recent")), host.warnings) == (8, [])
