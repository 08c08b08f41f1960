import gc
import json
import subprocess
import sys

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from jev_transform.integrations.langchain import middleware
from jev_transform.service import cache
from jev_transform.service.sessions import OpenSession
from tests.doubles.provider import Provider, history, results
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.scripts import (
    IMAGE,
    TRUNCATE,
    WINDOW,
    breaks,
    marker_ids,
    reads,
    recall_first,
    text_of,
    warnings,
)
from tests.paths import ROOT

WORKER = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.jev_transform.integrations.in_langchain import LangChain

with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
    agent = LangChain(sys.argv[1], "anthropic", checkpointer=saver)
    for prompt in sys.stdin:
        agent.run(prompt.strip(), name="thread")
        print("Answered.", flush=True)
"""


@pytest.mark.slow
def test_two_processes_with_no_shared_ledger_send_the_same_bytes_as_one(tmp_path):
    calls = reads(30)
    script = [step for turn in range(5) for step in [*calls[6 * turn : 6 * turn + 6], "Done."]]
    script += [recall_first, "Done."]
    with Provider({"Go": script}) as alone:
        agent = LangChain(alone.url, "anthropic", checkpointer=InMemorySaver())
        for _ in range(6):
            agent.run("Go", name="thread")

    def start(home):
        command = [sys.executable, "-c", WORKER, shared.url, tmp_path / "checkpoints.sqlite"]
        return subprocess.Popen(command, stdin=-1, stdout=-1, text=True, cwd=ROOT, env={"HOME": str(tmp_path / home)})

    with Provider({"Go": script}) as shared, start("one") as one, start("other") as other:
        for process in [one, other] * 3:
            print("Go", file=process.stdin, flush=True)
            assert process.stdout.readline() == "Answered.\n"

    assert json.dumps(shared.requests["Go"]) == json.dumps(alone.requests["Go"])
    assert len(breaks(shared.requests["Go"])) > 1
    assert results(shared.requests["Go"][-1])[-1] == text_of("src/0.txt")


def test_state_from_a_newer_release_is_left_as_it_is_with_one_warning(caplog):
    thread, newer = {"configurable": {"thread_id": "thread"}}, {"version": 99, "cuts": "unheard of"}
    with Provider({"Go": ["Hello.", *reads(3), "Done."]}) as provider:
        agent = LangChain(provider.url, checkpointer=InMemorySaver(), **TRUNCATE)
        agent.run("Go", name="thread")
        agent.agent.update_state(thread, {"jev_compaction": newer})
        agent.run("On.", name="thread")

    [warning] = warnings(caplog)
    assert "newer jev-compaction" in warning and not marker_ids(provider.requests["Go"][-1])
    assert agent.agent.get_state(thread).values["jev_compaction"] == newer


def test_malformed_message_costs_one_warning_and_goes_out_uncut(caplog):
    with Provider({"Go": [*reads(3), "Done."]}) as provider:
        LangChain(provider.url, **TRUNCATE).run("On.", earlier=[HumanMessage("Go"), ToolMessage("?", tool_call_id="x")])

    [warning] = warnings(caplog)
    assert "messages[1]" in warning and not marker_ids(provider.requests["Go"][-1])


def test_server_side_history_is_said_once(caplog):
    with Provider({"Go": [*reads(3), "Done."]}) as provider:
        LangChain(provider.url, "responses", model_options={"use_previous_response_id": True}, **TRUNCATE).run("Go")

    [warning] = warnings(caplog)
    assert "nothing to prune" in warning and results(provider.requests["Go"][-1]) == [text_of("src/2.txt")]


def test_image_is_cut_and_recalled():
    @tool
    def screenshot() -> list:
        """Shows the screen."""
        return [{"type": "image", "base64": IMAGE, "mime_type": "image/png"}]

    with Provider({"Go": [("screenshot", {}), *reads(1), recall_first, "Done."]}) as provider:
        LangChain(provider.url, "anthropic", tools=[screenshot], **TRUNCATE).run("Go")

    assert [IMAGE in str(each) for each in provider.requests["Go"]] == [False, True, False, True]


def test_one_of_several_calls_and_bound_thinking_are_taken_out_of_a_reply():
    calls = [{"type": "tool_call", "id": path, "name": "read_file", "args": {"path": path}} for path in "ab"]
    copies = [{"type": "tool_use", "id": each["id"], "name": "read_file", "input": each["args"]} for each in calls]
    reply = AIMessage([{"type": "thinking", "thinking": "Hm.", "signature": "signed"}, *copies], tool_calls=calls)
    row = middleware.MESSAGES.read(0, reply)
    gone = [at for at, block in enumerate(row.blocks) if block.type == "thinking" or block.id == "a"]

    [after] = middleware.MESSAGES.rewrite([reply], {0: dict.fromkeys(gone)})

    assert (after.content, after.tool_calls) == (copies[1:], calls[1:])
    assert len(reply.content) == 3


def test_usage_from_before_the_history_was_shortened_causes_no_cut():
    with Provider({"Go": [*reads(8), "Done.", "Yes."]}) as provider:
        agent = LangChain(provider.url, settings={"JEV_MODE": "room"})
        earlier = agent.run("Go")
        earlier[-1].usage_metadata["input_tokens"] = 47_000
        agent.run("Sure?", earlier=[earlier[0], *earlier[3:]])

    assert not marker_ids(provider.requests["Go"][-1])


@pytest.mark.parametrize("named", [False, True])
def test_few_conversations_stay_in_memory_and_the_others_keep_their_cuts(monkeypatch, named):
    monkeypatch.setattr(cache, "MOST_BYTES", 0)
    names = [f"User {letter}" for letter in "ABCDE"]
    with Provider({name: [*reads(2, name), "Done.", "Yes."] for name in names}) as provider:
        agent = LangChain(provider.url, **TRUNCATE)
        earlier = [agent.run(name, name=name if named else None) for name in names]
        gc.collect()
        held = [each for each in gc.get_objects() if type(each) is OpenSession]
        assert sum(each.front_end is agent.middleware._front_end for each in held) == 2
        agent.run("Sure?", name=names[0] if named else None, earlier=earlier[0])

    *_, before, after = provider.requests[names[0]]
    assert marker_ids(before) and history(after)[:3] == history(before)[:3]


def test_long_turn_with_bound_thinking_is_cut_if_the_provider_may_drop_it():
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    with Provider({"Go": [*reads(24), "Done."]}, thoughts="Hm.") as provider:
        LangChain(provider.url, "anthropic", model_options={"model": "claude-opus-5-5", "thinking": thinking}).run("Go")

    assert max(map(provider.tokens, provider.requests["Go"])) < WINDOW


def summariser(**options):
    model = FakeListChatModel(responses=["Files were read."])
    return SummarizationMiddleware(model, trigger=("tokens", 20_000), keep=("messages", 2), **options)


def test_summariser_that_counts_what_is_sent_writes_no_summary():
    def is_summarised(before):
        with Provider({"Go": [*reads(16), "Done."]}) as provider:
            return LangChain(provider.url, before=before, **TRUNCATE).run("Go")[0].text != "Go"

    assert is_summarised(lambda _: summariser())
    assert not is_summarised(lambda ours: summariser(token_counter=ours.count_tokens))


def test_recall_reaches_behind_the_summarisers_summary():
    script = [*reads(12), ("jev_recall", {"query": "src/0.txt particular"}), "Done."]
    with Provider({"Go": script}) as provider:
        LangChain(provider.url, before=lambda _: summariser()).run("Go", name="thread")
    *_, before, after = provider.requests["Go"]

    assert "src/0.txt" not in str(before) and "line 0 of src/0.txt" in results(after)[-1]


@pytest.mark.parametrize("profile", [{"max_input_tokens": WINDOW}, None])
def test_a_model_with_no_name_is_cut_for_the_window_in_its_profile_or_else_gets_one_warning(profile, caplog):
    with Provider({"Go": [*reads(30), "Done."]}) as provider:
        LangChain(provider.url, model_options={"model": "", "profile": profile}).run("Go")

    assert (max(map(provider.tokens, provider.requests["Go"])) < WINDOW) is bool(profile)
    assert ["JEV_CONTEXT_LIMIT" in each for each in warnings(caplog)] == ([] if profile else [True])
