import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts.opencode import second as opencode2
from bridge.hosts.session_files import read_session
from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Kind, Media, Status, Usage
from tests.damage import damaged

PROMPT = {"type": "user", "text": "Go.", "files": [{"name": "shot.png"}], "time": {"created": 1}}
NOTE = {"type": "synthetic", "text": "Instructions from sub/AGENTS.md"}
THINKING = {"type": "reasoning", "text": "Hmm.", "native": {"signature": "s"}}
IMAGE = {"type": "file", "uri": "data:image/png;base64,", "mime": "image/png"}


def tool(*content, name="read", status="completed", **state):
    items = [{"type": "text", "text": item} if isinstance(item, str) else item for item in content]
    state = {"status": status, "input": {"path": "a.py"}, **({"content": items} if items else {}), **state}
    return {"type": "tool", "name": name, "state": state}


def failure(message, *content):
    return tool(*content, status="error", error={"type": "tool.execution", "message": message})


def reply(*parts):
    tokens = {"input": 10, "output": 5, "cache": {"read": 200, "write": 30}}
    facts = {"model": {"id": "m", "providerID": "p"}, "tokens": tokens, "time": {"created": 7}}
    return {"type": "assistant", "content": list(parts), **facts}


def export(*messages):
    return {"info": {}, "messages": list(messages)}


def read(message):
    return opencode2.read_message(msgspec.Raw(json.dumps(message)))


def test_a_reply_keeps_its_model_usage_time_and_signature():
    message = read(reply(THINKING, tool("text", IMAGE)))
    assert (message.model, message.usage, message.time) == ("p/m", Usage(prompt=240, cached=200, output=5), 7)
    assert (message.reasoning, message.signed, message.opaque) == (("Hmm.",), True, False)
    [call] = message.calls
    assert (call.kind, call.paths, call.result, call.attachments, call.time) == (Kind.READ, ("a.py",), "text", 1, 7)


@pytest.mark.parametrize(
    ("part", "status", "result"),
    [
        (tool(status="streaming", input='{"pa'), Status.RUNNING, ""),
        (
            tool("out", "Exited with code 2", name="shell"),
            Status.FAILED,
            "out\nExited with code 2",
        ),
        (failure("why", "half"), Status.FAILED, "why\nhalf"),
    ],
)
def test_a_calls_result_is_all_of_its_text(part, status, result):
    [call] = read(reply(part)).calls
    assert (call.status, call.result) == (status, result)


def test_a_tool_that_the_provider_ran_is_no_call_and_keeps_its_message():
    message = read(reply({**tool("sealed"), "executed": True}))
    assert (message.calls, message.opaque) == ((), True)


@pytest.mark.parametrize(
    ("limit", "point"),
    [
        ({"context": 200_000, "output": 64_000}, 170_000),
        ({"context": 400_000, "input": 100_000}, 84_000),
        ({"context": 20_000}, 17_000),
        ({"context": 0}, 0),
    ],
)
def test_the_context_limit_is_where_the_host_would_summarise(limit, point):
    assert opencode2.HOST.read_model(msgspec.Raw(json.dumps({"limit": limit}))).context_limit == point


def test_an_export_gives_the_folder_the_sizes_of_attachments_and_who_wrote_each_message():
    prompt = PROMPT | {"files": [{"mime": "application/pdf", "data": "x" * 900}]}
    saved = export(prompt, reply(tool(IMAGE, name="ask_user")), {"type": "shell", "text": "cat NOTES.md"})
    [messages] = opencode2.read_recording([saved | {"info": {"location": {"directory": "/project"}}}]).stretches
    [call] = messages[1].calls
    assert (messages[0].media, call.media) == ((Media("application/pdf", 900),), (Media("image/png", 22),))
    assert (messages[1].directory, call.kind) == ("/project", Kind.QUESTION)
    assert [message.from_host for message in messages] == [False, False, True]


def test_only_a_completed_summary_starts_a_stretch_and_the_hosts_notes_are_passed_over():
    failed, summary = {"type": "compaction", "status": "failed"}, {"type": "compaction", "status": "completed"}
    saved = export(PROMPT, reply(), NOTE, failed, {"type": "idle"}, summary | {"summary": "So far."}, reply())
    host, recording = read_session(json.dumps(saved).encode(), "export")
    assert host is opencode2.HOST
    assert [[message.texts for message in each] for each in recording.stretches] == [[("Go.",), ()], [("So far.",), ()]]
    assert recording.stretches[0][0].files == ("shot.png",)


def test_edits_find_their_calls_past_notes_and_the_providers_own_tools():
    sealed = {**tool("sealed"), "executed": True}
    busy = reply(THINKING, sealed, tool("a", IMAGE), tool("b"), failure("c", "more"))
    recording = opencode2.read_recording([export(PROMPT, NOTE, busy, reply(tool("d")))])
    edits = [
        Edit(Action.TRUNCATE, 1, 0, "A"),
        Edit(Action.REMOVE, 1, 1),
        Edit(Action.TRUNCATE, 1, 2, "C"),
        Edit(Action.DROP_REASONING, 1),
        Edit(Action.DROP_MESSAGE, 2),
    ]
    assert recording.rewrite(edits) == [export(PROMPT, NOTE, reply(sealed, tool("A"), failure("C")))]


@pytest.mark.parametrize("damage", [None, 7, "text", [], [{}], {}])
def test_a_damaged_export_is_read_or_refused_and_never_crashes(damage):
    for spoilt in damaged(export(PROMPT, reply(THINKING, tool("a"), failure("b"))), damage):
        with suppress(InputError):
            read_session(json.dumps(spoilt).encode(), "export")
