import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts.opencode import first as opencode
from bridge.hosts.session_files import read_session, read_session_file
from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Kind, Media, Status, Usage
from tests.damage import damaged
from tests.paths import CORPUS, DEMO, needs_corpus

PROMPT = {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Go."}]}
THINKING = {"type": "reasoning", "text": "Hmm.", "metadata": {"anthropic": {"signature": "s"}}}


def tool(name="read", status="completed", **state):
    return {"type": "tool", "tool": name, "state": {"status": status, "input": {"filePath": "a.py"}, **state}}


def reply(*parts):
    tokens = {"input": 10, "output": 5, "cache": {"read": 200, "write": 30}}
    info = {"role": "assistant", "providerID": "p", "modelID": "m", "tokens": tokens, "time": {"created": 7}}
    return {"info": info, "parts": list(parts)}


def export(*messages):
    return {"info": {}, "messages": list(messages)}


def read(message):
    return opencode.read_message(msgspec.Raw(json.dumps(message)))


def test_a_reply_keeps_its_model_usage_time_and_signature():
    message = read(reply(THINKING, tool(output="text", attachments=[{}], time={"start": 8})))
    assert (message.model, message.usage, message.time) == ("p/m", Usage(prompt=240, cached=200, output=5), 7)
    assert (message.reasoning, message.signed, message.opaque) == (("Hmm.",), True, False)
    [call] = message.calls
    assert (call.kind, call.paths, call.result, call.attachments, call.time) == (Kind.READ, ("a.py",), "text", 1, 8)


@pytest.mark.parametrize(
    ("part", "status", "result"),
    [
        (tool(status="pending"), Status.RUNNING, ""),
        (tool(status="running"), Status.RUNNING, ""),
        (tool("bash", output="out", metadata={"exit": 0}), Status.OK, "out"),
        (tool("bash", output="out", metadata={"exit": 2}), Status.FAILED, "out"),
        (tool(status="error", error="why"), Status.FAILED, "why"),
        (tool(status="error", error="why", metadata={"interrupted": True, "output": "half"}), Status.FAILED, "half"),
    ],
)
def test_a_calls_result_is_what_the_model_is_sent(part, status, result):
    [call] = read(reply(part)).calls
    assert (call.status, call.result) == (status, result)


def test_a_read_that_embeds_rules_and_a_part_that_we_do_not_know_are_marked():
    message = read(reply(tool(metadata={"loaded": ["sub/AGENTS.md"]}), {"type": "hologram"}))
    assert message.calls[0].carries_rules
    assert message.opaque


def test_a_reply_has_its_folder_and_each_attachment_its_type_and_size():
    attachments = [{"mime": "application/pdf", "url": "x" * 900}, {"mime": "image/png", "size": 70}]
    message = reply(tool(attachments=attachments))
    message["info"]["path"] = {"cwd": "/project/api"}
    assert read(message).directory == "/project/api"
    assert read(message).calls[0].media == (Media("application/pdf", 900), Media("image/png", 70))
    files = [{"type": "file", "mime": mime, "url": "x" * 50} for mime in ("image/png", "text/plain")]
    assert read(PROMPT | {"parts": files}).media == (Media("image/png", 50),)


NOTE = {"type": "text", "text": "The task has finished; see NOTES.md.", "synthetic": True}


@pytest.mark.parametrize(
    ("parts", "from_host"),
    [
        ([NOTE], True),
        ([{"type": "compaction"}], True),
        ([NOTE, *PROMPT["parts"]], False),
        ([NOTE, {"type": "file", "filename": "NOTES.md"}], False),
    ],
)
def test_a_message_with_nothing_of_the_users_is_the_hosts(parts, from_host):
    assert read(PROMPT | {"parts": parts}).from_host is from_host


@pytest.mark.parametrize(
    ("name", "kind"), [("ask_user_question", Kind.QUESTION), ("files_write_file", Kind.EDIT), ("refund", Kind.OTHER)]
)
def test_a_tool_that_is_not_the_hosts_own_is_guessed_by_its_name(name, kind):
    assert read(reply(tool(name))).calls[0].kind is kind


def test_a_result_that_the_host_cleared_is_gone_from_a_request_but_whole_in_a_recording():
    message = reply(tool(output="text", time={"compacted": 9}))
    assert read(message).calls[0].cleared
    assert not opencode.read_recording([export(message)]).stretches[0][0].calls[0].cleared


@pytest.mark.parametrize(
    ("limit", "point"),
    [
        ({"context": 200_000, "output": 64_000}, 168_000),
        ({"context": 400_000, "input": 272_000, "output": 128_000}, 252_000),
        ({"context": 0, "output": 0}, 0),
    ],
)
def test_the_context_limit_is_where_the_host_would_summarise(limit, point):
    assert opencode.HOST.read_model(msgspec.Raw(json.dumps({"limit": limit}))).context_limit == point


def test_edits_go_to_what_follows_the_last_summary():
    summary = {"info": {"role": "user"}, "parts": [{"type": "compaction"}]}
    early = reply(tool(output="early"))
    late = reply(THINKING, tool(output="a", attachments=[{}]), tool(output="b"), tool(status="error", error="c"))
    recording = opencode.read_recording([export(PROMPT, early, summary, late, early)])
    edits = [
        Edit(Action.TRUNCATE, 1, 0, "A"),
        Edit(Action.REMOVE, 1, 1),
        Edit(Action.TRUNCATE, 1, 2, "C"),
        Edit(Action.DROP_REASONING, 1),
        Edit(Action.DROP_MESSAGE, 2),
    ]
    edited = reply(tool(output="A"), tool(status="error", error="C"))
    assert recording.rewrite(edits) == [export(PROMPT, early, summary, edited)]


@pytest.mark.parametrize("damage", [None, 7, "text", [], [{}], {}])
def test_a_damaged_export_is_read_or_refused_and_never_crashes(damage):
    sound = export(PROMPT, reply(THINKING, tool(output="a", metadata={"exit": 1}, time={"start": 8})))
    for spoilt in damaged(sound, damage):
        with suppress(InputError):
            read_session(json.dumps(spoilt).encode(), "export")


def test_the_bundled_session_has_four_turns_and_survives_a_rewrite():
    host, recording = read_session_file(DEMO)
    [messages] = recording.stretches
    assert host is opencode.HOST
    assert sum(message.role == "user" for message in messages) == 4
    assert opencode.read_recording(recording.rewrite([])).stretches == [messages]


@needs_corpus
def test_every_recorded_session_is_read():
    recordings = [read_session_file(path) for path in (CORPUS / "opencode").glob("*.gz")]
    assert [host for host, _ in recordings] == [opencode.HOST] * 32
    assert all(any(message.calls for message in recording.stretches[0]) for _, recording in recordings)
