"""The callback in a real LiteLLM proxy, with two workers and a real Redis."""

import json
import os
import signal
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import chain, cycle, islice, pairwise

import pytest

from jev_transform.service.redis_store import REST_S, VERSION_BYTES
from tests.doubles.provider import history
from tests.doubles.server import Response
from tests.more.gateway import FORMATS, WINDOW, Agreeable, Conversation, LiteLLM
from tests.more.servers import Redis
from tests.plugin_shim.driver import wait_until

pytestmark = pytest.mark.timeout(400)
STEPS_TO_A_CUT = 16


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, store):
    env = {"JEV_STORE": store.url, "JEV_MODE": "room", "JEV_COMPACTION_DEBUG": "1"}
    with Agreeable() as provider, LiteLLM(tmp_path_factory.mktemp("litellm"), provider, env) as running:
        yield running


@pytest.fixture
def workers(gateway):
    connections = gateway.connections()
    yield connections
    for each in connections.values():
        each.close()


def in_turns(conversation, workers, steps):
    """Sends each request to the other worker, and streams every third."""
    turns = enumerate(islice(cycle(workers.values()), steps))
    return [conversation.step().send(client, stream=at % 3 == 2) for at, client in turns]


def figures(gateway, sent):
    return gateway.logged(sent.call_id)["jev_compaction"]


def cuts_among(gateway, requests):
    """Counts the cuts, and checks that every other request extends the one before."""
    is_cut = [figures(gateway, each)["tokens_newly_cut"] > 0 for each in requests[1:]]
    assert [not after.extends(before) for before, after in pairwise(requests)] == is_cut
    return sum(is_cut)


@pytest.mark.parametrize("form", FORMATS)
def test_each_request_extends_the_last_between_cuts_whichever_worker_takes_it(gateway, workers, form):
    requests = in_turns(Conversation(gateway, form), workers, 60)

    assert {each.worker for each in requests} == set(workers)
    assert 3 <= cuts_among(gateway, requests) <= 20
    assert max(gateway.provider.tokens(each.body) for each in requests) < WINDOW
    assert figures(gateway, requests[-1])["tokens_left_out"] > WINDOW
    assert figures(gateway, requests[-1])["dollars_saved"]
    assert not any("jev_compaction" in json.dumps(each.body) for each in requests)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("stream", [False, True])
def test_usage_that_one_worker_saw_sets_the_size_for_the_other(gateway, workers, store, form, stream):
    store.client.flushall()
    one, other = workers.values()
    conversation = Conversation(gateway, form)
    first = conversation.step().send(one, stream)
    wait_until(lambda: states_in(store)[0].get("usages"))
    conversation.step().send(other)

    assert states_in(store)[0]["scale"]["usage"]["prompt"] == gateway.provider.tokens(first.body)


def states_in(store):
    return [json.loads(zlib.decompress(value[VERSION_BYTES:])) for value in store.values().values()]


@pytest.mark.parametrize("form", FORMATS)
def test_two_requests_that_race_get_the_same_cuts(gateway, workers, form):
    conversation, received = Conversation(gateway, form), gateway.provider.requests
    with ThreadPoolExecutor(2) as pool:
        for _ in range(40):
            conversation.step()
            list(pool.map(conversation.post, workers.values()))
    sent = [history(body) for body in received[conversation.name]]
    # Two requests may reach the provider in either order, so the one with more cuts counts as the later.
    sent = [each for at in range(0, 80, 2) for each in sorted(sent[at : at + 2], key=lambda own: -len(str(own)))]
    changes = [(before, after) for before, after in pairwise(sent) if after[: len(before)] != before]

    assert 2 <= len(changes) <= 13
    assert all(len(str(after)) < len(str(before)) for before, after in changes), "a cut was lost"


@pytest.mark.parametrize(
    ("form", "header"),
    [("anthropic", "x-claude-code-session-id"), ("responses", "thread-id"), ("chat", "x-no-session")],
)
def test_two_keys_with_the_same_conversation_and_session_id_share_no_state(gateway, workers, store, form, header):
    store.client.flushall()
    one = Conversation(gateway, form, key="sk-one")
    one.headers[header] = "the-same"
    cut = next(each for each in (in_turns(one, workers, 1)[0] for _ in range(30)) if each.markers)
    other = Conversation(gateway, form, key="sk-other")
    other.name, other.headers, other.history = one.name, one.headers, deepcopy(one.history[:-6])

    assert cut.history[:-6] != other.history
    assert other.send(next(iter(workers.values()))).markers == 0
    assert sorted(bool(state["cuts"]) for state in states_in(store)) == [False, True]


def test_markers_name_recall_only_where_the_request_offers_it(gateway, workers):
    tool = {"name": "mcp__jev__jev_recall", "input_schema": {"type": "object"}}
    without, offering = (
        in_turns(Conversation(gateway, "anthropic", **more), workers, STEPS_TO_A_CUT)[-1]
        for more in ({}, {"tools": [tool]})
    )

    assert without.markers and "jev_recall" not in str(without.history)
    assert str(offering.history).count('jev_recall "') == offering.markers > 0


