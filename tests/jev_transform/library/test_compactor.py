import copy
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import ResponseUsage

from jev_transform import Compactor, InputError, compact_messages
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.reader import Reader
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.transcript.messages import Status
from tests.bridge.recorded import change_activity, request
from tests.damage import damaged
from tests.doubles.jev import JevDouble
from tests.jev_transform.library.chats import (
    AT_ONCE,
    CAREFUL,
    LONG,
    ByPath,
    anthropic,
    openai,
    rereads,
    responses,
    results_in,
    user,
)
from tests.paths import ROOT
from tests.plugin_shim.driver import wait_until

IMAGE = [{"type": "text", "text": "A screenshot."}, {"type": "image", "source": {"data": "AAAA"}}]


def marker_ids(messages):
    return re.findall(r'jev_recall "(\w+)"', str(messages))


def test_between_rare_cuts_each_request_extends_the_last():
    compactor = Compactor(model="claude-opus-4-6", settings={"JEV_CONTEXT_LIMIT": 80_000})
    history, results = [user()], []
    for _ in range(60):
        history += anthropic("build.log")
        results.append(compactor.compact(history))

    breaks = [new for old, new in pairwise(results) if new.messages[: len(old.messages)] != old.messages]
    assert 0 < len(breaks) < 8
    assert all(any(each.freed for each in result.decisions) for result in breaks)
    assert max(result.stats.tokens_after for result in results) < 80_000


def test_cut_that_would_not_pay_is_made_once_the_cache_has_expired(monkeypatch):
    compactor = Compactor(model="claude-opus-4-6", settings=CAREFUL)
    history = [user("Long prose. " * 180_000), *(each for _ in range(12) for each in anthropic("a", result=LONG * 5))]
    warm = compactor.compact(history)
    an_hour_on = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_on)

    cold = compactor.compact(history)

    assert warm.reduction_ratio == 0 < cold.reduction_ratio
    assert "cache expired" in cold.stats.report


def test_named_session_sends_the_same_bytes_after_a_restart():
    history = [user(), *openai("truncate/a", "remove/b"), user()]
    with closing(Compactor(session="chat-1", judge=ByPath(), settings=AT_ONCE)) as first:
        sent = first.compact(history).messages

    with closing(Compactor(session="chat-1", settings={"JEV_PRESERVE_RECENT": 1})) as second:
        assert second.compact(history).messages == sent != history


def test_unnamed_session_writes_nothing(scratch_home):
    result = Compactor(judge=ByPath(), settings=AT_ONCE).compact([user(), *openai("truncate/a"), user()])

    assert result.reduction_ratio > 0
    assert not list(scratch_home.iterdir())


def test_unusable_ledger_leaves_the_messages_alone_with_a_warning(caplog):
    ledger_path().mkdir(parents=True)
    history = [user(), *openai("truncate/a"), user()]

    assert Compactor(session="chat-1", judge=ByPath(), settings=AT_ONCE).compact(history).messages == history
    assert "cannot be used" in caplog.text


def test_pruned_messages_that_are_passed_back_are_not_cut_twice():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE)
    once = compactor.compact([user(), *openai("truncate/a"), user()]).messages

    assert compactor.compact(once).messages == once


def test_recall_returns_originals_by_id_and_finds_removed_results_by_words():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, recall=True)
    steps = [*anthropic("truncate/a"), *anthropic("truncate/b", result=IMAGE), *anthropic("remove/c", result="Needle")]

    text, image = marker_ids(compactor.compact([user(), *steps, user()]).messages)

    assert compactor.recall(text) == LONG
    assert compactor.recall(image) == IMAGE
    assert compactor.recall(re.search(r"^(\w{8}): ", compactor.recall("needle"), re.MULTILINE)[1]) == "Needle"
    assert "Run the tool again" in compactor.recall("00000000")


def test_jev_is_asked_again_by_a_later_request_on_another_event_loop():
    with JevDouble() as jev:
        compactor = Compactor(settings=AT_ONCE | jev.env)
        history = [user(), *openai("a"), user()]
        compactor.compact(history)

        after = compactor.compact([*history, *openai("b"), user()]).messages

    assert str(after).count("[jev:") == 2


def test_old_message_that_is_changed_in_place_is_read_again():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE)
    history = [user(), *anthropic("truncate/a"), *anthropic("keep/b"), user()]
    compactor.compact(history)

    history[2]["content"][0]["content"] = "Another text.\n" * 400
    history[3]["content"][0]["input"]["path"] = "truncate/b"
    (_, first), (_, second) = results_in(compactor.compact(history).messages)

    assert first.startswith("Another text.") and "[jev:" in first and "[jev:" in second


