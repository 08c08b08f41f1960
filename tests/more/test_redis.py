"""Named conversations of the library and the frameworks, with their state in a real Redis."""

import base64
import json
import logging
import os
import signal
import time

import pytest
import redis

from jev_transform import CompactionError, Compactor, SettingsError
from jev_transform.service.redis_store import REST_S
from jev_transform.store.ledger import DAY_S
from tests.doubles.provider import Provider, history
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import TRUNCATE, marker_ids, reads
from tests.jev_transform.library import chats
from tests.more.servers import Redis
from tests.test_released import FIXTURES, NO_NEW_CUTS, SAVED, through_gateway

HISTORY = [chats.user(), *(each for at in range(12) for each in chats.openai(f"truncate/{at}"))]
SHORTER = HISTORY[:13]


@pytest.fixture
def store(tmp_path):
    with Redis(tmp_path / "redis") as running:
        yield running


def compactor(url, session="chat", **settings):
    """Two of them share nothing in memory, and so stand for two processes."""
    own = chats.AT_ONCE | {"JEV_STORE": url} | settings
    return Compactor(session=session, judge=chats.ByPath(), settings=own, recall=True)


def never_cutting(url, session="chat"):
    return compactor(url, session, JEV_COMPACTION_THRESHOLD=10**6)


def test_another_process_sends_the_same_bytes_and_nothing_is_on_disk(store, scratch_home):
    sent = compactor(store.url).compact(HISTORY, force=True).messages

    assert never_cutting(store.url).compact(HISTORY).messages == sent != HISTORY
    assert never_cutting(store.url, "another").compact(HISTORY).messages == HISTORY
    assert not [each for each in scratch_home.rglob("*") if each.is_file()]


@pytest.mark.parametrize("which", [["chat"], ["--containing", "TRUNCATE/11"]], ids=str)
def test_a_forgotten_session_leaves_redis_and_goes_on(store, said, monkeypatch, which):
    monkeypatch.setenv("JEV_STORE", store.url)
    running = compactor(store.url)
    sent = running.compact([*HISTORY, chats.user()], force=True).messages
    other = compactor(store.url, "another").compact(SHORTER, force=True).messages

    assert "Forgot 1 session" in said("forget", *which, "--yes")
    assert running.compact([*HISTORY, chats.user()]).messages == sent != HISTORY
    assert never_cutting(store.url).compact(HISTORY).messages == HISTORY
    assert never_cutting(store.url, "another").compact(SHORTER).messages == other != SHORTER
    said("forget", "--all", "--yes")
    assert redis.Redis.from_url(store.url).keys() == []


def test_another_process_recalls_and_restores(store):
    one, other = compactor(store.url), never_cutting(store.url)
    cut = one.compact(HISTORY, force=True).decisions[0]
    other.compact(HISTORY)

    assert other.recall(cut.id) == chats.LONG
    assert other.restore(cut.id) == [cut.id]
    assert one.compact(HISTORY).messages[:3] == HISTORY[:3]


def test_process_that_loses_a_race_takes_the_winners_cuts(store):
    class Overtaken(chats.ByPath):
        async def score(self, messages, candidates):
            if not won:
                won.append(await compactor(store.url, JEV_TRUNCATE_HEAD_CHARS=40).compact_async(HISTORY, force=True))
            return await super().score(messages, candidates)

    won, settings = [], chats.AT_ONCE | {"JEV_STORE": store.url}
    loser = Compactor(session="chat", judge=Overtaken(), settings=settings, recall=True)

    assert loser.compact(HISTORY, force=True).messages == won[0].messages != HISTORY


def test_conversation_is_one_value_that_expires(store):
    compactor(store.url, JEV_RETENTION_DAYS=2).compact(HISTORY, force=True)
    [key] = store.values()

    assert DAY_S < store.client.ttl(key) <= 2 * DAY_S


def test_values_of_a_release_give_the_same_bytes(store):
    for key, value in json.loads((FIXTURES / "c405403" / "redis.json").read_bytes()).items():
        store.client.set(key, base64.b64decode(value))
    named = Compactor(model="gpt-5.4", session="program", recall=True, settings=NO_NEW_CUTS | {"JEV_STORE": store.url})

    assert named.compact(SAVED["history"]).messages == SAVED["sent"]
    assert through_gateway("caller", JEV_STORE=store.url) == SAVED["sent_by_gateway"]


def test_damaged_value_is_replaced(store):
    compactor(store.url).compact(SHORTER, force=True)
    store.client.set(*store.values(), b"not what we wrote, and longer than a hash")
    sent = compactor(store.url).compact(HISTORY, force=True).messages

    assert never_cutting(store.url).compact(HISTORY).messages == sent != HISTORY


def test_redis_that_hangs_leaves_the_known_cuts_and_then_recovers(store, caplog):
    own = compactor(store.url)
    sent = own.compact(SHORTER, force=True).messages
    os.kill(store.process.pid, signal.SIGSTOP)
    try:
        assert own.compact(HISTORY, force=True).messages == sent + HISTORY[len(SHORTER) :]
        with pytest.raises(CompactionError, match="down or slow"):
            own.restore()
    finally:
        os.kill(store.process.pid, signal.SIGCONT)
    time.sleep(REST_S)

    assert len(str(own.compact(HISTORY, force=True).messages)) < len(str(sent + HISTORY[len(SHORTER) :]))
    assert caplog.text.count("down or slow") == 1


def test_password_is_in_no_log_or_error(store, caplog, scratch_home):
    caplog.set_level(logging.DEBUG, "jev_transform")
    wrong = store.url.replace(Redis.PASSWORD, "a-wrong-password")

    assert compactor(wrong, JEV_DIAGNOSTICS=1).compact(HISTORY, force=True).messages == HISTORY
    with pytest.raises(SettingsError) as error:
        compactor(wrong.replace("redis://", "http://"))
    files = [each.read_text() for each in scratch_home.rglob("*") if each.is_file()]
    assert "refuses us" in caplog.text and files
    assert not any("wrong-password" in each for each in [caplog.text, str(error.value), *files])


@pytest.mark.parametrize("framework", [LangChain, PydanticAi, AgentsSdk])
def test_framework_carries_on_from_the_cuts_of_another_process(store, framework, scratch_home):
    settings = TRUNCATE["settings"] | {"JEV_STORE": store.url}
    with Provider({"Go": [*reads(4), "Done.", "Again."]}) as provider:
        stored = framework(provider.url, settings=settings, judge=TRUNCATE["judge"]).run("Go", name="chat")
        idle = settings | {"JEV_COMPACTION_THRESHOLD": 10**6}
        framework(provider.url, settings=idle).run("On.", name="chat", earlier=stored)
    *_, last, resumed = provider.requests["Go"]

    assert marker_ids(last) and history(resumed)[: len(history(last))] == history(last)
    assert len(store.values()) == 1 and not list(scratch_home.rglob("*.sqlite"))
