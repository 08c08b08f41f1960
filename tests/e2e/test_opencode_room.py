"""In a real opencode with a small window: no summary while anything can still be cut, and well-formed requests."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.doubles.model import Say, ScriptedModel
from tests.e2e.machine import blocks
from tests.e2e.opencode import FIRST, SECOND, WINDOW, counting_everything, results, small_opencode, tokens_in

pytestmark = pytest.mark.timeout(400)

STEPS = 14


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_thirty_large_reads_end_with_no_summary(version, scratch_home):
    with ScriptedModel() as model:
        opencode = small_opencode(version, scratch_home, model, "mock", "coder")
        for number in range(30):  # From 3,000 to 6,000 tokens each.
            opencode.write(f"file-{number}.txt", lines=190 + number * 7 % 19 * 10)
        script = [*(opencode.read(f"file-{number}.txt") for number in range(30)), Say("Done.")]
        requests = opencode.run("Read.", counting_everything(script))
    assert not model.asides and max(map(tokens_in, requests)) < WINDOW
    assert all(f"file-{at}.txt says that line 150 " in results(each)[-1] for at, each in enumerate(requests[1:]))
    assert all("Read." in json.dumps(request["messages"][:3]) for request in requests)


def check_anthropic(request):
    messages = request["messages"]
    assert all(one["role"] != other["role"] for one, other in pairwise(messages))
    assert all(message["content"] for message in messages)
    for reply, answer in pairwise(messages):
        uses, answers = blocks({"messages": [reply]}, "tool_use"), blocks({"messages": [answer]}, "tool_result")
        assert [use["id"] for use in uses] == [result["tool_use_id"] for result in answers]
    assert len(messages) == 1 or messages[1]["content"][0]["type"] == "thinking"
    return len(blocks(request, "thinking")), len(blocks(request, "tool_use"))


def check_openai(request):
    items = request["input"]
    kinds = [item.get("type") for item in items]
    for item, following in pairwise([*items, {}]):
        if item.get("type") == "reasoning":
            assert following.get("type") == "function_call"
        if item.get("type") == "function_call":
            assert (following["type"], following["call_id"]) == ("function_call_output", item["call_id"])
    assert kinds.count("function_call") == kinds.count("function_call_output") and "item_reference" not in kinds
    return kinds.count("reasoning"), kinds.count("function_call")


ANTHROPIC = ("claude", "claude-sonnet-4-6", "@ai-sdk/anthropic"), check_anthropic
OPENAI = ("mock", "o4-mini", "@ai-sdk/openai"), check_openai


@pytest.mark.parametrize(("version", "names", "check"), [(FIRST, *ANTHROPIC), (FIRST, *OPENAI), (SECOND, *ANTHROPIC)])
def test_giving_up_old_reasoning_and_edits_leaves_requests_well_formed(version, scratch_home, names, check):
    with ScriptedModel() as model:
        opencode = small_opencode(version, scratch_home, model, *names, reasoning=True)
        writes = [opencode.replace(f"new-{number}.txt", f"Line of file {number}.\n" * 350) for number in range(STEPS)]
        script = [replace(say, thinking=f"Thought {number}. " * 200) for number, say in enumerate(writes)]
        requests = opencode.run("Write.", counting_everything([*script, Say("Done.")]))
    counts = [check(request) for request in requests]
    assert not model.asides and len(list(opencode.project.glob("new-*"))) == STEPS
    assert counts[3] == (3, 3) and counts[-1][0] < STEPS and 0 < counts[-1][1] < STEPS