def test_no_original_result_is_written_anywhere(gateway, workers, store):
    tool = {"name": "jev_recall", "input_schema": {"type": "object"}}
    conversation = Conversation(gateway, "anthropic", tools=[tool])
    assert in_turns(conversation, workers, STEPS_TO_A_CUT)[-1].markers
    files = [each.read_bytes().decode(errors="replace") for each in gateway.folder.rglob("*") if each.is_file()]

    assert not any("Line 45 of part" in each for each in [*files, str(states_in(store))])
    assert not list(gateway.folder.rglob("*.sqlite"))


@pytest.mark.parametrize("form", FORMATS)
def test_while_redis_is_stopped_cuts_for_room_go_on_and_they_are_kept_afterwards(gateway, workers, store, form):
    conversation = Conversation(gateway, form)
    before = in_turns(conversation, workers, STEPS_TO_A_CUT)
    before += [conversation.send(client) for client in workers.values()]
    store.stop()
    try:
        during = in_turns(conversation, {0: next(iter(workers.values()))}, 12)
    finally:
        store.start()
    time.sleep(REST_S)
    after = in_turns(conversation, workers, 4)

    assert before[-1].markers
    assert cuts_among(gateway, [before[-1], *during]) >= 1
    assert max(gateway.provider.tokens(each.body) for each in during + after) < WINDOW
    assert after[0].extends(during[-1]) or figures(gateway, after[0])["tokens_newly_cut"]
    assert "Redis server of JEV_STORE is down" in gateway.log
    assert Redis.PASSWORD not in gateway.log


TOO_LONG = {"type": "invalid_request_error", "code": "context_length_exceeded", "message": "prompt is too long"}
FAILED = {"type": "response.failed", "response": {"id": "r", "created_at": 1, "output": [], "error": TOO_LONG}}
IN_A_STREAM = Response(200, f"data: {json.dumps(FAILED)}\n\n".encode(), {"Content-Type": "text/event-stream"})


@pytest.mark.parametrize(
    ("form", "refusal"),
    [
        *((form, Response(400, {"type": "error", "error": TOO_LONG})) for form in FORMATS),
        ("anthropic", Response(413, {"type": "error", "error": {"type": "request_too_large", "message": "Too big."}})),
        ("responses", IN_A_STREAM),
    ],
)
def test_after_a_refusal_for_size_the_clients_next_try_is_smaller_on_any_worker(gateway, workers, form, refusal):
    conversation, (one, other) = Conversation(gateway, form), workers.values()
    assert not in_turns(conversation, workers, 9)[-1].markers
    gateway.provider.refusals = [refusal] * 5
    conversation.step().post(one, stream=refusal is IN_A_STREAM, fails=True)
    gateway.provider.refusals, refused = [], gateway.provider.requests[conversation.name][-1]

    assert gateway.provider.tokens(conversation.send(other).body) < 0.9 * gateway.provider.tokens(refused)


@pytest.mark.parametrize("form", FORMATS)
def test_two_branches_keep_their_own_cuts_whichever_worker_takes_them(gateway, workers, form):
    one, other = Conversation(gateway, form), Conversation(gateway, form)
    in_turns(one, workers, STEPS_TO_A_CUT)
    other.name, other.history, other.steps = one.name, deepcopy(one.history), 100
    clients = cycle(workers.values())
    sent = [each.step().send(client) for client in islice(clients, 14) for each in (one, other)]

    assert max(gateway.provider.tokens(each.body) for each in sent) < WINDOW
    assert cuts_among(gateway, sent[::2]) >= 1 and cuts_among(gateway, sent[1::2]) >= 1


def test_request_that_we_cannot_read_goes_on_unchanged(gateway, workers):
    conversation = Conversation(gateway, "chat").step()
    conversation.history.append({"role": "tool", "tool_call_id": "never-made", "content": "A stray result."})

    assert conversation.send(next(iter(workers.values()))).history[-1] == conversation.history[-1]


def test_killed_worker_loses_no_cut_in_any_format(gateway, workers):
    conversations = [Conversation(gateway, form) for form in FORMATS]
    before = [in_turns(each, workers, STEPS_TO_A_CUT) for each in conversations]
    assert all(cuts_among(gateway, requests) >= 1 for requests in before)
    victim, survivor = workers
    os.kill(victim, signal.SIGKILL)
    during = [in_turns(each, {survivor: workers[survivor]}, 10) for each in conversations]
    replaced = gateway.connections()
    after = [in_turns(each, replaced, 10) for each in conversations]

    for parts in zip(before, during, after, strict=True):
        requests = list(chain(*parts))
        assert len({each.worker for each in requests}) == 3
        assert cuts_among(gateway, requests) >= 3
