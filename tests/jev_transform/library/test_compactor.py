import re
import time
from contextlib import closing
from itertools import pairwise

from jev_transform import Compactor
from jev_transform.store.ledger import ledger_path
from tests.doubles.jev import JevDouble
from tests.jev_transform.library.chats import AT_ONCE, CAREFUL, LONG, ByPath, anthropic, openai, user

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
    history = [user("Long prose. " * 500_000), *(each for _ in range(12) for each in anthropic("a", result=LONG * 5))]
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
