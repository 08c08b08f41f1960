import copy
from contextlib import suppress

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_transform import InputError, SettingsError, compact_messages, compact_messages_async
from jev_transform.formats.dialects import ANY
from jev_transform.transcript.messages import Kind
from tests.damage import damaged
from tests.doubles.jev import JevDouble
from tests.doubles.server import Response
from tests.jev_transform.library.chats import (
    AT_ONCE,
    CAREFUL,
    LONG,
    SCORES,
    ByPath,
    anthropic,
    calls_in,
    judged,
    openai,
    rereads,
    responses,
    results_in,
    user,
)

both_formats = pytest.mark.parametrize("step", [anthropic, openai])
BOUND = "claude-opus-5-6"


@both_formats
def test_three_verdicts_come_back_in_the_callers_format(step):
    system = {"role": "system", "content": "Be brief."}
    messages = [system, user(), *step("keep/a", "truncate/b", "remove/c"), *step("remove/d"), user()]

    result = judged(messages)

    (_, kept), (_, truncated) = results_in(result.messages)
    assert calls_in(result.messages) == ["keep/a", "truncate/b"]
    assert kept == LONG
    assert truncated.startswith(LONG[:300])
    assert truncated.endswith("run the tool again to see them]")
    assert [each.verdict for each in result.decisions] == ["keep", "truncate", "remove", "remove"]
    assert all(each.call_id in calls_in([messages[each.message]]) for each in result.decisions)
    assert result.stats.tokens_before - result.stats.tokens_after == sum(each.freed for each in result.decisions)
    assert result.reduction_ratio == pytest.approx(0.73, abs=0.02)
    assert result.stats.judge == "ByPath"


STEPS = st.tuples(st.lists(st.sampled_from(list(SCORES)), max_size=3), st.booleans(), st.booleans())


@settings(deadline=None, max_examples=60)
@given(st.sampled_from([anthropic, openai]), st.sampled_from([AT_ONCE, CAREFUL]), st.lists(STEPS, max_size=8))
def test_any_history_keeps_its_text_its_pairs_and_its_untouched_objects(step, mode, steps):
    messages = [{"role": "developer", "content": "Said first."}, user("Said second.")]
    for at, (verdicts, speaks, thinks) in enumerate(steps):
        paths = [f"{verdict}/{at}.{place}" for place, verdict in enumerate(verdicts)]
        words = {"text": f"Said {at}." * speaks, "thinking": "Hm." * thinks}
        messages += step(*paths, **words) if paths else [user(f"Said {at}."), {"role": "system", "content": "Said."}]
    before = copy.deepcopy(messages)

    after = judged(messages, mode, model=BOUND).messages

    assert messages == before
    assert calls_in(after) == [name for name, _ in results_in(after)]
    assert str(after).count("Said") == str(before).count("Said")
    assert all(message["content"] or message["tool_calls"] for message in after)
    assert all(any(message is own for own in messages) for message in after if message in before)


@both_formats
def test_calls_with_one_id_are_told_apart(step):
    twins = step("truncate/a", "keep/b", call_id="bash:0")

    after = judged([user(), *twins, *step("remove/c", call_id="bash:0"), *twins]).messages

    assert [content == LONG for _, content in results_in(after)] == [False, True, True, True]


@both_formats
def test_call_with_no_result_yet_is_never_removed(step):
    messages = [user(), step("remove/a")[0], user(), user()]

    assert judged(messages).messages == messages


def test_cut_result_keeps_its_other_fields_and_the_text_beside_it():
    reply, results = anthropic("truncate/a", "remove/b")
    results["content"][0] |= {"is_error": True, "cache_control": {"type": "ephemeral"}}
    results["content"].append({"type": "text", "text": "Also this."})

    cut, text = judged([user(), reply, results, user()]).messages[2]["content"]

    assert cut | {"content": LONG} == results["content"][0]
    assert text == {"type": "text", "text": "Also this."}


