"""A cut stays on the call that it was made for, and reasoning is treated by the model that wrote it."""

import base64
import json
import re

import pytest

from jev_transform import Compactor, compact_messages
from tests.jev_transform.builders import filler
from tests.jev_transform.library import strict_provider as provider
from tests.jev_transform.library.chats import (
    AT_ONCE,
    CAREFUL,
    LONG,
    ByPath,
    anthropic,
    calls_in,
    judged,
    openai,
    responses,
    results_in,
    user,
)

STATE = {"type": "browser_state", "tabs": []}


def grow(history, compactor, model, steps, form="anthropic", thought="Hm.", size=3000):
    for number in range(steps):
        sent = compactor.compact(history).messages
        assert list(provider.refusals(form, model, sent, history)) == []
        call = (f"call_{len(history)}", "bash", {"command": f"make {len(history)}"})
        is_last = number == steps - 1
        history += provider.reply(form, model, sent, "Done." * is_last, [] if is_last else [call], thought)
        history += [user()] if is_last else provider.answers(form, [(call[0], filler(size))])
    return sent


@pytest.mark.parametrize("carried", ["session", "state"])
@pytest.mark.parametrize("bound", provider.BINDING)
def test_a_question_to_an_older_model_leaves_no_stale_thinking(bound, carried):
    history, compactor = [user()], None
    for model, steps in ((bound, 8), ("claude-sonnet-4-6", 9), (bound, 3)):
        options = {"session": "chat"} if carried == "session" else {"state": compactor and compactor.export()}
        compactor = Compactor(model=model, settings={"JEV_CONTEXT_LIMIT": 50_000}, **options)
        sent = grow(history, compactor, model, steps)
    assert "[jev:" in str(sent)


def test_a_session_that_was_cut_with_no_regard_for_its_thinking_is_mended():
    history = [user()]
    grow(history, Compactor(model="claude-opus-5-5", settings={"JEV_MODE": "room"}), "claude-opus-5-5", 12)
    careless = Compactor(model="claude-sonnet-4-6")
    assert any(provider.refusals("anthropic", "", careless.compact(history, force=True).messages, history))
    grow(history, Compactor(model="claude-opus-5-5", state=careless.export()), "claude-opus-5-5", 2)


@pytest.mark.parametrize("model", ["kimi-k3", "mimo-v2.6-pro", "google/gemini-3-pro", "house-model"])
def test_required_reasoning_stays_in_the_current_turn(model):
    history = [
        user(),
        *(each for n in range(24) for each in openai(f"f{n}", thinking=filler(2500, f"t{n}"), result="ok")),
    ]
    sent = Compactor(model=model, settings={"JEV_CONTEXT_LIMIT": 50_000}).compact(history).messages
    assert sent != history and all("reasoning_content" in each for each in sent if each.get("tool_calls"))


@pytest.mark.parametrize("step", [anthropic, openai, responses])
def test_a_result_that_comes_many_steps_after_its_call_is_not_cut_before_it_is_seen(step):
    *call, result = step("truncate/late")
    history = [
        user(),
        *call,
        user("Meanwhile."),
        *(each for n in range(9) for each in step(f"keep/{n}", result="ok")),
        result,
    ]
    assert judged(history).messages == history
    assert "[jev:" in str(judged([*history, *(each for n in range(6) for each in step(f"keep/x{n}"))]).messages)


@pytest.mark.parametrize("verdict", ["truncate", "remove"])
@pytest.mark.parametrize("text", [[], [{"type": "text", "text": LONG}]])
@pytest.mark.parametrize("block", [STATE, {"type": "widget", "rows": ["a row"] * 900}])
def test_a_block_that_we_do_not_know_stays(block, text, verdict):
    [(_, content)] = results_in(judged([user(), *anthropic(f"{verdict}/a", result=[*text, block]), user()]).messages)
    assert content[len(text) :] == [block] and ("[jev:" in str(content)) is bool(text)


@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("before", [True, False])
def test_a_removal_beside_a_system_message_becomes_a_truncation(before, role):
    note, step = [{"role": role, "content": "A note."}], anthropic("remove/a", text="" if before else "Reading.")
    history = [user(), *anthropic("keep/b"), *(note + step if before else step + note), *anthropic("keep/c"), user()]
    sent = judged(history).messages
    assert [each["role"] for each in sent] == [each["role"] for each in history] and "[jev:" in str(sent)