def test_changes_to_the_messages_that_came_back_do_not_last():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE)
    history = [user(), *anthropic("truncate/a"), user()]
    sent = compactor.compact(history).messages
    before = copy.deepcopy(sent)

    sent[2]["content"][0]["cache_control"] = {"type": "ephemeral"}

    assert compactor.compact(history).messages == before


PIECES = [
    *(step("truncate/a", "remove/b", thinking="Hm.") for step in (anthropic, openai, responses)),
    *(step("remove/c", text="Said.") for step in (anthropic, openai, responses)),
    [user()],
    [{"role": "system", "content": "Be brief."}],
    [{"type": "web_search_call"}],
]


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 3), st.sampled_from(PIECES)), max_size=12))
def test_reading_only_what_changed_gives_what_reading_it_all_gives(changes):
    def read(reader):
        try:
            reader.follow(history)
        except InputError as error:
            return str(error)
        return reader.transcript, reader.steps, reader.aside_tokens

    history, following = [], Reader(PROVIDERS)
    for start, length, piece in changes:
        history[start : start + length] = copy.deepcopy(piece)
        assert read(following) == read(Reader(PROVIDERS))


def test_a_late_result_that_a_rewind_makes_new_again_counts_as_running():
    call, result = anthropic("truncate/a")
    history = [user(), call, user(), result, *(each for at in range(8) for each in anthropic(f"keep/{at}"))]
    reader = Reader(PROVIDERS)
    reader.follow(history)
    assert reader.transcript[1].calls[0].status is Status.OK

    reader.follow(history[:8])

    assert reader.transcript[1].calls[0].status is Status.RUNNING


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 5, "cache_read_input_tokens": 90_000, "cache_creation_input_tokens": 5000},
        {"prompt_tokens": 95_005, "prompt_tokens_details": {"cached_tokens": 90_000}},
        ResponseUsage.model_construct(input_tokens=95_005),
    ],
)
def test_reported_usage_says_that_room_is_short_where_the_estimate_does_not(usage):
    def compact(usage):
        compactor = Compactor(settings={"JEV_MODE": "room", "JEV_CONTEXT_LIMIT": 100_000})
        return compactor.compact([user(), *rereads(anthropic)[:16], *anthropic("b")], usage=usage)

    assert (
        compact(None).reduction_ratio
        == compact({"input_tokens": 0}).reduction_ratio
        == 0
        < compact(usage).reduction_ratio
    )


@pytest.mark.parametrize("usage", [7, {"tokens": 7}, {"input_tokens": "many"}, {"prompt_tokens": -1}])
def test_usage_in_no_known_shape_is_refused(usage):
    with pytest.raises(InputError, match="usage"):
        Compactor().compact([user()], usage=usage)


def large_read(number, step=anthropic):
    return step(f"src/{number}.py", result="".join(f"value_{number}_{line} = compute({line})\n" for line in range(720)))


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (anthropic, {"settings": {"JEV_CONTEXT_LIMIT": 32_000}}),
        (responses, {"settings": {"JEV_CONTEXT_LIMIT": 32_000, "JEV_MODE": "room"}}),
        (openai, {"model": "gpt-4o", "settings": {"JEV_MODE": "room"}}),
    ],
)
def test_forty_large_reads_stay_under_the_limit(step, options):
    compactor, history = Compactor(**options), [user()]
    for number in range(40):
        history += large_read(number, step)
        stats = compactor.compact(history).stats
        assert stats.tokens_after < options["settings"].get("JEV_CONTEXT_LIMIT", 96_000) and not stats.too_large


def test_request_that_cannot_be_made_to_fit_is_cut_as_far_as_it_can_be_and_says_so_once(caplog):
    compactor = Compactor(settings={"JEV_CONTEXT_LIMIT": 32_000})
    history = [user("Long prose. " * 12_000), *(each for number in range(10) for each in large_read(number))]

    first, second = compactor.compact(history), compactor.compact([*history, user()])

    assert "7 later call(s) are folded" in str(first.messages)
    assert first.stats.too_large and second.stats.too_large and "still too much" in first.stats.report
    assert caplog.text.count("still too large") == 1 and "summarise" not in first.stats.report


def test_result_of_the_providers_own_tool_counts_towards_the_limit():
    fetched = {"role": "assistant", "content": [{"type": "web_fetch_tool_result", "content": "word " * 24_000}]}
    compactor, history = (
        Compactor(settings={"JEV_MODE": "room", "JEV_CONTEXT_LIMIT": 80_000}),
        [user(), fetched, user()],
    )
    for number in range(14):
        history += large_read(number)
        assert len(json.dumps(compactor.compact(history).messages)) < 4 * 80_000


