import time

import pytest

from jev_transform import Compactor
from jev_transform.provider.model import LOCAL, Model
from tests.jev_transform.integrations.scripts import warnings
from tests.jev_transform.library import chats

MODEL = "qwen3:8b"
REFUSALS = {
    "llama.cpp": '{"error":{"code":400,"message":"request (14210 tokens) exceeds the available context size (8192 '
    'tokens), try increasing it","type":"exceed_context_size_error","n_prompt_tokens":14210,"n_ctx":8192}}',
    "Anthropic": "prompt is too long: 14210 tokens > 8192 maximum",
    "OpenAI": "This model's maximum context length is 8192 tokens. However, your messages resulted in 14210 tokens.",
}


def notes(count, **more):
    lines = "a plain line of words that says very little\n" * 100
    steps = (chats.openai(f"note{at}", result=f"Note {at}.\n{lines}", **more) for at in range(count))
    return [chats.user("Read the notes."), *(each for step in steps for each in step)]


def limited_to(limit, **more):
    return Compactor(model=MODEL, settings={"JEV_CONTEXT_LIMIT": limit}, **more)


@pytest.mark.parametrize(
    ("name", "on_loopback", "is_local"),
    [
        ("qwen3:8b", False, True),
        ("deepseek-r1:8b", False, True),
        ("Qwen3-8B-Q4_K_M.gguf", False, True),
        ("coder", True, True),
        ("gpt-oss-20b", True, True),
        ("coder", False, False),
        ("claude-sonnet-4-6", True, False),
        ("gpt-oss:120b-cloud", False, False),
    ],
)
def test_local_model_is_known_by_its_name_or_by_loopback_with_an_unclaimed_name(name, on_loopback, is_local):
    assert (Model(id=name, on_loopback=on_loopback).family is LOCAL) == is_local


def test_model_with_a_price_is_not_local_behind_a_gateway_on_loopback():
    assert Model(id="kimi-k3", on_loopback=True, input_price=0.6).family is not LOCAL


def test_table_of_numbers_is_counted_as_dense():
    rows = "".join(
        f"{row},2026-05-{row % 28 + 1:02},{row * 6133 % 65521 / 100},{row**3 % 99989}\n" for row in range(600)
    )
    compactor, history = limited_to(24_576), notes(13)
    compactor.compact(history)
    result = compactor.compact([*history, *chats.openai("sales", result=rows)], usage={"prompt_tokens": 15_000})

    assert result.stats.tokens_before > 15_000 + len(rows) * 0.7  # Qwen has a token for nearly each character.
    assert result.reduction_ratio > 0.2


@pytest.mark.parametrize("maker", REFUSALS)
def test_refusal_for_size_teaches_the_size_and_the_window(maker):
    compactor, history = Compactor(model="coder"), notes(10)
    assert compactor.compact(history).messages == history

    assert compactor.refused(RuntimeError(REFUSALS[maker]))
    result = Compactor(model="coder", state=compactor.export()).compact(history)
    assert 14_210 * (1 - result.reduction_ratio) < 0.75 * 8192 and not result.stats.too_large


def test_error_about_something_else_teaches_nothing():
    compactor, history = Compactor(model="coder"), notes(10)
    compactor.compact(history)

    assert not compactor.refused(RuntimeError("Rate limit of 8192 tokens a minute reached."))
    assert compactor.compact(history).messages == history


def test_reasoning_that_the_template_drops_is_not_credited():
    def sent(**more):
        history = [*notes(10, **more), {"role": "assistant", "content": "Done."}, chats.user()]
        result = limited_to(4000).compact(history)
        return result.stats.tokens_after, chats.results_in(result.messages)

    tokens, results = sent(thinking="Let me think about this at length. " * 200)

    assert tokens == pytest.approx(sent()[0], rel=0.2)
    assert len(str(results)) < 4 * 4000


@pytest.mark.parametrize("model", ["qwen3:8b", "deepseek-r1:8b", "model.gguf"])
def test_unknown_window_gets_one_warning_that_names_the_fix(model, caplog):
    compactor = Compactor(model=model)
    compactor.compact(notes(10))
    compactor.compact(notes(11))

    assert [each.endswith("Set JEV_CONTEXT_LIMIT.") for each in warnings(caplog)] == [True]


def test_usage_far_below_what_was_sent_warns_that_the_server_is_truncating(caplog):
    compactor = limited_to(32_000)
    compactor.compact(notes(10))
    result = compactor.compact(notes(11), usage={"prompt_tokens": 4000})

    assert ["truncating" in each and "OLLAMA_CONTEXT_LENGTH" in each for each in warnings(caplog)] == [True]
    assert result.stats.tokens_after > 10_000


def test_pause_does_not_make_a_local_cache_cold(monkeypatch):
    compactor, history, now = limited_to(60_000), notes(20), time.time
    compactor.compact(history)
    monkeypatch.setattr(time, "time", lambda: now() + 31 * 60)
    history += [{"role": "assistant", "content": "Done."}, chats.user()]

    assert compactor.compact(history).messages == history


def test_two_texts_that_are_joined_make_a_string():
    steps = (chats.openai(f"remove/{at}", text=f"Step {at}.") for at in range(4))
    sent = chats.judged([chats.user(), *(each for step in steps for each in step)]).messages

    assert "Step 0." in sent[1]["content"] and "Step 1." in sent[1]["content"]
    assert all(isinstance(each["content"], str) for each in sent)


@pytest.mark.parametrize("limit", [100, 500, 3000, 6000])
def test_too_large_agrees_with_the_report_when_no_usage_is_passed(limit):
    stats = limited_to(limit).compact(notes(10)).stats

    assert stats.too_large == ("still too much" in stats.report) == (limit < 500)


def test_marker_says_that_it_is_not_content():
    assert "This note is not the result" in str(limited_to(16_000).compact(notes(10)).messages)


@pytest.mark.parametrize(("model", "is_kept"), [(MODEL, True), ("gpt-4.1", False)])
def test_cut_keeps_the_lines_that_the_newest_prompt_names(model, is_kept):
    lines = [f"    total = total + step({number}, 'of many')" for number in range(200)]
    lines[120] = "    retry_limit = 7"
    history = [*notes(0), *chats.openai("job.py", result="\n".join(lines)), *notes(7)[1:]]
    history += [{"role": "assistant", "content": "Done."}, chats.user("What is retry_limit?")]
    result = Compactor(model=model, settings={"JEV_CONTEXT_LIMIT": 13_000}).compact(history).messages[2]["content"]

    assert "[jev: this call ran" in result and ("retry_limit = 7" in result) == is_kept


def test_pinned_messages_give_way_only_if_the_user_has_not_set_them():
    def is_too_large(**settings):
        own = Compactor(model=MODEL, settings={"JEV_CONTEXT_LIMIT": 3000, **settings})
        return own.compact(notes(6)).stats.too_large

    assert not is_too_large()
    assert is_too_large(JEV_PRESERVE_RECENT=3)