@pytest.mark.parametrize("paths", [["remove/a"], ["remove/a", "remove/b"]])
@pytest.mark.parametrize("step", [anthropic, openai, responses])
def test_no_reply_is_left_with_nothing_but_reasoning(step, paths):
    history = [user(), *step(*paths, thinking="Hm."), user()]
    sent = judged(history, model="claude-sonnet-4-6").messages
    assert len(sent) == len(history) and str(sent).count("[jev:") == len(paths)


def test_the_one_signed_call_of_several_is_not_removed_alone():
    reply, *results = openai("remove/a", "keep/b")
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "signed"}}
    assert calls_in(judged([user(), reply, *results, user()], model="gemini-3-pro").messages) == ["remove/a", "keep/b"]


OUTPUT = {"type": "custom_tool_call_output", "call_id": "c", "output": "tick"}


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "function_call_output", "name": "notify", "output": "done"}],
        [{"type": "function_call_output", "call_id": None, "output": "done"}],
        [{"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": "x"}, OUTPUT, OUTPUT, OUTPUT],
        [{"id": "msg_1"}],
        [{"type": "item_reference", "id": "fc_1"}, OUTPUT],
    ],
)
def test_unusual_items_of_the_responses_api_are_passed_on(items):
    sent = judged([user(), *items, *responses("truncate/a"), user()])
    assert compact_messages([user(), *items]).messages == [user(), *items]
    assert sent.messages[1 : len(items) + 1] == items and "[jev:" in str(sent.messages)


def test_a_call_that_is_removed_takes_all_of_its_outputs_along():
    call, output = responses("remove/a")
    assert judged([user(), call, output, output, user("Next.")]).messages == [user(), user("Next.")]


@pytest.mark.parametrize("ids", [("one", "two"), ("same", "same")])
@pytest.mark.parametrize("step", [anthropic, openai, responses])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_cut_never_passes_to_a_look_alike_when_the_beginning_is_dropped(step, ids, restarts):
    def others(tag):
        return [each for n in range(8) for each in step(f"{tag}{n}.py", result=filler(900, f"{tag}{n}"))]

    old, new = (
        [*step("AGENTS.md", result=LONG * 3, call_id=id), *others(tag)] for id, tag in zip(ids, "ab", strict=True)
    )
    compactor = Compactor(model="gpt-5.4", settings=CAREFUL)
    assert str(compactor.compact([user(), *old, *new, user()], force=True).messages).count(repr(LONG * 3)) == 1

    compactor = Compactor(model="gpt-5.4", state=compactor.export()) if restarts else compactor
    assert repr(LONG * 3) in str(compactor.compact([user("A summary."), *new, user()]).messages)


@pytest.mark.parametrize(
    "change",
    [
        lambda history: [user("A summary."), *history[21:]],
        lambda history: history[:9],
        lambda history: [history[0], *history[25:]],
    ],
)
def test_old_cuts_never_take_the_newest_replys_thinking_even_where_it_has_no_text(change):
    history, compactor = [user()], Compactor(model="claude-opus-4-8", settings={"JEV_CONTEXT_LIMIT": 30_000})
    for number in range(14):
        call, usage = (
            (f"call_{number}", "bash", {"command": "make"}),
            {"input_tokens": 2100 * number + 9, "output_tokens": 2000},
        )
        history += provider.reply("anthropic", "claude-opus-4-8", history, "", [call], "")
        history += provider.answers("anthropic", [(call[0], "ok")])
        sent = compactor.compact(history, usage=usage).messages
    assert str(sent).count("signature") < 14

    shorter = change(history)
    assert compactor.compact(shorter).messages[-2] == shorter[-2]


@pytest.mark.parametrize("source", ["data", "url", "file"])
def test_screenshots_with_the_same_input_and_text_each_have_their_own_id(source):
    def shot(number):
        data = base64.b64encode(f"page {number}".encode() * 300).decode()
        sources = {
            "data": {"type": "base64", "media_type": "image/png", "data": data},
            "url": {"type": "url", "url": f"https://example.org/{number}"},
            "file": {"type": "file", "file_id": f"file_{number}"},
        }
        return [{"type": "image", "source": sources[source]}]

    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, recall=True)
    sent = compactor.compact(
        [user(), *(each for n in range(3) for each in anthropic("truncate/a", result=shot(n))), user()]
    )
    ids = re.findall(r'jev_recall \\"(\w{8})', json.dumps(sent.messages))
    assert [compactor.recall(name) for name in ids] == [shot(number) for number in range(3)]
