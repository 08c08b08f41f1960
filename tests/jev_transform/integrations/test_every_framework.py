import asyncio
import subprocess
import sys

import pytest

from jev_transform import SettingsError
from jev_transform.service import cache
from jev_transform.service.activity import Activity
from jev_transform.service.state import State
from jev_transform.store import review
from jev_transform.store.ledger import Ledger, ledger_path
from tests.doubles.provider import Provider, history, results, tool_names
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import (
    AT_ONCE,
    TRUNCATE,
    WINDOW,
    Always,
    breaks,
    marker_ids,
    reads,
    recall_first,
    text_of,
    warnings,
)
from tests.paths import ROOT

every_framework = pytest.mark.parametrize("framework", [LangChain, PydanticAi, AgentsSdk])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "route", "mode"),
    [
        (LangChain, "anthropic", "streamed"),
        (LangChain, "chat", "async"),
        (LangChain, "responses", "sync"),
        (PydanticAi, "anthropic", "sync"),
        (PydanticAi, "chat", "streamed"),
        (PydanticAi, "responses", "async"),
        (AgentsSdk, "chat", "sync"),
        (AgentsSdk, "chat", "async"),
        (AgentsSdk, "responses", "streamed"),
    ],
)
def test_forty_large_reads_fit_and_a_cut_file_is_written_only_after_its_recall(framework, route, mode, caplog):
    def write_back(body):
        return "write_file", {"path": "src/0.txt", "content": results(body)[0]}

    def write_recalled(body):
        assert not agent.written
        return "write_file", {"path": "src/0.txt", "content": results(body)[-1] + "One more line.\n"}

    with Provider({"Go": [*reads(40), write_back, recall_first, write_recalled, "Done."]}) as provider:
        agent = framework(provider.url, route)
        stored = agent.run("Go", mode, name="chat-1" if mode == "streamed" else None)
    requests = provider.requests["Go"]

    assert len(requests) == 44 and len(text_of("src/0.txt")) * 40 > 4 * 2 * WINDOW * 0.9
    assert max(map(provider.tokens, requests)) < WINDOW
    assert "jev_recall" in tool_names(requests[0])
    assert 0 < len(breaks(requests)) < 12
    assert len({tuple(results(each)[:3]) for each in breaks(requests)}) == len(breaks(requests))  # Each has a new cut.
    refusal, recalled, _ = results(requests[-1])[-3:]
    assert "refused" in refusal and recalled == text_of("src/0.txt")
    assert agent.written == {"src/0.txt": text_of("src/0.txt") + "One more line.\n"}
    assert "[jev: this call ran" not in str(stored[:79]) and "line 199 of src/0.txt" in str(stored[:4])
    assert warnings(caplog) == []


@every_framework
def test_reported_usage_brings_the_cuts_forward_for_text_that_takes_more_tokens(framework):
    with Provider({"Go": [*reads(13), "Done."]}, chars_per_token=2) as provider:
        framework(provider.url, settings={"JEV_MODE": "room"}).run("Go")

    assert max(map(provider.tokens, provider.requests["Go"])) < WINDOW


@every_framework
def test_conversations_at_once_cannot_recall_each_others_results(framework):
    def recall_the_others(body):
        return "jev_recall", {"query": marker_ids(provider.requests["Alice"][-1])[0]}

    def script(name):
        return [*reads(3, name), recall_first, ("jev_recall", {"query": "line 7 of Alice/0.txt"}), "Done."]

    async def all_of_them():
        await asyncio.gather(*map(agent.run_async, ["Alice", "Bob", "Carol"]))
        await agent.run_async("Dave")

    scripts = {name: script(name) for name in ("Alice", "Bob", "Carol")} | {
        "Dave": [*reads(3), recall_the_others, "No."]
    }
    with Provider(scripts) as provider:
        agent = framework(provider.url, **TRUNCATE)
        asyncio.run(all_of_them())

    for name in ("Alice", "Bob", "Carol"):
        assert results(provider.requests[name][4])[-1] == text_of(f"{name}/0.txt")
        assert ("earlier text(s) match" in results(provider.requests[name][5])[-1]) == (name == "Alice")
    assert "not in this session" in results(provider.requests["Dave"][-1])[-1]