@pytest.mark.parametrize("session", [None, "chat-\ud83d"])
@pytest.mark.parametrize("step", [anthropic, openai, responses])
def test_half_a_surrogate_pair_in_a_tools_name_is_cut_as_usual(step, session):
    history = json.loads(json.dumps([user(), *step("truncate/a"), user()]).replace("read_file", "read\\ud83d"))
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, session=session)

    assert compactor.compact(history).reduction_ratio > 0.9
    assert compactor.export()["cuts"]


def test_write_that_would_lose_what_was_cut_is_refused_until_it_is_recalled():
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, recall=True)
    history = [user(), *anthropic("truncate/a"), user()]
    [(_, seen)] = results_in(compactor.compact(history).messages)
    whole = {"path": "truncate/a", "content": "New."}

    assert marker_ids(seen)[0] in compactor.refusal("write_file", whole)
    assert compactor.refusal("write_file", json.dumps(whole))
    assert compactor.refusal("edit_file", {"path": "b", "old_string": "x", "new_string": seen})
    assert compactor.refusal("write_file", whole | {"path": "b"}) is None
    assert compactor.refusal("read_file", {"path": "truncate/a"}) is None

    reply, answer = anthropic("recall", result=compactor.recall(marker_ids(seen)[0]))
    reply["content"][0] |= {"name": "jev_recall", "input": {"query": marker_ids(seen)[0]}}
    compactor.compact([*history, reply, answer])
    assert compactor.refusal("write_file", whole) is None


@pytest.mark.parametrize("session", [None, "chat-1"])
def test_restored_result_is_sent_whole_from_then_on_and_the_other_cuts_stay(session):
    compactor = Compactor(judge=ByPath(), settings=AT_ONCE, session=session)
    history = [user(), *openai("truncate/a"), *openai("remove/b"), *openai("truncate/c"), user()]
    assert compactor.restore() == []
    cut = compactor.compact(history)
    first, second, third = (each.id for each in cut.decisions)

    assert compactor.restore(second) == [second]
    assert compactor.compact(history, force=True).messages == [*cut.messages[:3], *history[3:5], *cut.messages[3:]]
    with pytest.raises(InputError, match="No cut has the id 00000000"):
        compactor.restore("00000000")
    assert compactor.restore() == [first, third]
    elsewhere = Compactor(judge=ByPath(), settings=AT_ONCE, state=compactor.export())
    assert compactor.compact(history).messages == elsewhere.compact(history).messages == history


def test_new_compactor_for_each_request_sends_what_one_would_if_it_gets_the_state():
    options = {"model": "claude-opus-4-6", "settings": {"JEV_CONTEXT_LIMIT": 90_000}, "recall": True}
    one, history, state = Compactor(**options), [user()], None
    for number in range(24):
        history += large_read(number % 12)
        fresh = Compactor(**options, state=state)
        sent = fresh.compact(history).messages
        state = json.loads(json.dumps(fresh.export()))
        assert sent == one.compact(history).messages

    assert marker_ids(sent) and len(json.dumps(state)) < len(json.dumps(history)) / 10


def test_state_of_version_1_still_loads():
    state = json.loads((ROOT / "tests" / "fixtures" / "state-1.json").read_text(encoding="utf-8"))

    sent = Compactor(state=state, settings={"JEV_PRESERVE_RECENT": 1}).compact(
        [user(), *openai("truncate/a", "remove/b"), user()]
    )

    assert results_in(sent.messages) == [("truncate/a", state["cuts"][0]["text"])]


@pytest.mark.parametrize(
    ("state", "words"),
    [({"version": 2, "cuts": "new"}, "newer jev-compaction"), ({"version": 1}, "not a value"), ("{}", "not a value")],
)
def test_state_that_cannot_be_used_is_refused(state, words):
    with pytest.raises(InputError, match=words):
        Compactor(state=state)


def test_damaged_state_is_loaded_or_refused_as_bad_input():
    history = [user(), *openai("truncate/a"), user()]
    compactor = Compactor(judge=ByPath(), settings=CAREFUL)
    compactor.compact(history, force=True)

    for damage in (None, -5, 10**30, "", "\ud800", [], {}):
        for state in damaged(compactor.export(), damage):
            with suppress(InputError):
                assert Compactor(state=state, settings=CAREFUL).compact(history).messages[0] is history[0]


