"""Many sessions, huge ones, an old ledger and a wrong clock."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import DAY_S, Ledger, Original, ledger_path
from tests.bench.soak import Soak
from tests.plugin_shim.driver import is_running, wait_until
from tests.plugin_shim.messages import chat, command, commands, conversation, cut_ids, prompt, reply, tool

COLD = {"JEV_MODE": "careful", "JEV_CACHE_TTL_S": "1"}
TWO_DAYS_MS = 2 * DAY_S * 1000


def locked():
    db = sqlite3.connect(ledger_path(), timeout=30)
    db.execute("BEGIN EXCLUSIVE")
    return closing(db)


def push_everything_out_of_memory(host):
    """The shim keeps 32 MB of idle sessions and the worker 24 MB, beside the largest."""
    for number in range(4):
        host.call("large", session=f"large{number}", messages=1, chars=17_000_000 + number)


def test_an_expired_ledger_is_emptied_in_steps_that_survive_a_kill_while_requests_are_served(start):
    with closing(Ledger(ledger_path())) as ledger:
        for session in range(20):
            cuts = [CutRecord(f"{number:032x}#1", Action.TRUNCATE, "x" * 500, "read", 1, "") for number in range(100)]
            originals = [Original(f"{number:032x}", "read", "y" * 100_000) for number in range(10)]
            ledger.commit(f"old{session}", cuts, originals)
    with closing(sqlite3.connect(ledger_path())) as db, db:
        db.execute("UPDATE sessions SET seen = ?", [time.time() - 100 * DAY_S])
    full = ledger_path().stat().st_size
    host, history = start(), conversation()
    sent = host.request(history)
    assert len(cut_ids(sent)) == 8 and ledger_path().stat().st_size >= full, "the request waited for the expiry"
    untouched = ledger_path().stat().st_mtime_ns
    wait_until(lambda: ledger_path().stat().st_mtime_ns != untouched)
    host.kill_worker()
    assert host.request(history) == sent
    wait_until(lambda: ledger_path().stat().st_size < full / 20)
    assert host.request(history) == sent and len(host.workers) == 2


def test_jev_is_asked_no_more_for_each_of_fifty_sessions_than_for_one_even_after_they_leave_memory(start, jev):
    host = start(COLD)
    host.call("jump", ms=TWO_DAYS_MS)
    jev.score = lambda _: (0.99, 0.99)
    histories = {f"s{number}": [prompt(), *commands(8, f"s{number}-"), *chat()] for number in range(50)}
    host.request(histories["s0"], "s0")
    for_one = len(jev.received)
    for leave_memory in (lambda: None, lambda: push_everything_out_of_memory(host), host.kill_worker):
        leave_memory()
        for name, history in histories.items():
            host.request(history, name)
        assert len(jev.received) == 50 * for_one > 0


def test_a_small_session_is_answered_during_the_first_sight_of_ten_thousand_calls(start):
    settings = {"JEV_PROVIDER": "local", "JEV_MODE": "careful", "JEV_CONTEXT_LIMIT": "100000000"}
    host, history = start(settings), conversation()
    host.request(history)
    with ThreadPoolExecutor() as pool:
        huge = pool.submit(host.call, "large", session="huge", messages=10_000, chars=1500)
        wait_until(lambda: host.call("waiting"))
        history.append(command("small"))
        host.request(history)
        assert not huge.done()
        huge.result()
    assert (host.warnings, len(host.workers)) == ([], 1)


def test_a_session_that_misses_its_deadline_costs_the_others_nothing(start):
    host, history = start(faulty=True), conversation()
    slow = conversation(command("slow"))
    before = host.request(slow, "slow")
    host.arm("plans slowly")
    with ThreadPoolExecutor() as pool:
        late = pool.submit(host.request, [*slow, *commands(8, "later"), *chat()], "slow")
        wait_until(lambda: not (host.folder / "fault").exists())
        assert len(cut_ids(host.request(history))) == 8 and not late.done()
        assert late.result()[: len(before)] == before
    wait_until(lambda: host.warnings)
    [warning] = host.warnings
    assert "took too long" in warning and len(host.workers) == 1


@pytest.mark.parametrize("between", ["sixteen subagents", "huge subagents", "a long pause and a dead worker"])
def test_a_parent_goes_out_with_the_same_bytes_after_its_subagents_while_the_ledger_is_locked(host, between):
    history = conversation()
    before = host.request(history, "parent")
    for number in range(16):
        host.request([prompt(), command("look")], f"subagent{number}")
    if between == "huge subagents":
        push_everything_out_of_memory(host)
    if between == "a long pause and a dead worker":
        host.call("skip", ms=TWO_DAYS_MS)
        host.request([prompt()], "other")
        host.kill_worker()
    more = [command("next")]
    with locked():
        assert host.request(history + more, "parent") == before + more != history + more


@pytest.mark.parametrize("days", [91, 4000, -91])
def test_a_worker_that_starts_with_a_wrong_clock_leaves_live_sessions_their_cuts(start, jev, days):
    host, history = start(faulty=True), conversation()
    before = host.request(history)
    for ahead_s, session in [(days * DAY_S, "one" if days < 0 else "other"), (0, "other")]:
        host.set_worker_clock(ahead_s)
        host.restart()
        host.request(history if session == "one" else [prompt()], session)
        host.stop()  # A worker tidies once more before it ends.
        wait_until(lambda: not is_running(host.workers[-1]))
        host.start()
    jev.score = lambda _: (1, 1)
    assert host.request(history) == before != history


@pytest.mark.parametrize("name", ["tool\ud83d", "\ude00", "a\ud83d\ud83db"])
def test_half_a_surrogate_pair_in_a_tools_name_is_cut_as_usual(host, name):
    assert len(cut_ids(host.request(conversation(reply(tool(name, {}, "output\n" * 1000)))))) == 9
    assert host.warnings == []


def test_a_short_soak(tmp_path, jev):
    with Soak(tmp_path, jev, seed=3, sessions=5, rarity=40) as soak:
        soak.run(250)
    assert set(+soak.counts) >= {"kills", "locks", "clock jumps", "restores", "failures of Jev", "recalls"}