@every_framework
def test_the_next_run_of_a_conversation_keeps_its_cuts_with_no_name_and_no_disk(framework, caplog):
    class Once(Always):
        async def score(self, messages, candidates):
            return await super().score(messages, candidates) if len(messages) < 5 else {}

    ledger_path().mkdir(parents=True)
    with Provider({"Go": [*reads(3), "Done.", "Yes."]}) as provider:
        agent = framework(provider.url, settings=AT_ONCE, judge=Once(keep_call=1))
        agent.run("Sure?", earlier=agent.run("Go"))
    *_, before, after = provider.requests["Go"]

    assert marker_ids(before) and not breaks([before, after])
    assert len(warnings(caplog)) == (framework is PydanticAi)  # It names every conversation.


@every_framework
def test_named_conversation_shows_in_status_and_a_restore_reaches_it(framework):
    def restore(body):
        review.restore(Ledger(ledger_path()), marker_ids(body)[0], "chat-1")
        return reads(4)[-1]

    with Provider({"Go": [*reads(3), restore, "Done."]}) as provider:
        framework(provider.url, **TRUNCATE).run("Go", name="chat-1")

    first, second, *_ = results(provider.requests["Go"][-1])
    assert first == text_of("src/0.txt") and "[jev:" in second
    [session] = Activity().sessions()
    assert (session.id, session.requests, session.hidden > 0) == ("chat-1", 5, True)
    assert "gpt-4.1" in session.model


@pytest.mark.parametrize("route", ["anthropic", "chat"])
@pytest.mark.parametrize("framework", [LangChain, PydanticAi])
def test_removed_calls_leave_no_trace(framework, route):
    with Provider({"Go": [*reads(3), "Done."]}) as provider:
        framework(provider.url, route, settings=AT_ONCE, judge=Always(keep_call=0)).run("Go")

    last = provider.requests["Go"][-1]
    assert [each["role"] for each in history(last)][:2] == ["user", "assistant"] and len(history(last)) == 3
    assert "src/0.txt" not in str(last) and results(last) == [text_of("src/2.txt")]


@every_framework
def test_last_resort_leaves_no_item_that_points_to_lost_reasoning(framework):
    writes = [("write_file", {"path": f"{number}.txt", "content": text_of(number) * 2}) for number in range(14)]
    with Provider({"Go": [*writes, "Done."]}, thoughts="I wonder. " * 200) as provider:
        framework(provider.url, "responses").run("Go")

    for request in provider.requests["Go"]:
        items = history(request)
        reasoning = [each["id"][3:] for each in items if each.get("type") == "reasoning"]
        assert reasoning == [each["id"][3:] for each in items if each.get("type") == "function_call" and "id" in each]
        calls = [each["call_id"] for each in items if each.get("type") == "function_call"]
        assert calls == [each["call_id"] for each in items if each.get("type") == "function_call_output"]
        assert provider.tokens(request) < WINDOW


@every_framework
def test_judge_that_raises_costs_one_warning_and_no_earlier_cut(framework, caplog):
    class Breaks(Always):
        async def score(self, messages, candidates):
            if len(messages) > 3:
                raise RuntimeError("Out of order.")
            return await super().score(messages, candidates)

    with Provider({"Go": [*reads(4), "Done."]}) as provider:
        framework(provider.url, settings=AT_ONCE, judge=Breaks(keep_call=1)).run("Go")

    assert len(marker_ids(provider.requests["Go"][-1])) == 1
    assert len(warnings(caplog)) == 1


@every_framework
def test_bad_setting_is_an_error_at_once(framework):
    with pytest.raises(SettingsError, match="TYPESAFE_API_KEY"):
        framework("http://127.0.0.1:1", settings={"JEV_PROVIDER": "typesafe"})


def test_the_oldest_states_are_forgotten_when_memory_is_full(monkeypatch):
    monkeypatch.setattr(cache, "MOST_STATE_BYTES", 10 * cache.RECORD_BYTES)
    sessions = cache.SessionCache()

    for number in range(100):
        sessions.remember(number, State(cuts=[]))

    assert [number for number in range(100) if sessions.state_under([number])] == list(range(90, 100))


def test_core_imports_no_framework_and_a_missing_one_names_its_extra():
    program = """
import importlib, sys
from jev_transform import Compactor
Compactor().compact([])
frameworks = ["langchain", "langchain_core", "langgraph", "pydantic_ai", "agents", "openai", "anthropic"]
assert not set(frameworks) & set(sys.modules)
sys.modules.update(dict.fromkeys(frameworks))
for name in ("langchain", "pydantic_ai", "openai_agents"):
    try:
        importlib.import_module(f"jev_transform.integrations.{name}")
    except ImportError as error:
        print(error)
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, check=True).stdout

    assert all(f"jev-compaction[{extra}]" in said for extra in ("langchain", "pydantic-ai", "openai-agents"))
