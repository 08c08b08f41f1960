"""Sizes, limits and the cache's life follow what the provider counts and what the request asks for."""

import json
import time
from itertools import pairwise

import pytest

from jev_transform import Compactor
from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model
from jev_transform.transcript.messages import tokens_in
from tests.jev_transform.builders import filler
from tests.jev_transform.integrations.scripts import warnings
from tests.jev_transform.library.chats import anthropic, openai, responses, user

ROOM = {"JEV_MODE": "room"}


def commands(count, tokens=3000, start=0):
    history = []
    for number in range(start, start + count):
        use = {"type": "tool_use", "id": f"t{number}", "name": "bash", "input": {"command": f"make {number}"}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": filler(tokens)}
        history += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return history


def usage(prompt, output=20, **more):
    return {"input_tokens": 0, "cache_read_input_tokens": prompt, "output_tokens": output, **more}


@pytest.mark.parametrize("rate", [0.8, 1.7, 2.6])
def test_sizes_follow_the_usage(rate):
    compactor, history = Compactor(model="claude-opus-4-6", settings=ROOM), [user()]
    for step in range(6):
        history += commands(1, start=step)
        stats = compactor.compact(history, usage=usage(30_000 + round(rate * 3012 * step))).stats
    assert stats.tokens_after == pytest.approx(rate * 3012 * 6, rel=0.02)


def test_a_cut_between_two_requests_does_not_lower_the_rate():
    compactor, history, sent = Compactor(model="claude-opus-4-6", settings={"JEV_CONTEXT_LIMIT": 24_000}), [user()], 0
    for step in range(30):
        history += commands(1, 2000 + step % 3 * 1500, step)
        result = compactor.compact(history, usage=usage(2000 + sent) if sent else None)
        sent = 2 * len(json.dumps(result.messages)) // 4
        assert step < 3 or sent + 2000 < 24_000


def test_reasoning_that_has_no_text_counts_as_the_output_shows():
    compactor, history = Compactor(model="claude-opus-4-8", settings=ROOM), [user()]
    for step in range(4):
        reply, result = commands(1, 10, step)
        reply["content"].insert(0, {"type": "thinking", "thinking": "", "signature": f"s{step}"})
        history += [reply, result]
        stats = compactor.compact(history, usage=usage(20_000 + 5020 * step, output=5000)).stats
    assert stats.tokens_after == pytest.approx(20_000, rel=0.03)


@pytest.mark.parametrize(
    "line", ["4821,99310,7.25,2026-01-07\n", "9f86d081884c7d659a2feaa0c55ad015\n", "QUJDREVG12RUZHSE1\n"]
)
def test_dense_text_is_counted_as_dense(line):
    assert tokens_in(line * 100) > 2 * tokens_in("x" * len(line) * 100)


@pytest.mark.parametrize(
    ("model", "mark", "reported", "is_warm"),
    [
        ("claude-opus-4-6", {}, None, False),
        ("claude-opus-4-6", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, None, True),
        ("claude-opus-4-6", {}, usage(45_000, cache_creation={"ephemeral_1h_input_tokens": 900}), True),
        ("gpt-6.1", {}, None, False),
        ("gpt-6.1", {"prompt_cache_breakpoint": {"ttl": "12h"}}, None, True),
    ],
)
def test_a_pause_is_free_only_if_the_cache_that_was_asked_for_has_expired(model, mark, reported, is_warm, monkeypatch):
    compactor, history = Compactor(model=model, recall=True), [user(), *commands(10)]
    compactor.compact(history[:3])
    later = time.time() + 3000
    monkeypatch.setattr(time, "time", lambda: later)
    history += [{"role": "assistant", "content": "Done."}, user([{"type": "text", "text": "Next.", **mark}])]

    assert ("cache expired" not in compactor.compact(history, usage=reported).stats.report) is is_warm


@pytest.mark.parametrize("passes", [{"iterations": [usage(50_000)] * 5}, {}])
def test_usage_that_sums_the_passes_of_the_providers_own_tools_is_not_the_contexts_size(passes):
    search = [{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "harbour tides"}}]
    history = [user(), *commands(12), {"role": "assistant", "content": search}, user()]
    result = Compactor(model="claude-haiku-4-5", settings=ROOM).compact(history, usage=usage(250_000, **passes))

    assert result.messages == history and not result.stats.too_large


@pytest.mark.parametrize(
    ("step", "summary"),
    [
        (anthropic, {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}),
        (responses, {"type": "compaction", "encrypted_content": "sealed"}),
    ],
)
def test_what_precedes_the_providers_own_summary_counts_as_gone(step, summary):
    old, new = ([each for at in places for each in step(f"f{at}")] for places in (range(40), range(40, 48)))
    history = [user(), *old, summary, user(), *new]
    result = Compactor(model="claude-opus-4-6", settings=ROOM | {"JEV_CONTEXT_LIMIT": 32_000}).compact(history)

    assert result.messages == history and result.stats.tokens_after < 20_000


def test_gpt_is_kept_under_its_limit_on_input():
    result = Compactor(model="gpt-5.2", settings=ROOM).compact([user(), *commands(90)])
    assert result.stats.tokens_before > 272_000 > result.stats.tokens_after


@pytest.mark.parametrize(
    "name", ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic.claude-opus-4-6-v1", "gemini-3-pro"]
)
def test_the_window_is_known_under_other_spellings(name):
    assert with_list_prices(Model(id=name), wait=True).context_limit > 150_000


def test_a_model_with_a_window_and_no_name_has_a_limit():
    assert with_list_prices(Model(window=40_000), wait=True).context_limit == 30_000


def test_an_unknown_window_is_warned_of_once_with_the_setting(caplog):
    compactor = Compactor(model="house-model")
    for count in (3, 4):
        compactor.compact([user(), *commands(count)])
    [warning] = warnings(caplog)
    assert "house-model" in warning and "JEV_CONTEXT_LIMIT" in warning


def test_screenshots_of_computer_use_are_counted():
    shot = {"type": "computer_screenshot", "image_url": "data:image/png;base64," + "A" * 700_000}
    items = [user()]
    for number in range(60):
        items.append({"type": "computer_call", "call_id": f"c{number}", "action": {"type": "screenshot"}})
        items.append({"type": "computer_call_output", "call_id": f"c{number}", "output": shot})
    assert Compactor(model="gpt-5.4").compact(items).stats.too_large


def test_a_context_that_cannot_be_brought_down_is_not_cut_again_and_again():
    compactor, history, sent = (
        Compactor(model="gpt-5.4", settings={"JEV_CONTEXT_LIMIT": 50_000}),
        [user(filler(50_000))],
        [],
    )
    for number in range(60):
        history += openai(f"f{number}", result=filler(500))
        sent.append(compactor.compact(history).messages)
    assert sum(new[: len(old)] != old for old, new in pairwise(sent)) <= 5
