import json

import pytest

from bridge.hosts.codex import read_recording
from bridge.hosts.session_files import read_session_file
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Kind, Status, Usage
from tests.paths import CORPUS, needs_corpus


def line(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:01.000Z", "type": kind, "payload": payload}


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def call(name, command):
    arguments = json.dumps({"cmd": command})
    return line("response_item", type="function_call", name="exec_command", call_id=name, arguments=arguments)


def output(name, text):
    return line("response_item", type="function_call_output", call_id=name, output=text)


def count(tokens):
    usage = {"input_tokens": tokens, "cached_input_tokens": 5, "output_tokens": 2}
    return line("event_msg", type="token_count", info={"last_token_usage": usage})


ROLLOUT = [
    line("session_meta", cwd="/project"),
    line("response_item", **said("developer", "Be careful.")),
    line("response_item", **said("user", "# AGENTS.md instructions for /project\nRead PLAN.md.")),
    line("turn_context", cwd="/project/api", model="gpt-5.5"),
    line("response_item", **said("user", "Go.")),
    line("event_msg", type="token_count", info=None),
    line("response_item", type="reasoning", summary=[]),
    line("event_msg", type="agent_message", message="Looking."),
    line("response_item", **said("assistant", "Looking.")),
    call("a", "cat a.py"),
    call("b", "make test"),
    output("a", "Exit code: 0\nOutput:\nExit code: 1"),
    output("b", "Chunk ID: 1f\nWall time: 1 seconds\nProcess exited with code 2\nOutput:\nNo."),
    count(900),
    line("response_item", **said("assistant", "It fails.")),
    count(950),
]


def test_the_items_of_one_reply_are_one_step_with_its_usage_model_and_folder():
    note, prompt, reply, answer = read_recording(ROLLOUT).stretches[0]

    assert (note.from_host, prompt.from_host) == (True, False)
    assert (reply.texts, reply.reasoning, reply.model, reply.directory) == (
        ("Looking.",),
        ("",),
        "gpt-5.5",
        "/project/api",
    )
    assert [(each.kind, each.status) for each in reply.calls] == [(Kind.READ, Status.OK), (Kind.COMMAND, Status.FAILED)]
    assert (reply.usage, answer.usage.prompt) == (Usage(prompt=900, cached=5, output=2), 950)


@pytest.mark.parametrize("summary", [{"message": "So far."}, {"replacement_history": [said("user", "So far.")]}])
def test_only_what_follows_a_summary_is_rewritten(summary):
    values = [*ROLLOUT, line("compacted", **summary), call("a", "ls"), output("a", "a.py")]

    recording = read_recording(values)

    assert recording.stretches[1][0].texts == ("So far.",)
    assert recording.rewrite([Edit(Action.TRUNCATE, 1, 0, "Cut.")]) == [*values[:-1], output("a", "Cut.")]


@needs_corpus
def test_every_call_of_a_recorded_rollout_finds_its_output():
    for path in (CORPUS / "codex").iterdir():
        _, recording = read_session_file(path)
        calls = [call for stretch in recording.stretches for message in stretch for call in message.calls]
        assert len(calls) > 200
        assert all(call.status is not Status.RUNNING for call in calls)
