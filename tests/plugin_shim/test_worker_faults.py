import json
import os
import re
import signal

import pytest

from jev_transform.transcript.markers import RECORD
from tests.plugin_shim.driver import is_running, wait_until
from tests.plugin_shim.messages import chat, command, commands, conversation, cut_ids, prompt


def grown(history):
    return [*history, *commands(8, "later"), *chat()]


@pytest.mark.parametrize(
    ("fault", "is_stored", "cause"),
    [
        ("dies before a commit", False, "exited (SIGKILL)"),
        ("dies during a commit", False, "exited (SIGKILL)"),
        ("dies after a commit", True, "exited (SIGKILL)"),
        ("writes half a frame", True, "The worker"),
        ("writes garbage", True, "not a frame"),
        ("edits what is not there", True, "not a frame"),
        ("is stopped", True, "did not answer in time"),
        ("answers late", True, "did not answer in time"),
    ],
)
def test_a_failing_worker_costs_one_warning_and_no_cut(start, jev, fault, is_stored, cause):
    host, history = start({"JEV_TOTAL_TIMEOUT_MS": "2000"}, faulty=True), conversation()
    before = host.request(history)
    host.arm(fault)
    history = grown(history)
    during = host.request(history)
    assert during == before + history[len(before) :] and len(cut_ids(during)) == 8
    wait_until(lambda: not is_running(host.workers[0]))

    jev.score = lambda _: (1, 1)
    assert len(cut_ids(host.request(history))) == (16 if is_stored else 8)
    jev.score = lambda _: (1, 0)
    assert len(cut_ids(host.request([*history, *chat(2)]))) == 16
    [warning] = host.warnings
    assert cause in warning and "jev-compaction doctor" in warning


def test_a_flood_on_stderr_holds_nothing_up(start):
    host = start(faulty=True)
    host.arm("floods stderr")
    assert len(cut_ids(host.request(conversation()))) == 8
    assert (host.warnings, len(host.workers)) == ([], 1)


def test_an_idle_worker_that_never_ends_its_line_is_stopped_before_it_fills_the_hosts_memory(start):
    host, history = start(faulty=True), conversation()
    host.arm("never ends a line")
    before = host.request(history)
    wait_until(lambda: host.warnings or host.call("memory") > 2**30)
    assert "not a frame" in host.warnings[0]
    assert host.request(history) == before


@pytest.mark.parametrize("step", ["-1", "1"])
def test_a_worker_of_another_protocol_changes_nothing_and_warns_once_with_the_command(start, step):
    host, history = start({"PROTOCOL_STEP": step}, faulty=True), conversation()
    assert [host.request(history), host.request(history)] == [history, history]
    [warning] = host.warnings
    assert "`jev-compaction install opencode`" in warning


def test_a_worker_that_keeps_dying_is_started_ever_more_rarely_and_used_again_once_it_is_mended(start, tmp_path):
    mended = tmp_path / "mended"
    host, history = (
        start(prelude=f"[ -e '{mended}' ] || {{ echo No module named bridge >&2; exit 1; }}"),
        conversation(),
    )
    for _ in range(10):
        assert host.request(history) == history
    assert len(host.workers) == 2
    for skip_ms, starts in [(4000, 3), (4000, 3), (4000, 4)]:
        host.call("skip", ms=skip_ms)
        host.request(history)
        assert len(host.workers) == starts
    mended.touch()
    host.wait_out_back_off()
    assert len(cut_ids(host.request(history))) == 8
    [warning] = host.warnings
    assert "exited (1) No module named bridge" in warning
    assert [toast["variant"] for toast in host.toasts] == ["warning", "info"]


def test_ctrl_c_in_the_hosts_terminal_leaves_the_worker_serving(host):
    history = conversation()
    host.request(history)
    os.kill(host.workers[0], signal.SIGINT)
    host.request(history)
    assert len(cut_ids(host.request(grown(history)))) == 16
    assert (host.warnings, len(host.workers)) == ([], 1)


def test_the_first_request_waits_for_a_worker_that_is_slow_to_start(start):
    host = start(prelude="sleep 6")
    assert len(cut_ids(host.request(conversation()))) == 8
    assert (host.warnings, len(host.workers)) == ([], 1)


def test_with_the_worker_down_a_fold_lapses_whole_when_one_of_its_steps_changes(start, tmp_path):
    def request(history):
        messages = [{**each, "info": {**each["info"], "sessionID": "one"}} for each in history]
        return json.dumps(host.call("request", session="one", messages=messages))

    broken, history = tmp_path / "broken", [prompt(), *commands(30), *chat()]
    settings = {"JEV_PROVIDER": "local", "JEV_MODE": "careful", "JEV_CONTEXT_LIMIT": "60000"}
    host = start(settings, prelude=f"[ -e '{broken}' ] && exit 1")
    folded = request(history)
    broken.touch()
    host.kill_worker()
    assert RECORD in folded and "./job2" in folded and request(history) == folded

    history[3] = command("other")
    changed = request(history)
    assert RECORD not in changed and not re.search(r"\./job2\b", changed) and "job3 prints line 100" in changed
