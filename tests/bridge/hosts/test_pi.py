import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts import pi
from bridge.hosts.installing import install, state_of
from bridge.hosts.session_files import read_session_file
from jev_transform.conversation.transcript import Kind, Status, Usage
from jev_transform.errors import InputError
from jev_transform.sessions.cuts import Action, Edit
from tests.damage import DAMAGES, damaged
from tests.paths import CORPUS, needs_corpus

HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/project"}


def user(text):
    return {"type": "message", "message": {"role": "user", "content": text, "timestamp": 1}}


def reply(*paths):
    calls = [{"type": "toolCall", "id": "same", "name": "read", "arguments": {"path": path}} for path in paths]
    usage = {"input": 10, "output": 5, "cacheRead": 200, "cacheWrite": 30}
    message = {"role": "assistant", "provider": "p", "model": "m", "usage": usage, "timestamp": 2}
    return {"type": "message", "message": {**message, "content": [{"type": "thinking", "thinking": "Hmm."}, *calls]}}


def result(text):
    message = {"role": "toolResult", "toolCallId": "same", "content": [{"type": "text", "text": text}], "timestamp": 3}
    return {"type": "message", "message": message}


def earlier_cut(target):
    return {"type": "context_edit", "targetId": target, "replacement": {"content": "cut"}}


def session(*entries):
    """Each entry follows the one before, unless it names its own parent. Ids are line numbers."""
    return [HEADER, *({"id": str(at + 1), "parentId": str(at) if at else None, **e} for at, e in enumerate(entries))]


def results_in(values):
    return [[call.result for each in steps for call in each.calls] for steps in pi.read_recording(values).stretches]


def test_a_reply_and_its_results_are_one_step_even_when_call_ids_repeat():
    [[prompt, step]] = pi.read_recording(session(user("Go."), reply("a", "b", "c"), result("A"), result("B"))).stretches
    assert (prompt.role, prompt.texts) == ("user", ("Go.",))
    assert [(call.kind, call.paths, call.result, call.status) for call in step.calls] == [
        (Kind.READ, ("a",), "A", Status.OK),
        (Kind.READ, ("b",), "B", Status.OK),
        (Kind.READ, ("c",), "", Status.RUNNING),
    ]
    assert (step.model, step.time, step.usage) == ("p/m", 2, Usage(prompt=240, cached=200, output=5))


def test_only_the_active_branch_is_read_and_with_its_originals():
    left = [reply("a"), result("abandoned")]
    values = session(user("Go."), *left, {**reply("b"), "parentId": "1"}, result("B"), earlier_cut("5"))
    assert results_in(values) == [["B"]]


def test_a_summary_starts_a_stretch():
    summary = {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "2"}
    values = session(user("Go."), reply("a"), result("A"), summary, reply("b"), result("B"))
    assert results_in(values) == [["A"], ["B"]]
    assert pi.read_recording(values).stretches[1][0].texts == ("So far.",)


def test_the_pruned_copy_keeps_its_tree_and_leaves_no_result_without_its_call():
    steps = [reply("a", "b"), result("A"), result("B"), reply("c"), result("C"), reply("d"), result("D")]
    values = session(user("Go."), *steps, earlier_cut("4"), earlier_cut("8"))
    edits = [Edit(Action.REMOVE, 1, 0), Edit(Action.TRUNCATE, 1, 1, "b"), Edit(Action.DROP_REASONING, 1)]
    pruned = pi.read_recording(values).rewrite([*edits, Edit(Action.DROP_MESSAGE, 2)])
    [[_, first, last]] = pi.read_recording(pruned).stretches
    assert [(call.paths, call.result) for call in first.calls + last.calls] == [(("b",), "b"), (("d",), "D")]
    assert (first.reasoning, last.reasoning) == ((), ("Hmm.",))
    assert [entry["targetId"] for entry in pruned if entry["type"] == "context_edit"] == ["8"]


def test_an_entry_that_is_its_own_ancestor_is_refused():
    with pytest.raises(InputError, match="its own ancestor"):
        pi.read_recording(session({**user("Go."), "parentId": "2"}, reply()))


@pytest.mark.parametrize("values", [[], [7], [{"type": "session", "version": 4, "id": "s", "createdAt": 1, "cwd": ""}]])
def test_another_hosts_file_is_not_claimed(values):
    assert pi.read_recording(values) is None


def test_a_damaged_file_ends_in_one_of_our_errors_or_can_be_pruned():
    note = {"type": "custom_message", "content": [{"type": "text", "text": "Note."}]}
    for values in damaged(session(user("Go."), reply("a"), result("A"), note, earlier_cut("3")), *DAMAGES):
        with suppress(msgspec.ValidationError, InputError):
            if recording := pi.read_recording(values):
                steps = enumerate(recording.stretches[-1])
                recording.rewrite([Edit(Action.REMOVE, at, 0) for at, step in steps if step.calls])


def test_the_model_has_pis_prices_and_limit():
    cost = {"input": 5, "output": 25, "cacheRead": 0.5, "cacheWrite": 6.25}
    record = {"provider": "p", "id": "m", "api": "anthropic-messages", "cost": cost, "limit": 183_616}
    model = pi.read_model(json.dumps({**record, "supportsMidConvoEffort": True}))
    assert (model.id, model.input_price, model.cache_read_price, model.cache_write_price) == ("p/m", 5, 0.5, 6.25)
    assert (model.context_limit, model.drops_stale_thinking) == (183_616, True)
    assert not pi.read_model(json.dumps(record)).drops_stale_thinking


def test_the_shim_goes_where_pi_is_told_to_keep_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    assert tmp_path / "extensions/jev-compaction/package.json" in install(pi.HOST.setup, None)
    assert state_of(pi.HOST.setup, None) == "current"


@needs_corpus
@pytest.mark.parametrize(
    ("name", "calls", "stretches"), [("auth-go-01", 194, 1), ("pi-mono-01", 454, 3), ("pi-mono-02", 391, 1)]
)
def test_recorded_sessions_count_each_call_once(name, calls, stretches):
    host, recording = read_session_file(CORPUS / "pi" / f"{name}.jsonl.gz")
    assert host is pi.HOST
    assert len(recording.stretches) == stretches
    assert sum(len(message.calls) for stretch in recording.stretches for message in stretch) == calls
