"""The shim's side of the write guard: a worker that has restarted, died or hangs."""

import os
import signal

import pytest

from tests.plugin_shim.messages import conversation, output, prompt, reply, texts, tool

FILE = "/project/source.py"


@pytest.fixture
def cut(start, tmp_path):
    """A host in which a read has been cut, with the text that stands in for it and a switch that breaks the worker."""
    broken = tmp_path / "broken"
    host = start(prelude=f"[ -e '{broken}' ] && exit 1")
    sent = host.request(conversation(reply(tool("read", {"filePath": FILE}, output("source")))))
    return host, texts(sent)[0], broken


def test_a_restarted_worker_is_sent_the_history_and_refuses_what_the_first_one_would(cut):
    host, _, _ = cut
    write = {"filePath": FILE, "content": "All that I remember."}
    first = host.guard("write", write)
    host.kill_worker()
    assert host.guard("write", write) == first and "jev_recall" in first
    assert host.guard("write", write | {"filePath": "/project/new.py"}) is None
    assert host.guard("write", write, "another session") is None


def test_a_restarted_worker_that_cannot_read_the_ledger_still_lets_no_marker_through(cut):
    host, seen, _ = cut
    host.kill_worker()
    host.ledger.write_bytes(b"damaged" * 1000)
    assert host.guard("write", {"filePath": FILE, "content": seen})


def test_a_summary_of_the_older_history_in_mid_turn_does_not_blind_the_guard(cut):
    host, _, _ = cut
    host.request([prompt()], summary=True)
    assert host.guard("write", {"filePath": FILE, "content": "All that I remember."})


def test_with_the_worker_dead_only_a_marker_that_the_shim_has_applied_is_refused(cut):
    host, seen, broken = cut
    broken.touch()
    host.kill_worker()
    marker = seen.splitlines()[-1]
    escaped = marker.replace('"', '\\"')
    assert "holds a [jev: ...] marker" in host.guard("write", {"filePath": FILE, "content": seen})
    assert host.guard("bash", {"command": f'echo "{escaped}" > notes'})
    assert host.guard("edit", {"edits": [{"newString": f"a\n{marker}\nb"}]})
    assert host.guard("write", {"filePath": FILE, "content": "All that I remember."}) is None
    assert host.guard("write", {"filePath": FILE, "content": marker.replace(" chars", "0 chars")}) is None
    assert host.guard("grep", {"pattern": marker}) is None


def test_a_worker_that_hangs_lets_the_call_pass(cut):
    host, _, _ = cut
    os.kill(host.workers[-1], signal.SIGSTOP)
    try:
        assert host.guard("write", {"filePath": FILE, "content": "All that I remember."}) is None
    finally:
        host.kill_worker()


@pytest.mark.parametrize("arguments", [None, "text", [], {"content": 7, "filePath": None}, {"content": "\ud83d"}])
def test_an_input_of_any_shape_passes_without_a_warning(cut, arguments):
    host, _, _ = cut
    assert (host.guard("write", arguments), host.warnings) == (None, [])


@pytest.mark.parametrize("command", ["cd src && npm test 2>&1 | tail -20", "make >/dev/null", "grep -e '->' a.c"])
def test_a_command_with_no_sign_of_writing_passes_without_the_worker(cut, command):
    host, _, _ = cut
    host.kill_worker()
    assert host.guard("bash", {"command": command}) is None
    assert len(host.workers) == 1, "a worker was started to answer"


def test_the_shim_asks_about_every_command_that_the_worker_would_refuse(cut):
    host, seen, _ = cut
    marker = seen.splitlines()[-1]
    commands = [
        f"cat > {FILE} <<'EOF'\nAll that I remember.\nEOF",
        f"make 2>&1 >/dev/null; echo all >{FILE}",
        f"echo all | tee {FILE}",
        f"'all' | OUT-FILE {FILE}",
        f"Set-Content {FILE} all",
        f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {FILE}\n+all\n*** End Patch\nEOF",
        f"sed -i '1i {marker}' notes",
        f"python -c 'notes.write({marker})'",
        ["bash", "-c", f"echo all > {FILE}"],
    ]
    assert [each for each in commands if not host.guard("bash", {"command": each})] == []
    assert host.guard("bash", {"cmd": commands[0]})
