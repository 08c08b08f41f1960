import gzip
import json
from contextlib import suppress

import pytest

from bridge.hosts.claude_code import HOST, read_recording, shim_files
from bridge.hosts.session_files import read_session, read_session_file
from bridge.install import SHIMS
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.errors import InputError
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.messages import Kind, Status, Usage
from tests.damage import damaged
from tests.jev_transform.builders import message_tokens
from tests.paths import CORPUS, needs_corpus

USAGE = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300, "output_tokens": 4}


def prompt(text, **more):
    return {"type": "user", "message": {"role": "user", "content": text}, **more}


def reply(name, block, model="claude-opus-4-6", **more):
    message = {"role": "assistant", "id": name, "model": model, "content": [block], "usage": USAGE}
    return {"type": "assistant", "message": message, **more}


def use(name, tool="Read"):
    return {"type": "tool_use", "id": name, "name": tool, "input": {"file_path": f"{name}.py"}}


def result(name, content, **more):
    return prompt([{"type": "tool_result", "tool_use_id": name, "content": content, **more}])


def chained(*rows):
    return [
        {"uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "timestamp": f"1970-01-01T00:00:{at:02}Z", **row}
        for at, row in enumerate(rows)
    ]


def parallel_calls():
    return chained(
        prompt("Go."),
        reply("m1", {"type": "thinking", "thinking": "Hm.", "signature": "s"}),
        reply("m1", use("a")),
        result("a", "A"),
        reply("m1", use("b", "mcp__docs__find")),
        {"type": "progress"},
        result("b", [{"type": "text", "text": "B"}, {"type": "image"}], is_error=True),
        reply("m2", use("c")),
    )


def test_rows_of_one_reply_become_one_step_with_its_results_time_usage_and_model():
    ((_, step, last),) = read_recording(parallel_calls()).stretches

    assert [(call.kind, call.status, call.result, call.attachments) for call in step.calls] == [
        (Kind.READ, Status.OK, "A", 0),
        (Kind.OTHER, Status.FAILED, "B", 1),
    ]
    assert (step.reasoning, step.signed, step.time, step.model) == (("Hm.",), True, 1000, "claude-opus-4-6")
    assert step.usage == Usage(prompt=321, cached=20, output=4)
    assert last.calls[0].status is Status.RUNNING


@pytest.mark.parametrize("order", [(0, 2, 1, 3, 4), (0, 4, 2, 1, 3), (2, 0, 1, 4, 3)])
def test_a_result_written_before_its_call_is_paired_with_it(order):
    rows = chained(prompt("Go."), reply("m1", use("a")), result("a", "A"), reply("m2", use("b")), result("b", "B"))
    recording = read_recording([rows[at] for at in order])

    ((_, first, second),) = recording.stretches

    assert [(call.status, call.result) for call in first.calls + second.calls] == [(Status.OK, "A"), (Status.OK, "B")]
    cut = json.loads(json.dumps(rows).replace('"A"', '"cut"'))
    assert recording.rewrite([Edit(Action.TRUNCATE, 1, 0, "cut")]) == [cut[at] for at in order]


@pytest.mark.parametrize(
    ("text", "from_host"),
    [
        ("<task-notification><result>I read notes.md</result></task-notification>", True),
        ("<local-command-stdout>Wrote notes.md</local-command-stdout>", True),
        ('\n<teammate-message teammate_id="a">See notes.md</teammate-message>', True),
        ("Why does notes.md have a <task-notification> in it?", False),
        ("<command-name>/plan</command-name><command-args>notes.md</command-args>", False),
    ],
)
def test_the_hosts_own_notes_are_not_the_users_words(text, from_host):
    ((recorded,),) = read_recording(chained(prompt(text))).stretches
    sent = HOST.read_message(json.dumps({"role": "user", "content": text}))

    assert recorded.from_host is sent.from_host is from_host


def test_a_reply_has_the_folder_that_the_shell_was_in_and_an_unknown_tool_is_guessed_by_its_name():
    ((step,),) = read_recording(chained(reply("m1", use("a", "mcp__files__write_file"), cwd="/project/api"))).stretches

    assert (step.directory, step.calls[0].kind) == ("/project/api", Kind.EDIT)


def test_the_limit_is_where_the_host_compacts_and_the_cache_lives_as_long_as_it_says():
    released = {"id": "claude-opus-4-6", "context_limit": 200_000}
    model = HOST.read_model(json.dumps(released | {"autoCompactThreshold": 167_000, "cacheTtl": "1h"}))

    assert (model.context_limit, model.window, model.cache_life_s) == (167_000, 200_000, 3600)
    assert HOST.read_model(json.dumps(released)).context_limit == 200_000


def test_subagent_rows_and_error_notices_are_no_steps():
    notice = reply("m2", {"type": "text", "text": "API Error"}, model="<synthetic>")

    (messages,) = read_recording(chained(prompt("Go."), reply("m1", use("a"), isSidechain=True), notice)).stretches

    assert [message.role for message in messages] == ["user"]


def test_prompt_that_the_user_repeats_is_not_taken_for_a_copy():
    (messages,) = read_recording(chained(prompt("Again."), prompt("Again."))).stretches

    assert len(messages) == 2


def test_rewrite_changes_every_copy_of_a_result_and_nothing_else():
    rows = chained(prompt("Go."), reply("m1", use("a")), result("a", "A"), reply("m1", use("a")), result("a", "A"))

    rewritten = read_recording(rows).rewrite([Edit(Action.TRUNCATE, 1, 0, "cut")])

    assert rewritten == json.loads(json.dumps(rows).replace('"A"', '"cut"'))
    assert '"cut"' not in json.dumps(rows)


def test_rewrite_links_the_rows_around_those_that_it_leaves_out():
    edits = [Edit(Action.DROP_REASONING, 1), Edit(Action.REMOVE, 1, 0)]

    rewritten = read_recording(parallel_calls()).rewrite(edits)

    assert [(row["parentUuid"], row["uuid"]) for row in rewritten[:3]] == [(None, "u0"), ("u0", "u4"), ("u4", "u5")]


@pytest.mark.parametrize("values", [[], [None], [[]], [{"type": "message", "id": "1"}], [{"type": "user"}]])
def test_foreign_file_is_not_claimed(values):
    assert read_recording(values) is None


@pytest.mark.parametrize("damage", [None, True, -1, 1e999, "", "\ud800", "user", [], [[]], [{}], {}], ids=ascii)
def test_damaged_transcript_is_read_whole_or_refused_as_bad_input(damage):
    for rows in damaged(parallel_calls(), damage):
        with suppress(InputError):
            _, recording = read_session("\n".join(map(json.dumps, rows)).encode(), "damaged")
            assert recording.rewrite([]) == rows


def test_install_copies_every_file_of_the_plugin_and_follows_the_config_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))

    files = shim_files(None)

    assert all(path.is_relative_to(tmp_path / "skills" / "jev-compaction") for path in files)
    assert {SHIMS / source for source in files.values()} > set(SHIMS.glob("claude-code/hooks/*"))