@pytest.mark.parametrize(("step", "image"), [(anthropic, "image"), (openai, "image_url")])
def test_screenshot_counts_by_its_image_and_is_cut(step, image):
    screenshot = [{"type": "text", "text": "Image read successfully"}, {"type": image}]

    result = judged([user([{"type": image}]), *step("truncate/a.png", result=screenshot), user()])

    assert "1 attached file(s) cut" in results_in(result.messages)[0][1]
    assert result.reduction_ratio == pytest.approx(0.5, abs=0.03)


def test_result_that_loaded_a_tool_stays():
    messages = [user(), *anthropic("remove/a", result=[{"type": "tool_reference", "tool_name": "deploy"}]), user()]

    assert judged(messages).messages == messages


@both_formats
def test_call_beside_reasoning_is_truncated_and_never_removed(step):
    messages = [user(), *rereads(step, thinking="Hm."), user()]

    result = judged(messages, CAREFUL, model="claude-opus-4-6")

    assert result.reduction_ratio > 0
    assert [each for each in result.messages if each["role"] == "assistant"] == messages[1:-1:2]


def test_calls_with_a_gemini_signature_on_the_first_are_not_removed():
    reply, *results = openai("remove/a", "remove/b")
    reply["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "signed"}}

    after = judged([user(), reply, *results, *rereads(openai), user()], CAREFUL).messages

    assert after[1] is reply


@both_formats
def test_bound_thinking_after_a_cut_is_left_out_at_the_start_of_a_turn(step):
    after = judged([user(), *rereads(step, thinking="Hm."), user()], CAREFUL, model=BOUND).messages

    first_cut = next(at for at, (_, content) in enumerate(results_in(after)) if "[jev:" in content)
    assert str(after).count("Hm.") == first_cut + 1
    assert len(calls_in(after)) == 12


@pytest.mark.parametrize("beside_the_result", [[], [{"type": "text", "text": "A reminder."}]])
def test_bound_thinking_rules_out_a_cut_in_mid_turn(beside_the_result):
    messages = [user(), *rereads(anthropic, thinking="Hm.")]
    messages[-1]["content"] += beside_the_result

    result = judged(messages, CAREFUL, model=BOUND)

    assert result.messages == messages
    assert "thinking is bound" in result.stats.report


def test_cut_before_signed_thinking_asks_for_the_models_name(caplog):
    judged([user(), *rereads(anthropic, thinking="Hm."), user()], CAREFUL)

    assert "Pass model=" in caplog.text


def test_reply_objects_of_an_sdk_are_read_and_come_back_when_untouched():
    class Sdk(pydantic.BaseModel, extra="allow"):
        pass

    (kept, answer), (changed, *answers) = openai("keep/a"), openai("keep/b", "remove/c")
    reply, results = anthropic("truncate/d")
    reply["content"] = [Sdk(**block) for block in reply["content"]]
    messages = [user(), Sdk(**kept), answer, Sdk(**changed), *answers, reply, results, user()]

    after = judged(messages).messages

    assert after[1] is messages[1]
    assert calls_in([after[3]]) == ["keep/b"]
    assert after[5] is reply
    assert "[jev:" in str(after[6])


@pytest.mark.parametrize("call", [{"function": {"name": "f", "arguments": '{"a": '}}, {"custom": {"name": "f"}}])
def test_call_whose_input_is_not_json_is_pruned_like_any_other(call):
    reply, result = openai("a")
    reply["tool_calls"] = [{"id": "a", **call}]
    with JevDouble() as jev:
        after = compact_messages([user(), reply, result, user()], settings=AT_ONCE | jev.env).messages

    assert after[1] is reply
    assert "[jev:" in after[2]["content"]


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("ReadFile", {}, Kind.READ),
        ("run-command", {}, Kind.COMMAND),
        ("str_replace_based_edit_tool", {"command": "view"}, Kind.READ),
        ("str_replace_based_edit_tool", {"command": "str_replace"}, Kind.EDIT),
        ("mark_as_read", {}, Kind.OTHER),
    ],
)
def test_kind_of_tool_is_guessed_from_its_whole_name(name, arguments, kind):
    assert ANY.kind_of(name, arguments) is kind


