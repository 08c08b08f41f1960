"""A request that was well formed stays so, and all that it sends is counted."""

import copy
from itertools import pairwise

import pytest
from msgspec.structs import replace

from jev_transform import Compactor, compact_messages
from jev_transform.transcript.messages import Media, Status
from tests.jev_transform.library.chats import (
    AT_ONCE,
    LONG,
    SCORES,
    ByPath,
    anthropic,
    judged,
    openai,
    responses,
    results_in,
    user,
)

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def seen_by_the_judge(messages):
    seen = []

    class Watch:
        async def score(self, messages, candidates):
            seen.extend(messages)
            return {each.number: SCORES["keep"] for each in candidates}

    compact_messages([*messages, *anthropic("last"), user()], judge=Watch(), settings=AT_ONCE)
    return seen


def test_mark_inside_a_truncated_result_moves_to_the_result():
    after = judged([user(), *anthropic("truncate/a", result=[text(LONG, **MARK), text("End.")]), user()]).messages

    [result] = after[2]["content"]
    assert "[jev:" in result["content"] and result["cache_control"] == MARK["cache_control"]


@pytest.mark.parametrize(
    ("step", "field", "kind", "mark"),
    [(openai, "content", "text", MARK), (responses, "output", "input_text", OPENAI_MARK)],
)
def test_mark_inside_a_truncated_openai_result_stays_on_its_part(step, field, kind, mark):
    after = judged([user(), *step("truncate/a", result=[{"type": kind, "text": LONG, **mark}]), user()]).messages

    [part] = after[2][field]
    assert "[jev:" in part["text"] and part == {"type": kind, "text": part["text"], **mark}


@pytest.mark.parametrize("place", ["on the result", "inside the result", "on the call"])
def test_mark_on_a_removed_call_moves_to_the_block_before_it(place):
    reply, results = anthropic("keep/a", "remove/b", "keep/c")
    holder = reply if place == "on the call" else results
    holder["content"][1] |= {"content": [text(LONG, **MARK)]} if place == "inside the result" else MARK
    messages = [user(), reply, results, user()]
    before = copy.deepcopy(messages)

    after = judged(messages).messages

    assert after[messages.index(holder)]["content"] == [holder["content"][0] | MARK, holder["content"][2]]
    assert messages == before


@pytest.mark.parametrize(
    ("step", "kind", "mark"),
    [(anthropic, "text", MARK), (openai, "text", MARK), (responses, "input_text", OPENAI_MARK)],
)
def test_mark_in_a_removed_message_moves_to_the_message_before_it(step, kind, mark):
    removed = step("remove/a", result=[{"type": kind, "text": LONG, **mark}])

    after = judged([user("Go."), *removed, *step("keep/b"), user()]).messages

    assert after == [user([{"type": kind, "text": "Go.", **mark}]), *step("keep/b"), user()]


def test_text_beside_a_removed_result_joins_the_users_message_before_it():
    first, removed = anthropic("keep/a"), anthropic("remove/b")
    removed[1]["content"].append(text("Also this."))

    after = judged([user(), *first, *removed, *anthropic("keep/c")]).messages

    assert after == [user(), first[0], user([*first[1]["content"], text("Also this.")]), *anthropic("keep/c")]


@pytest.mark.parametrize("step", [anthropic, openai])
def test_narration_of_removed_calls_joins_the_next_reply(step):
    steps = [*step("remove/a", text="One."), *step("remove/b", "remove/c", text="Two."), *step("keep/d", text="Three.")]

    after = judged([user(), *steps]).messages

    assert [each["role"] for each in after] == ["user", "assistant", steps[-1]["role"]]
    joined = after[1]["content"]
    if step is openai:
        assert joined == "One.\n\nTwo.\n\nThree."
    else:
        assert joined[:3] == [text("One."), text("Two."), text("Three.")]
    assert str(after[1]).count("read_file") == 1


def test_prompts_around_several_removed_steps_become_one():
    steps = [*anthropic("remove/a"), *anthropic("remove/b", "remove/c")]
    steps[-1]["content"].append(text("Two."))

    after = judged([user("One."), *steps, *chatter(1)]).messages

    assert after == [user([text("One."), text("Two.")]), *chatter(1)]


def long_running(path):
    reply, results = anthropic(path)
    progress = user([results["content"][0] | {"content": "Started.", "status": "running"}])
    results["content"][0]["status"] = "completed"
    return [reply, progress, {"role": "assistant", "content": "Waiting."}, results]


def chatter(steps):
    return [{"role": ("assistant", "user")[at % 2], "content": "Well."} for at in range(steps)]


def test_result_that_came_late_is_cut_only_once_it_is_old_itself():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE)
    history = [user(), *long_running("truncate/a")]

    assert compactor.compact(history[:-1]).messages == history[:-1]
    assert compactor.compact(history).messages == history
    (_, progress), (_, final) = results_in(compactor.compact(history + chatter(6)).messages)
    assert progress == "Started." and "[jev:" in final


def test_removed_call_takes_its_earlier_results_along():
    after = judged([user(), *long_running("remove/a"), *chatter(6)]).messages

    assert results_in(after) == []
    assert all(one["role"] != other["role"] for one, other in pairwise(after))


def test_status_failed_is_a_failure():
    reply, results = anthropic("a")
    results["content"][0]["status"] = "failed"

    assert seen_by_the_judge([user(), reply, results])[1].calls[0].status is Status.FAILED


PDF = Media("application/pdf", 4000)
DATA = "A" * 4000


@pytest.mark.parametrize(
    ("block", "media"),
    [
        ({"type": "document", "source": {"type": "base64", "media_type": PDF.mime, "data": DATA}}, PDF),
        ({"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:{PDF.mime};base64,{DATA}"}}, PDF),
        ({"type": "input_file", "file_data": f"data:{PDF.mime};base64,{DATA}"}, PDF),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}}, Media("image/png", 4000)),
        ({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}, Media("image/*", 0)),
    ],
)
def test_files_are_measured_in_prompts_and_in_results(block, media):
    prompt, reply, *_ = seen_by_the_judge([user([block]), *anthropic("a", result=[block])])

    assert prompt.media == reply.calls[0].media and [replace(each, digest="") for each in prompt.media] == [media]


WORDS = "word " * 24_000
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": WORDS}}


@pytest.mark.parametrize(
    "sent",
    [
        [{"role": "assistant", "content": [{"type": "web_fetch_tool_result", "content": {"content": DOCUMENT}}]}],
        [{"role": "assistant", "content": [{"type": "server_tool_use", "id": "s", "input": {"code": WORDS}}]}],
        [{"type": "mcp_call", "id": "m", "output": WORDS}],
        [{"type": "shell_call", "call_id": "s"}, {"type": "shell_call_output", "output": [{"stdout": WORDS}]}],
        [user([DOCUMENT])],
        anthropic("a", result=[DOCUMENT]),
        anthropic("a", result=[{"type": "search_result", "title": "", "content": [text(WORDS)]}]),
    ],
)
def test_every_block_that_is_sent_is_counted(sent):
    assert compact_messages([user(), *sent]).stats.tokens_before == pytest.approx(30_000, abs=100)


def test_document_in_a_result_is_cut_and_recalled_as_it_was():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, recall=True)

    result = compactor.compact([user(), *anthropic("truncate/a", result=[DOCUMENT]), user()])

    assert result.reduction_ratio > 0.99
    assert compactor.recall(str(result.messages).partition('jev_recall "')[2][:8]) == [DOCUMENT]