def recorded_sessions():
    return sorted((CORPUS / "claude-code").iterdir())


@needs_corpus
def test_every_recorded_call_is_counted_once():
    for path in recorded_sessions():
        rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        blocks = [block for row in rows if row["type"] == "assistant" for block in row["message"]["content"]]

        host, recording = read_session_file(path)

        calls = [call for stretch in recording.stretches for message in stretch for call in message.calls]
        assert host is HOST
        assert len(calls) == len({block["id"] for block in blocks if block["type"] == "tool_use"})
        assert len(recording.stretches) == 1 + sum(row.get("subtype") == "compact_boundary" for row in rows)


def share_freed_at_the_fullest(path):
    session = Session(path.name, HOST.abilities)
    session.update(max(read_session_file(path)[1].stretches, key=lambda stretch: sum(map(message_tokens, stretch))))
    outcome = Engine(Settings(), None, Ledger()).step(session, Request(now=0, trigger=Trigger.FULL))
    print(f"{path.name}: {outcome.freed / session.history.tokens:.0%} of {session.history.tokens:,}; {outcome.report}")
    return outcome.freed / session.history.tokens


@needs_corpus
def test_compaction_frees_a_quarter_of_most_recorded_sessions():
    assert sum(share_freed_at_the_fullest(path) >= 0.25 for path in recorded_sessions()) >= 8
