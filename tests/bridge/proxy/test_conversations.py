"""`serve` keeps conversations apart, and nothing that a client or a provider sends leaves one stuck."""

import base64
import json
import os
from itertools import pairwise

import httpx
import pytest

from jev_transform.config.environment import state_folder
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import ledger_path
from tests.bridge.proxy.serving import Measuring, serve
from tests.doubles.provider import history, results
from tests.doubles.server import Response
from tests.jev_transform.builders import filler
from tests.jev_transform.library import chats

LIMIT = {"JEV_CONTEXT_LIMIT": "20000"}
RECALL = [{"name": "jev_recall"}]
CLIENT = httpx.Client(timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


@pytest.fixture
def provider():
    with Measuring() as running:
        yield running


def talk(who, steps, shared=1, form=chats.openai):
    """Its first steps are those of every other, and its calls are numbered."""
    messages = [chats.user("Run the nightly job.")]
    for n in range(steps):
        own = "all" if n < shared or n % 3 == 1 else who
        messages += form(f"{own}{n}", call_id=f"call_{n}", text=f"For {own}.", result=filler(1200, f"{own}{n}"))
    return messages


def send(url, provider, messages, key="made-up", headers=None, path="/v1/chat/completions", **fields):
    """Returns the history as the provider last got it."""
    body = {"model": "gpt-5.4", "input" if "responses" in path else "messages": messages, **fields}
    headers = {"authorization": f"Bearer {key}", **(headers or {})}
    CLIENT.post(url + path, content=json.dumps(body), headers=headers).raise_for_status()
    return history(provider.received[-1].body)


def tokens(messages):
    return len(json.dumps(messages)) // 4


def breaks(requests):
    return sum(after[: len(before)] != before for before, after in pairwise(requests))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "shared", "headers"),
    [("ab", 1, {}), ("aa", 1, {}), ("aa", 22, {}), ("ab", 1, {"thread-id": "1"})],
    ids=["two keys", "look-alikes", "branches", "two keys with one session id"],
)
def test_conversations_that_take_turns_each_fare_as_they_would_alone(provider, keys, shared, headers, tmp_path):
    with serve(provider.url, **LIMIT, HOME=str(tmp_path)) as url:
        alone = [send(url, provider, talk("south", n, shared), keys[1], headers) for n in range(1, 40)]
    with serve(provider.url, **LIMIT) as url:
        both = [
            send(url, provider, talk(who, n, shared), key, headers)
            for n in range(1, 40)
            for who, key in zip(["north", "south"], keys, strict=True)
        ]

    assert "north" not in str(both[1::2]) and max(map(tokens, both)) < 20_000
    assert 0 < breaks(both[1::2]) == breaks(alone) and len(Activity().sessions()) == 2


@pytest.mark.parametrize("headers", [{}, {"thread-id": "1"}])
def test_cuts_outlast_a_renewed_token_and_a_restart_and_no_key_is_stored(provider, headers):
    with serve(provider.url, **LIMIT) as url:
        sent = [send(url, provider, talk("north", 18), "first-secret", headers)]
        sent += [send(url, provider, talk("north", 18), "second-secret", headers)]
        other = send(url, provider, talk("south", 18), "other-secret", headers)
    with serve(provider.url) as url:  # With no limit, it would make no new cut.
        assert send(url, provider, talk("south", 19), "other-secret", headers)[: len(other)] == other
        sent += [send(url, provider, talk("north", 19), "third-secret", headers)]

    assert "[jev:" in str(sent[0]) and breaks(sent) == 0 and len(Activity().sessions()) == 2
    assert not any(b"-secret" in each.read_bytes() for each in state_folder().rglob("*") if each.is_file())


def test_key_for_recall_that_came_with_a_shared_opening_does_not_open_what_the_other_says_later(provider):
    def key_after(who, steps):
        body = {"model": "gpt-5.4", "messages": talk(who, steps), "tools": RECALL}
        answer = CLIENT.post(f"{url}/v1/chat/completions", json=body, headers={"authorization": who})
        return answer.headers["x-jev-conversation"]

    def recalled(key):
        return CLIENT.post(f"{url}.jev/recall", json={"query": "north3"}, headers={"authorization": key})

    with serve(provider.url, **LIMIT) as url:
        _, early, north = key_after("north", 1), key_after("south", 1), key_after("north", 24)

        assert "read_file" in recalled(north).text
        assert recalled(early).status_code == 403 and "read_file" not in recalled(key_after("south", 2)).text


def test_client_that_rewrites_an_old_message_in_every_request_has_one_session(provider):
    with serve(provider.url, **LIMIT) as url:
        for n in range(2, 8):
            send(url, provider, [{"role": "system", "content": f"It is {n} o'clock."}, *talk("north", n)])

    assert len(Activity().sessions()) == 1


@pytest.mark.parametrize("tools", [[], RECALL, [RECALL[0] | {"defer_loading": True}]])
def test_with_no_recall_nothing_is_cut_to_save_money(provider, tools):
    messages = [chats.user()]
    with serve(provider.url) as url:
        for n in range(20):
            messages += [*chats.openai("log", call_id=str(n), result=filler(9000, "same")), chats.user()]
            sent = send(url, provider, messages, tools=tools)

    assert (sent != messages) is bool(tools)


