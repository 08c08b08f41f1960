"""What all the sessions of one process share, and what they must not."""

import asyncio
import gc
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from jev_transform import Compactor
from jev_transform.service.activity import Activity
from jev_transform.service.process import FIRST_ROUND_S, Service
from jev_transform.store.ledger import ledger_path
from tests.doubles.jev import KEY, JevDouble
from tests.doubles.provider import Provider, history
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import AT_ONCE, TRUNCATE, marker_ids, reads, warnings
from tests.jev_transform.library.chats import ByPath, openai, user
from tests.paths import ROOT

every_framework = pytest.mark.parametrize("framework", [LangChain, PydanticAi, AgentsSdk])
HISTORY = [user(), *openai("truncate/a"), user()]


@pytest.mark.slow
@pytest.mark.parametrize("way", [Compactor, LangChain, PydanticAi, AgentsSdk])
def test_the_event_loop_goes_on_while_a_request_waits_for_the_ledger(way, caplog):
    """Only the loop can release the lock, so a request that blocked the loop would give up on the ledger."""

    async def request_and_release(other, url):
        asyncio.get_running_loop().call_later(0.5, other.rollback)
        if way is Compactor:
            await Compactor(session="chat").compact_async(HISTORY)
        else:
            await way(url).run_async("Go", name="chat")

    Compactor(session="first").compact(HISTORY)
    with Provider({"Go": ["Done."]}) as provider, closing(sqlite3.connect(ledger_path())) as other:
        other.execute("BEGIN EXCLUSIVE")
        asyncio.run(request_and_release(other, provider.url))

    assert warnings(caplog) == [] and Activity().session("chat").requests == 1


def test_a_programs_own_judge_runs_on_the_callers_event_loop():
    class OnLoop(ByPath):
        async def score(self, messages, candidates):
            self.loop = asyncio.get_running_loop()
            return await super().score(messages, candidates)

    async def same_loop(judge):
        await Compactor(judge=judge, settings=AT_ONCE).compact_async(HISTORY)
        return judge.loop is asyncio.get_running_loop()

    assert asyncio.run(same_loop(OnLoop()))


@every_framework
def test_two_programs_with_the_same_thread_id_share_nothing(framework):
    scripts = {"Alice": [*reads(4, "alice"), "Done."], "Bob": [*reads(3, "bob"), "Done.", "Yes."]}
    with Provider(scripts) as provider:
        framework(provider.url, **TRUNCATE).run("Alice", name="1")
        earlier = framework(provider.url, **TRUNCATE).run("Bob", name="1")
        framework(provider.url, settings={"JEV_PRESERVE_RECENT": 1}).run("Sure?", name="1", earlier=earlier)

    bob, alice = Activity().sessions()
    assert (alice.id, alice.requests) == ("1", 5) and bob.id.startswith("1~")
    with closing(sqlite3.connect(ledger_path())) as db:
        assert "alice" not in str(db.execute("SELECT * FROM cuts WHERE session = ?", [bob.id]).fetchall())
    assert marker_ids(provider.requests["Bob"][-1]) == marker_ids(provider.requests["Bob"][-2]) != []


def test_one_checkpoint_holds_nothing_of_another_with_the_same_thread_id_and_prompt():
    with Provider({"Go": [*reads(4, "alice"), "Done.", *reads(3, "bob"), "Done."]}) as provider:
        for saver in (InMemorySaver(), InMemorySaver()):
            LangChain(provider.url, checkpointer=saver, **TRUNCATE).run("Go", name="1")

    state = json.dumps(saver.get({"configurable": {"thread_id": "1"}})["channel_values"]["jev_compaction"])
    assert "bob" in state and "alice" not in state and "alice" not in str(history(provider.requests["Go"][-1]))