CROWD = """
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from jev_transform import Compactor
from tests.jev_transform.library.chats import AT_ONCE, ByPath, anthropic, user

def converse(thread):
    history, name = [user(f"{sys.argv[1]} {thread}")], f"{sys.argv[1]}-{thread}"
    for request in range(5):
        history += anthropic(f"truncate/{name}/{request}")
        with closing(Compactor(session=name, judge=ByPath(), settings=AT_ONCE)) as compactor:
            assert str(compactor.compact(history).messages).count("[jev:") == request

list(ThreadPoolExecutor(16).map(converse, range(16)))
"""


def test_many_threads_and_processes_share_one_ledger_and_no_request_goes_out_uncut():
    crowds = [subprocess.Popen([sys.executable, "-c", CROWD, name], cwd=ROOT) for name in ("one", "other")]

    assert [each.wait() for each in crowds] == [0, 0]


def test_old_sessions_expire_without_any_host():
    history = [user(), *openai("truncate/a"), user()]
    with closing(Ledger(ledger_path())) as ledger:
        ledger.touch("old")
        request("old")
        change_activity("UPDATE sessions SET seen = seen - 100 * 86400")
        with closing(sqlite3.connect(ledger_path())) as db, db:
            db.execute("UPDATE sessions SET seen = seen - 100 * 86400")
        Compactor(session="new", judge=ByPath(), settings=AT_ONCE).compact(history)
        wait_until(lambda: not Activity().session("old"))

        assert (ledger.knows("old"), ledger.knows("new")) == (False, True)
        assert [each.id for each in Activity().sessions()] == ["new"]


def test_loaded_cuts_hold_and_are_exported_again_while_the_ledger_is_unusable():
    history = [user(), *openai("truncate/a"), user()]
    first = Compactor(judge=ByPath(), settings=AT_ONCE)
    sent = first.compact(history).messages
    ledger_path().mkdir(parents=True)

    second = Compactor(session="chat-1", settings=AT_ONCE, state=first.export())

    assert second.compact(history).messages == sent != history
    assert second.export()["cuts"] == first.export()["cuts"]


@pytest.mark.parametrize("step", [anthropic, openai, responses])
def test_session_that_merely_shares_a_call_with_another_does_not_get_its_cut(step):
    one, two = ([user(prompt), *step("truncate/a"), user()] for prompt in ("One.", "Two."))
    cut = Compactor(session="one", judge=ByPath(), settings=AT_ONCE).compact(one).messages
    waits = {"JEV_PRESERVE_RECENT": 1}

    assert Compactor(session="two", settings=waits).compact(two).messages == two
    assert Compactor(session="fork", settings=waits).compact(one).messages == cut != one


def test_more_images_than_a_request_may_have_is_said_too(caplog):
    assert Compactor().compact([user([{"type": "image"}] * 51)]).stats.too_large
    assert "51 images" in caplog.text


@pytest.mark.parametrize(("model", "step"), [("claude-opus-5-5", anthropic), ("gpt-6.2", responses)])
def test_one_long_turn_with_bound_reasoning_still_fits(model, step):
    compactor, history = Compactor(model=model, settings={"JEV_CONTEXT_LIMIT": 48_000}), [user()]
    for number in range(24):
        history += step(f"src/{number}.py", thinking="Hm.", result=f"Line of {number}.\n" * 900)
        result = compactor.compact(history)
        assert result.stats.tokens_after < 48_000

    assert "Hm." in str(result.messages[1])


@pytest.mark.parametrize("tool", ["ExitPlanMode", "TaskOutput", "request_user_input", "subagent_fork"])
def test_a_hosts_tool_is_guarded_in_the_library_as_in_its_host(tool):
    history = [user(), *anthropic("truncate/a", "truncate/b", result=LONG * 9), user()]
    history[1]["content"][0]["name"] = tool
    result = compact_messages(history, judge=ByPath(), settings=CAREFUL)
    assert [each.verdict == "keep" for each in result.decisions] == [True, False]


def test_tokens_that_were_written_to_the_cache_count_in_the_usage():
    history = [user(), {"role": "assistant", "content": "Yes."}, user()]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 9000}
    assert Compactor(settings={"JEV_CONTEXT_LIMIT": 15_000}).compact(history, usage=usage).stats.too_large


def test_the_calls_of_the_first_message_are_never_cut():
    history = [*anthropic("truncate/a"), *anthropic("truncate/b"), user()]
    sent = Compactor(judge=ByPath(), settings=AT_ONCE).compact(history).messages
    assert [text == LONG for _, text in results_in(sent)] == [True, False]
