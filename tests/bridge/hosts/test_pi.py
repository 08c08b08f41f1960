import json
from contextlib import suppress

import msgspec
import pytest

from bridge.hosts import pi
from bridge.hosts.session_files import read_session_file
from bridge.install import install, state_of
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.errors import InputError
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.messages import Kind, Media, Status, Usage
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


@pytest.mark.parametrize(
    ("kept", "after"),
    [({"firstKeptEntryId": "4"}, ["B", "C"]), ({"firstKeptEntryIndex": 2}, ["A", "B", "C"]), ({}, ["C"])],
    ids=["by id", "by line, in format 1", "none"],
)
def test_the_steps_that_a_summary_keeps_follow_it(kept, after):
    summary = {"type": "compaction", "summary": "So far.", **kept}
    values = session(user("Go."), reply("a"), result("A"), reply("b"), result("B"), summary, reply("c"), result("C"))
    assert results_in(values) == [["A", "B"], after]
    first = pi.read_recording(values).stretches[1][0]
    assert (first.texts, first.from_host) == (("So far.",), True)


def test_a_second_summary_can_keep_steps_from_before_the_first_and_they_can_be_pruned():
    summary = {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "2"}
    values = session(user("Go."), reply("a"), result("A"), summary, reply("b"), result("B"), summary)
    assert results_in(values) == [["A"], ["A", "B"], ["A", "B"]]
    assert results_in(pi.read_recording(values).rewrite([Edit(Action.TRUNCATE, 1, 0, "a")]))[-1] == ["a", "B"]


@pytest.mark.parametrize("tool", ["ask_user_question", "AskUserQuestion", "ask_followup_question"])
def test_the_users_answer_to_an_extensions_question_is_never_cut(tool):
    def step(name, arguments, text):
        asking = reply("")
        asking["message"]["content"] = [{"type": "toolCall", "id": "same", "name": name, "arguments": arguments}]
        return asking, result(text)

    def is_cut(name):
        answer = step(name, {"question": "How?"}, "Leave the invoices alone, whatever else you do. " * 200)
        later = [entry for number in range(12) for entry in step("bash", {"command": f"make {number}"}, "Made.")]
        conversation = Session("s", Abilities(recall=True))
        conversation.update(pi.read_recording(session(user("Go."), *answer, *later, user("Next."))).stretches[0])
        engine = Engine(Settings(compaction_threshold=0), None, Ledger())
        outcome = engine.step(conversation, Request(now=10**9, trigger=Trigger.FORCED))
        return any(edit.message == 1 for edit in outcome.edits)

    assert (is_cut(tool), is_cut("grep")) == (False, True)


def test_a_step_knows_its_folder_its_images_and_who_wrote_it():
    image, note = result("An image."), {"type": "custom_message", "content": "Read PLAN.md."}
    image["message"]["content"].append({"type": "image", "mimeType": "image/png", "data": "A" * 400})
    shell = {"type": "message", "message": {"role": "bashExecution", "command": "ls", "output": "PLAN.md"}}
    [steps] = pi.read_recording(session(user("Go."), note, shell, reply("a"), image)).stretches

    assert [step.from_host for step in steps] == [False, True, True, False]
    assert (steps[-1].directory, steps[-1].calls[0].media) == ("/project", (Media("image/png", 400),))
    from_shim = {"role": "user", "content": [{"type": "image", "mimeType": "image/png", "size": 400}]}
    assert pi.read_message(json.dumps([from_shim])).media == (Media("image/png", 400),)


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
    record = {"provider": "p", "id": "m", "api": "anthropic-messages", "cost": cost, "contextWindow": 200_000}
    model = pi.read_model(json.dumps({**record, "supportsMidConvoEffort": True}))
    assert (model.id, model.input_price, model.cache_read_price, model.cache_write_price) == ("p/m", 5, 0.5, 6.25)
    assert (model.context_limit, model.drops_stale_thinking) == (183_616, True)
    assert not pi.read_model(json.dumps(record)).drops_stale_thinking


@pytest.mark.parametrize(
    ("compaction", "limit"),
    [
        ({}, 183_616),
        ({"reserveTokens": 0}, 200_000),
        ({"reserveTokens": 50_000, "modelOverrides": {"p/another": {"reserveTokens": 1}}}, 150_000),
        ({"reserveTokens": 50_000, "modelOverrides": {"p/m": {"reserveTokens": 80_000}}}, 120_000),
        ({"reserveTokens": 50_000, "enabled": False}, 192_000),
    ],
)
def test_the_limit_follows_the_users_own_reserve(compaction, limit):
    record = {"selected": "p/m", "contextWindow": 200_000, "maxTokens": 8000, "compaction": compaction}
    assert pi.read_model(json.dumps(record)).context_limit == limit


def test_the_model_has_pis_price_tier_and_the_time_of_the_last_warming():
    cost = {"input": 2, "tiers": [{"inputTokensAbove": 272_000, "input": 4}]}
    model = pi.read_model(json.dumps({"cost": cost, "warmedAt": 77}))
    assert (model.tier_start, model.tier_factor, model.warm_until) == (272_000, 2, 77)


def test_the_shim_goes_where_pi_is_told_to_keep_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    assert tmp_path / "extensions/jev-compaction/package.json" in install(pi.HOST.setup, None)
    assert state_of(pi.HOST.setup, None) == "current"


@needs_corpus
@pytest.mark.parametrize(
    ("name", "calls", "stretches"), [("auth-go-01", 194, 1), ("pi-mono-01", 454, 3), ("pi-mono-02", 391, 1)]
)
def test_recorded_sessions_have_all_their_calls(name, calls, stretches):
    host, recording = read_session_file(CORPUS / "pi" / f"{name}.jsonl.gz")
    assert host is pi.HOST
    assert len(recording.stretches) == stretches
    assert (
        sum(
            len(message.calls)
            for message in {
                (each.time, each.role): each for stretch in recording.stretches for each in stretch
            }.values()
        )
        == calls
    )
