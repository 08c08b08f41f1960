import subprocess
import sys

import pytest
from msgspec.structs import replace

from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model, has_breakpoints, read_share, write_share
from jev_transform.provider.rules import binds_thinking
from tests.jev_transform.builders import CLAUDE, HOUR_MS, Talk, filler, run


@pytest.mark.parametrize(
    "name", ["anthropic/claude-haiku-5-5", "claude-haiku-5-5", "gateway/anthropic/claude-haiku-5-5"]
)
def test_prices_tier_and_window_come_from_the_list_where_the_host_has_none(name):
    model = with_list_prices(Model(id=name), wait=True)
    assert (model.list_prices, model.tier_start, model.tier_factor, model.assumed) == (True, 100_000, 5, ())
    assert model.input_price > 0 and 100_000 < model.context_limit < model.window


def test_the_hosts_own_prices_and_limit_win():
    model = with_list_prices(replace(CLAUDE, id="openai/gpt-5.4", context_limit=50_000), wait=True, large=True)
    assert (model.input_price, model.context_limit, model.list_prices, model.tier_start > 0) == (3, 50_000, False, True)


def test_an_unknown_model_gets_cautious_values_and_says_which():
    model = with_list_prices(Model(id="local/my-own-model"), wait=True)
    assert has_breakpoints(model) and not model.input_price and len(model.assumed) == 4


def test_without_waiting_the_prices_arrive_later_and_the_list_is_never_loaded_into_this_process():
    script = """import sys, threading
from jev_transform.provider.catalogue import Model, with_list_prices
model = Model(id="anthropic/claude-sonnet-4-6")
with_list_prices(model)
[thread.join() for thread in threading.enumerate() if thread.daemon]
print(with_list_prices(model).input_price, "genai_prices" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3.0", "False"]


def test_the_list_is_not_loaded_for_a_model_that_the_host_describes():
    script = """import sys, threading
from jev_transform.provider.catalogue import Model, with_list_prices
with_list_prices(Model(id="claude-sonnet-4-6", input_price=3, context_limit=9), large=True)
print("genai_prices" in sys.modules, threading.active_count())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "1"]


@pytest.mark.parametrize(
    ("name", "read", "write", "bound"),
    [
        ("claude-sonnet-4-20250514", 0.1, 1.25, False),
        ("us.anthropic.claude-opus-5-5-v1:0", 0.05, 1.25, True),
        ("gpt-5.4", 0.1, 1, False),
        ("gpt-6", 0.1, 1.25, False),
        ("gpt-6.1-mini", 0.05, 1.25, False),
        ("gpt-6.2-sol", 0.05, 1.25, True),
        ("gpt-7", 0.05, 1.25, True),
        ("gpt-oss-120b", 0.1, 1, False),
        ("gpt-35-turbo-16k", 0.1, 1, False),
        ("deepseek-flash", 0.02, 1, False),
    ],
)
def test_the_family_gives_what_no_list_has(name, read, write, bound):
    model = Model(id=name)
    assert (read_share(model), write_share(model), binds_thinking(model)) == (read, write, bound)


@pytest.mark.parametrize(
    ("facts", "is_free"),
    [
        ({}, True),
        ({"cache_life_s": 3600}, False),
        ({"warm_until": HOUR_MS // 2 - 60_000}, False),
        ({"warm_until": 9}, True),
    ],
)
def test_a_cache_that_lasts_longer_or_is_kept_warm_is_not_free_to_break(facts, is_free):
    talk = Talk(model=replace(CLAUDE, **facts))
    talk.step(run("make", filler(20_000)))
    talk.step(text=filler(100_000))
    talk.idle()
    assert bool(talk.request(HOUR_MS // 2).freed) is is_free


@pytest.mark.parametrize(("reasoning", "is_cut"), [(1000, True), (40_000, False)])
def test_bound_reasoning_that_a_cut_would_lose_counts_against_it(reasoning, is_cut):
    talk = Talk(model=replace(CLAUDE, id="openai/gpt-6.2"))
    talk.step(run("make", filler(16_000)))
    talk.step(text="Done.", reasoning=(filler(reasoning),))
    talk.idle()
    assert "wait for your next prompt" in talk.request(HOUR_MS).report
    talk.user()
    assert bool(talk.request(HOUR_MS).freed) is is_cut