def test_half_a_surrogate_pair_is_passed_on_and_the_cuts_go_on(provider):
    messages = talk("north", 18)
    messages[4]["content"] = "Cut \ud83d\n" + messages[4]["content"]
    with serve(provider.url, **LIMIT) as url:
        sent = [
            send(url, provider, messages := messages + more, tools=[{"name": "odd \udc00"}])
            for more in ([], chats.openai("log", result="Ship it \ud83d"))
        ]

    assert tokens(sent[0]) < 20_000 and breaks(sent) == 0 and sent[1][-1] == messages[-1]


@pytest.mark.parametrize("agent", [{"x-claude-code-agent-id": "a"}, {}])
@pytest.mark.parametrize("kind", ["workflow", "not-yet-invented"])
def test_request_of_another_class_is_pruned_apart_from_the_main_conversation(provider, kind, agent):
    main = {"x-claude-code-session-id": "s", "x-claude-code-request-class": "main"}
    with serve(provider.url, **LIMIT) as url:
        send(url, provider, talk("main", 3, shared=0), headers=main)
        sent = send(url, provider, talk("agent", 20, 0), headers=main | agent | {"x-claude-code-request-class": kind})

    assert tokens(sent) < 20_000 and len(Activity().sessions()) == 2


def test_request_that_continues_a_thread_at_the_provider_is_left_alone(provider):
    with serve(provider.url, **LIMIT) as url:
        assert send(url, provider, talk("north", 20), thread={"type": "continue", "id": "t"}) == talk("north", 20)


@pytest.mark.parametrize("settings", [LIMIT, {}], ids=["known limit", "learnt limit"])
def test_requests_fit_although_the_ledger_has_never_been_readable(provider, settings):
    ledger_path().parent.mkdir(parents=True)
    ledger_path().write_bytes(b"junk" * 3000)
    provider.window = 22_000
    with serve(provider.url, **settings) as url:
        sent = [send(url, provider, talk("north", n)) for n in range(10, 40)]

    assert 0 < breaks(sent) < 6 and len(provider.received) == len(sent) + (not settings)


def stream_of(*events):
    lines = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    return Response(200, lines.encode(), {"Content-Type": "text/event-stream"})


TOO_LONG = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}


@pytest.mark.parametrize(
    ("answer", "is_refusal"),
    [
        (stream_of({"type": "response.created"}, {"type": "response.failed", "response": {"error": TOO_LONG}}), True),
        (stream_of({"type": "error", "error": {"type": "capability_rejected", "message": "prompt_too_long"}}), True),
        (stream_of({"type": "error", **TOO_LONG}), True),
        (Response(200, {"error": TOO_LONG}), True),
        (
            stream_of({"type": "response.completed", "response": {"error": None, "output": [{"error": TOO_LONG}]}}),
            False,
        ),
        (stream_of({"type": "error", "error": {"type": "overloaded_error"}}), False),
    ],
)
def test_refusal_for_size_with_status_200_makes_the_next_try_smaller(provider, answer, is_refusal):
    provider.respond, messages = lambda _: answer, talk("north", 20, form=chats.responses)
    with serve(provider.url) as url:
        first, second = (send(url, provider, messages, path="/v1/responses") for _ in range(2))

    assert first == messages and (tokens(second) < 0.8 * tokens(first)) is is_refusal


def screenshots(count, size):
    messages = [chats.user("Check each page.")]
    for n in range(count):
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(os.urandom(size)).decode()}
        messages += chats.anthropic(f"page{n}", result=[{"type": "image", "source": source}])
    return messages


@pytest.mark.parametrize("body", [{"error": {"type": "request_too_large"}}, b"<html>413</html>"])
def test_refusal_for_bytes_takes_the_oldest_attachments_away(provider, body):
    provider.respond = lambda got: Response(413, body) if len(str(got.body)) > 2_000_000 else Response(200, {})
    messages = screenshots(30, 100_000)
    with serve(provider.url) as url:
        sent = [send(url, provider, messages[:length], path="/v1/messages") for length in range(25, 62, 2)]

    assert "image/png" not in str(sent[-1][:9]) and sent[-1][-1] == messages[-1]
    assert len(provider.received) == len(sent) + 1


@pytest.mark.slow
def test_history_of_more_than_64_megabytes_goes_on_and_can_be_summarised(provider):
    messages, named = screenshots(34, 1_500_000), {"x-claude-code-session-id": "s"}
    with serve(provider.url) as url:
        sent = send(url, provider, messages, headers=named, path="/v1/messages")
        named["x-claude-code-request-class"] = "compaction"
        summarised = send(url, provider, [*messages, chats.user("Sum up.")], headers=named, path="/v1/messages")

    assert 4 * tokens(messages) > 64 * 2**20 and 4 * tokens(sent) < 32_000_000
    assert "[jev:" in results({"messages": sent})[1] and summarised[: len(sent) - 1] == sent[:-1]
