import copy
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem

from jev_transform import InputError, compact_messages
from tests.jev_transform.library.chats import AT_ONCE, CAREFUL, LONG, SCORES, ByPath, judged, rereads, responses, user

BOUND = "gpt-6.2"
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}


def of_type(items, kind):
    return [item for item in items if item.get("type") == kind]


def test_three_verdicts_come_back_as_items():
    items = [user(), *responses("keep/a", "truncate/b", "remove/c"), *responses("remove/d"), user()]

    result = judged(items)

    kept, truncated = of_type(result.messages, "function_call_output")
    assert of_type(result.messages, "function_call") == items[1:3]
    assert kept is items[4]
    assert truncated["call_id"] == "truncate/b" and "[jev: this call ran;" in truncated["output"]
    assert [each.message for each in result.decisions] == [1, 2, 3, 7]


def test_custom_tool_with_an_output_in_parts_is_cut():
    class Truncate:
        async def score(self, messages, candidates):
            assert candidates[0].call.input == {"input": "SELECT 1"}
            return {0: SCORES["truncate"]}

    parts = [{"type": "input_text", "text": LONG}, {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    call = {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"}
    items = [user(), call, {"type": "custom_tool_call_output", "call_id": "a", "output": parts}, user()]

    after = compact_messages(items, judge=Truncate(), settings=AT_ONCE).messages

    assert after[1] is call
    assert after[2]["output"].startswith(LONG[:200]) and "1 attached file(s)" in after[2]["output"]


STEPS = st.tuples(st.lists(st.sampled_from(list(SCORES)), min_size=1, max_size=3), st.booleans(), st.booleans())


@settings(deadline=None, max_examples=40)
@given(st.sampled_from([AT_ONCE, CAREFUL]), st.lists(STEPS, max_size=8))
def test_reasoning_is_always_followed_by_the_item_that_it_led_to(mode, steps):
    items = [user()]
    for at, (verdicts, speaks, thinks) in enumerate(steps):
        paths = [f"{verdict}/{at}.{place}" for place, verdict in enumerate(verdicts)]
        items += responses(*paths, text="Said." * speaks, thinking="Hm." * thinks)
    items.append(user())
    before = copy.deepcopy(items)

    after = compact_messages(items, judge=ByPath(), settings=mode, model="gpt-5.5").messages

    def followers(items):
        return [(item, follower) for item, follower in pairwise(items) if item.get("type") == "reasoning"]

    assert items == before
    assert followers(after) == followers(before)
    calls, outputs = of_type(after, "function_call"), of_type(after, "function_call_output")
    assert [each["call_id"] for each in calls] == [each["call_id"] for each in outputs]


def test_reply_whose_bound_reasoning_is_left_out_loses_the_ids_that_point_to_it():
    items = [user(), *rereads(responses, thinking="Hm.", text="Said."), user()]

    after = judged(items, CAREFUL, model=BOUND).messages

    with_ids = [item["type"] for item in after if "id" in item]
    assert 0 < len(with_ids) < 36
    assert with_ids == ["reasoning", "message", "function_call"] * (len(with_ids) // 3)
    assert len(of_type(after, "function_call")) == len(of_type(after, "message")) == 12


def test_reasoning_that_led_to_one_of_the_providers_own_tools_stays():
    searching = [{"type": "reasoning", "id": "rs_search", "summary": []}, SEARCH]
    items = [user(), *rereads(responses, thinking="Hm."), *searching, user()]

    result = judged(items, CAREFUL, model=BOUND)

    assert len(of_type(result.messages, "reasoning")) < 12
    assert result.messages[-3:-1] == searching


@pytest.mark.parametrize(
    "unknown",
    [
        [SEARCH],
        [{"type": "computer_call", "call_id": "c"}, {"type": "computer_call_output", "call_id": "c", "output": {}}],
        [{"type": "item_reference", "id": None}, {"type": "next_year", "role": "developer", "tools": 7}],
    ],
)
def test_unknown_items_pass_through(unknown):
    after = judged([user(), *unknown, *responses("remove/a"), user()]).messages

    assert after == [user(), *unknown, user()]


def test_a_reply_of_many_items_is_one_of_the_newest_steps():
    items = [user(), *responses("truncate/a", "truncate/b", text="Said.", thinking="Hm.")]

    assert judged(items).messages == items


def test_items_of_the_sdk_come_back_as_they_are():
    reasoning, call, output = responses("truncate/a", thinking="Hm.")
    items = [user(), ResponseReasoningItem(**reasoning), ResponseFunctionToolCall(**call), output, user()]

    after = judged(items).messages

    assert after[1] is items[1] and after[2] is items[2]
    assert "[jev:" in after[3]["output"]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "function_call", "name": "f"},
        {"type": "function_call_output", "call_id": "a", "output": 7},
        {"type": "reasoning", "summary": "Hm."},
    ],
)
def test_malformed_item_is_named_by_its_index(item):
    with pytest.raises(InputError, match=r"messages\[2\]"):
        judged([user(), responses("a")[0], item])
