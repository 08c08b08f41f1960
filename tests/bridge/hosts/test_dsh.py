import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts import dsh
from bridge.hosts.dsh_patch import ENTRY, MODULE
from bridge.hosts.installing import install, state_of, uninstall
from jev_transform.conversation.transcript import Kind, Status, Usage
from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, Edit
from tests.damage import DAMAGES, damaged

HEADER = {"type": "session", "version": 4, "id": "s", "createdAt": 1, "cwd": "/project"}
REPLACE = {"op": "replace", "startSeq": 1, "endSeq": 1}
SETUP = dsh.HOST.setup


def user(text, operation="append"):
    data = {"role": "user", "content": [{"type": "text", "text": text}]}
    return {"type": "user/message", "time": 1, "data": data, "surfaceOp": operation}


def reply(name, tool="read", arguments='{"file_path": "a"}'):
    call = {"type": "tool-call", "id": name, "name": tool, "arguments": arguments}
    message = {"role": "assistant", "content": [call], "source": {"provider": "p", "model": "m"}}
    data = {"message": message, "usage": {"inputTokens": 10, "outputTokens": 5, "cacheReadTokens": 200}}
    return {"type": "assistant/message", "time": 2, "data": data, "surfaceOp": "append"}


def result(name, text, operation="append"):
    message = {"role": "tool", "id": f"result-{name}", "toolCallId": name, "content": [{"type": "text", "text": text}]}
    return {"type": "tool/result", "time": 3, "data": {"message": message}, "surfaceOp": operation}


def only_call(*events):
    [[step]] = dsh.read_recording([HEADER, *events]).stretches
    return step.calls[0]


@pytest.fixture
def patch(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    return tmp_path / "cordis.patch.yml"


def test_a_log_gives_the_originals_in_stretches_between_summaries():
    events = [user("Go."), reply("1"), result("1", "A"), result("1", "cut", REPLACE), user("So far.", REPLACE)]
    [[_, first], [summary, second]] = dsh.read_recording([HEADER, *events, reply("2"), result("2", "B")]).stretches
    assert [(call.kind, call.paths, call.result) for call in first.calls] == [(Kind.READ, ("a",), "A")]
    assert (first.model, first.time, first.usage) == ("p/m", 2, Usage(prompt=210, cached=200, output=5))
    assert (summary.texts, second.calls[0].result) == (("So far.",), "B")


@pytest.mark.parametrize(
    ("output", "status"),
    [("boom\n[exit code: 2]", Status.FAILED), ("[killed by signal: SIGKILL]", Status.FAILED), ("fine\n", Status.OK)],
)
def test_a_commands_last_line_says_whether_it_failed(output, status):
    assert only_call(reply("1", "bash", '{"command": "make"}'), result("1", output)).status is status


def test_arguments_that_are_not_json_are_kept_as_written():
    assert only_call(reply("1", arguments='{"file_pa')).input == {"input": '{"file_pa'}


def test_the_pruned_copy_has_the_new_text_in_every_version_of_a_result():
    events = [reply("1"), result("1", "A"), result("1", "half", REPLACE), reply("2"), result("2", "B")]
    pruned = dsh.read_recording([HEADER, *events]).rewrite([Edit(Action.TRUNCATE, 0, 0, "a")])
    assert pruned == [HEADER, reply("1"), result("1", "a"), result("1", "a", REPLACE), *events[3:]]


def test_another_hosts_file_is_not_claimed_and_another_format_is_refused():
    assert dsh.read_recording([{"type": "session", "version": 3, "id": "s", "timestamp": "", "cwd": ""}]) is None
    with pytest.raises(InputError, match="not in format 4"):
        dsh.read_recording([{**HEADER, "version": 3}])


def test_a_damaged_file_ends_in_one_of_our_errors_or_can_be_pruned():
    sound = [HEADER, user("Go."), reply("1"), result("1", "A"), result("1", "cut", REPLACE)]
    for values in damaged(sound, *DAMAGES):
        with suppress(msgspec.ValidationError, InputError):
            if recording := dsh.read_recording(values):
                steps = enumerate(recording.stretches[-1])
                recording.rewrite([Edit(Action.TRUNCATE, at, 0, "a") for at, step in steps if step.calls])


@pytest.mark.parametrize(("window", "output", "limit"), [(10**6, 256_000, 678_464), (10**6, 8000, 800_000), (0, 0, 0)])
def test_the_limit_is_where_the_host_would_summarise(window, output, limit):
    assert dsh.read_model(json.dumps({"contextWindow": window, "maxTokens": output})).context_limit == limit


@pytest.mark.parametrize("own", ["# Mine.\n[]\n", "---\n# Mine.\n- id: hmr\n  disabled: !!js process.env.CI\n"])
def test_installing_twice_adds_one_entry_and_uninstalling_restores_the_users_patches(patch, own):
    patch.write_text(own)
    install(SETUP, None)
    install(SETUP, None)
    assert patch.read_text() == own.removesuffix("[]\n") + f"{ENTRY}\n"
    uninstall(SETUP, None)
    assert patch.read_text() == own


def test_a_patch_file_that_we_made_is_removed_again(patch):
    install(SETUP, None)
    assert (patch.parent / MODULE).exists()
    uninstall(SETUP, None)
    assert not patch.exists()


def test_a_patch_list_that_a_line_cannot_be_added_to_is_left_alone(patch):
    patch.write_text("[{id: hmr, disabled: true}]\n")
    with pytest.raises(InputError, match="Add this entry"):
        install(SETUP, None)
    assert patch.read_text() == "[{id: hmr, disabled: true}]\n"


def test_the_shim_stays_while_an_entry_of_the_users_own_loads_it(patch):
    install(SETUP, None)
    patch.write_text(f"- insert:\n    - id: mine\n      name: {MODULE}\n")
    with pytest.raises(InputError, match="Remove it"):
        uninstall(SETUP, None)
    assert state_of(SETUP, None) == "current"


def test_there_is_no_install_for_one_project(patch, tmp_path):
    with pytest.raises(InputError, match="without --project"):
        install(SETUP, tmp_path)
    assert uninstall(SETUP, tmp_path) == []