FORKING = """
import faulthandler, os, threading
from jev_transform import Compactor
from tests.jev_transform.library.chats import AT_ONCE, openai, user

def is_cut(name):
    history = [user(name), *openai("a"), *openai("a"), user()]
    return Compactor(session=name, settings=AT_ONCE).compact(history).reduction_ratio > 0

def keep_busy():
    for number in range(10**6):
        is_cut(f"busy {number}")

assert is_cut("first")
threading.Thread(target=keep_busy, daemon=True).start()
for number in range(20):
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(60, exit=True)
        os._exit(0 if is_cut(f"child {number}") else 1)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


@pytest.mark.parametrize("judge", ["local", "jev"])
@pytest.mark.slow
def test_children_that_are_forked_beside_a_busy_thread_make_their_cuts(judge):
    with JevDouble() as jev:
        env = os.environ | (jev.env if judge == "jev" else {})
        subprocess.run([sys.executable, "-c", FORKING], cwd=ROOT, env=env, check=True, timeout=120)


FORKING_WHILE_EQUIPPING = """
import faulthandler, os, threading, time
from agents import Agent
from jev_transform.integrations.openai_agents import _equip

class SlowTools(list):
    def __iter__(self):
        begun.set()
        time.sleep(0.2)
        return super().__iter__()

begun, slow = threading.Event(), Agent("slow")
slow.tools = SlowTools()
threading.Thread(target=_equip, args=[slow]).start()
begun.wait()
if not (child := os.fork()):
    faulthandler.dump_traceback_later(30, exit=True)
    _equip(agent := Agent("child"))
    os._exit(0 if [tool.name for tool in agent.tools] == ["jev_recall"] else 1)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.slow
def test_a_child_that_is_forked_while_another_thread_gives_an_agent_its_tools_can_do_the_same():
    subprocess.run([sys.executable, "-c", FORKING_WHILE_EQUIPPING], check=True, timeout=120)


@pytest.mark.slow
@every_framework
def test_a_jev_that_hangs_is_waited_for_once_in_a_process(framework):
    released = threading.Event()
    with JevDouble(interfere=lambda _: released.wait(30) and None) as jev:
        settings = jev.env | AT_ONCE | {"JEV_TOTAL_TIMEOUT_MS": 500}
        with Provider({"Go": [*reads(2), "Done."] * 4}) as provider:
            for _ in range(4):
                framework(provider.url, settings=settings).run("Go")
        released.set()

    assert len(jev.received) == 1


@every_framework
def test_a_key_in_a_judges_error_is_masked(framework, caplog):
    class Leaks:
        async def score(self, messages, candidates):
            raise RuntimeError(f"{KEY} was refused")

    with Provider({"Go": [*reads(2), "Done."]}) as provider:
        framework(provider.url, settings=AT_ONCE | {"JEV_API_KEY": KEY}, judge=Leaks()).run("Go")

    [warning] = warnings(caplog)
    assert KEY not in warning and "was refused" in warning


@every_framework
def test_a_request_that_stays_too_large_is_warned_of_once(framework, caplog):
    with Provider({"Go": [*reads(1), "Done.", "Yes.", "Yes."]}) as provider:
        agent, earlier = framework(provider.url, settings={"JEV_CONTEXT_LIMIT": 2000}), ()
        for prompt in ("Go" + " on and on" * 2000, "Sure?", "Quite sure?"):
            earlier = agent.run(prompt, earlier=earlier)

    assert ["still too large" in each for each in warnings(caplog)] == [True]


@pytest.mark.slow
def test_housekeeping_ends_with_its_service_and_never_uses_one_whose_files_are_closing():
    tidied = []

    class SlowToClose(Service):
        def tidy(self):
            tidied.append(True)

        def __del__(self):
            time.sleep(2 * FIRST_ROUND_S)

    service = SlowToClose(0)
    service.cycle = service
    service.keep_house()
    housekeeper = service._housekeeper
    del service
    gc.collect()
    housekeeper.join(30)

    assert not housekeeper.is_alive() and not tidied
