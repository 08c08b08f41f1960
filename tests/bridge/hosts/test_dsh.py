import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts import dsh
from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Kind, Media, Status, Usage
from tests.damage import DAMAGES, damaged

HEADER = {"type": "session", "version": 4, "id": "s", "createdAt": 1, "cwd": "/project"}
REPLACE = {"op": "replace", "startSeq": 1, "endSeq": 1}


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


OWN_POLICY = {"provider": "p", "model": "m", "thresholdRatio": 0.5}


@pytest.mark.parametrize(
    ("record", "limit"),
    [
        ({"maxTokens": 256_000}, 678_464),
        ({}, 800_000),
        ({"thresholdRatio": 1, "headroomTokens": 2000}, 990_000),
        ({"modelPolicies": [{**OWN_POLICY, "model": "another", "thresholdRatio": 0.1}, OWN_POLICY]}, 500_000),
        ({"auto": False}, 992_000),
        ({"contextWindow": 32_768}, 24_768),
        ({"contextWindow": 0}, 0),
    ],
)
def test_the_limit_is_where_the_host_would_summarise_or_else_what_the_model_takes(record, limit):
    usual = {"provider": "p", "model": "m", "contextWindow": 10**6, "maxTokens": 8000}

    assert dsh.read_model(json.dumps(usual | record)).context_limit == limit


def numbered(*events):
    return [HEADER, *({**event, "seq": seq} for seq, event in enumerate(events))]


@pytest.mark.parametrize("last_summarised", [2, 5], ids=["a result", "its replacement"])
def test_the_steps_that_a_summary_keeps_follow_it(last_summarised):
    steps = [user("Go."), reply("1"), result("1", "A"), reply("2"), result("2", "B")]
    replaced = [result("1", "cut", REPLACE)] if last_summarised == 5 else []
    summary = user("So far.", {**REPLACE, "endSeq": last_summarised})
    _, (first, *rest) = dsh.read_recording(numbered(*steps, *replaced, summary, reply("3"), result("3", "C"))).stretches

    assert (first.texts, [step.calls[0].result for step in rest]) == (("So far.",), ["B", "C"])


def test_a_step_knows_its_folder_its_images_and_who_wrote_it():
    moved = {"type": "working-directory/change", "data": {"cwd": "/project/api"}}
    notice, image = user("The folder changed."), result("2", "An image.")
    notice["data"]["source"] = {"kind": "working-directory"}
    attachment = {"mediaType": "image/png", "bytes": 3000}
    image["data"]["message"]["content"].append({"type": "image", "attachment": attachment})
    [steps] = dsh.read_recording(numbered(user("Go."), reply("1"), moved, notice, reply("2"), image)).stretches

    assert [(step.directory, step.from_host) for step in steps] == [
        ("/project", False),
        ("/project", False),
        ("/project/api", True),
        ("/project/api", False),
    ]
    assert steps[-1].calls[0].media == (Media("image/png", 4000),)


@pytest.mark.parametrize(
    ("tool", "kind"), [("read_file", Kind.READ), ("write_file", Kind.EDIT), ("AskUser", Kind.QUESTION)]
)
def test_a_plugins_tool_is_guessed_by_its_name(tool, kind):
    assert only_call(reply("1", tool), result("1", "A")).kind is kind