@pytest.mark.parametrize("messages", [[], [user()], [{"role": "system", "content": "Hi."}]])
def test_short_history_is_left_alone_with_a_reason(messages):
    result = compact_messages(messages)

    assert (result.messages, result.decisions, result.reduction_ratio) == (messages, [], 0)
    assert (result.stats.judge, "under the threshold" in result.stats.report) == ("local", True)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ("Hello", "list of chat messages, not str"),
        ({"messages": []}, "not dict"),
        ([user(), None], r"messages\[1\]"),
        ([{"content": "Hi."}], "missing required field `role`"),
        ([{"role": "model", "content": "Hi."}], "'model'"),
        ([user(), *anthropic("a", result=7)], r"messages\[2\].*got `int`"),
        ([user(), openai("a")[1]], r"messages\[1\] has a result for 'a'"),
        ([user(), *anthropic("a"), anthropic("a")[1]], r"messages\[3\] has a result for 'a'"),
    ],
)
def test_bad_input_is_named(messages, words):
    with pytest.raises(InputError, match=words):
        compact_messages(messages)


@pytest.mark.parametrize("step", [anthropic, openai, responses])
def test_damaged_history_is_pruned_or_refused_as_bad_input(step):
    class RemoveAll:
        async def score(self, messages, candidates):
            return {each.number: SCORES["remove"] for each in candidates}

    for damage in (None, 1, "", "\ud800", [], [{}], {}, b"bytes"):
        for messages in damaged([user(), *step("a", text="Hi.", thinking="Hm."), user()], damage):
            with suppress(InputError):
                assert compact_messages(messages, judge=RemoveAll(), settings=AT_ONCE).messages[0] is messages[0]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"mode": "eager"}, "no setting mode"),
        ({"JEV_PRESERVE_RECENT": -1}, "accepts a whole number, 0 or more.$"),
        ({"JEV_PROVIDER": "typesafe"}, "TYPESAFE_API_KEY"),
    ],
)
def test_bad_setting_is_an_error(overrides, words):
    with pytest.raises(SettingsError, match=words):
        compact_messages([], settings=overrides)


def test_settings_are_laid_over_the_environment(monkeypatch):
    with JevDouble() as jev:
        for name, value in (jev.env | {"JEV_MODE": "room", "JEV_COMPACTION_DISABLED": "1"}).items():
            monkeypatch.setenv(name, value)
        messages = [user(), *anthropic("a"), user()]

        disabled = compact_messages(messages, settings=AT_ONCE)
        enabled = compact_messages(messages, settings=AT_ONCE | {"JEV_COMPACTION_DISABLED": False})

    assert disabled.messages == messages
    assert (enabled.stats.judge, enabled.decisions[0].verdict, len(jev.received)) == ("custom", "truncate", 1)


def test_failure_of_jev_keeps_every_call_and_is_logged(caplog):
    messages = [user(), *anthropic("a"), user()]
    with JevDouble(interfere=lambda _: Response(402, {})) as jev:
        assert compact_messages(messages, settings=AT_ONCE | jev.env).messages == messages

    assert "billing" in caplog.text


def test_exception_from_the_callers_judge_reaches_the_caller():
    with pytest.raises(KeyError, match="unheard-of"):
        judged([user(), *anthropic("unheard-of/a"), user()])


@pytest.mark.anyio
async def test_both_twins_work_inside_an_event_loop_and_agree():
    messages = [user(), *anthropic("truncate/a", "remove/b"), user()]

    result = await compact_messages_async(messages, judge=ByPath(), settings=AT_ONCE)

    assert result == judged(messages)
    assert result.reduction_ratio > 0.9
