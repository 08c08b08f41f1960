"""`serve`, through real sockets. Most tests share one proxy, in front of a server that answers as each test says."""

import gzip
import json
import re
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

import anthropic
import anyio
import httpx
import openai
import pytest
import zstandard

from bridge.proxy.upstream import Upstream
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import ledger_path
from tests.bridge.cli.running import run
from tests.bridge.proxy.serving import serve
from tests.doubles.provider import Provider, results
from tests.jev_transform.builders import filler
from tests.jev_transform.integrations.scripts import breaks
from tests.jev_transform.library import chats

LIMIT = {"JEV_CONTEXT_LIMIT": "20000"}
NUMBERS = count()


class Got(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.got.append(
            Got(self.command, self.path, {name.lower(): each for name, each in self.headers.items()}, body)
        )
        self.server.answer(self)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = relay

    def whole(self, status=200, body=b"{}", headers=()):
        self.send_response(status)
        for header in [("Content-Length", len(body)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def begin_stream(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        server.url = f"http://127.0.0.1:{server.server_port}"
        with serve(f"{server.url}/gateway?team=a", **LIMIT) as server.proxy:
            yield server
        server.shutdown()


@pytest.fixture
def far(shared):
    shared.got, shared.answer = [], Handler.whole
    return shared


def long_body(steps=12, **fields):
    messages = [chats.user(f"Task {next(NUMBERS)}.")]
    messages += [each for n in range(steps) for each in chats.anthropic(f"f{n}", result=filler(2000, f"w{n}"))]
    return {"model": "claude-opus-4-6", "max_tokens": 100, "messages": messages, **fields}


def post(url, body, path="/v1/messages", **options):
    return httpx.post(url + path, content=json.dumps(body, indent=1).encode(), timeout=30, **options)


def through_anthropic(url, messages, stream):
    client, options = (
        anthropic.Anthropic(base_url=url, api_key="made-up"),
        {"model": "claude-opus-4-6", "max_tokens": 99},
    )
    if stream:
        with client.messages.stream(messages=messages, **options) as events:
            [call] = events.get_final_message().content
    else:
        [call] = client.messages.create(messages=messages, **options).content
    return chats.anthropic(call.input["path"], call_id=call.id, result=filler(1500, call.id))


def through_chat(url, messages, stream):
    answer = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up").chat.completions.create(
        model="gpt-5.4", messages=messages, stream=stream
    )
    [call] = (next(iter(list(answer))).choices[0].delta if stream else answer.choices[0].message).tool_calls
    return chats.openai(json.loads(call.function.arguments)["path"], call_id=call.id, result=filler(1500, call.id))


def through_responses(url, items, stream):
    answer = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up").responses.create(
        model="gpt-5.4", input=items, stream=stream
    )
    output = [each.model_dump(exclude_none=True) for each in (list(answer)[-1].response if stream else answer).output]
    return [
        *output,
        {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": filler(1500, output[-1]["id"])},
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("through", [through_anthropic, through_chat, through_responses])
@pytest.mark.slow
def test_the_official_sdks_stay_under_the_limit_by_the_providers_own_count(through, stream):
    scripts = {name: [("read_file", {"path": f"{name}{n}"}) for n in range(14)] for name in ("Alice", "Bob")}
    with Provider(scripts, chars_per_token=2) as provider, serve(provider.url, JEV_CONTEXT_LIMIT="30000") as url:
        histories = {name: [chats.user(name)] for name in scripts}
        for _ in range(14):
            for messages in histories.values():
                messages += through(url, messages, stream)

    for name, requests in provider.requests.items():
        assert 0 < len(breaks(requests)) < 5 and max(map(provider.tokens, requests)) < 30_000
        assert "run the tool again" in results(requests[-1])[0] and json.dumps(requests).count(name) > 50
    assert "Bob" not in json.dumps(provider.requests["Alice"]) and len(Activity().sessions()) == 2


def test_the_saving_goes_by_the_providers_count_and_pays_for_each_refill():
    def tokens_of_each_request(**settings):
        script = {"Go": [("read_file", {"path": f"n{n}"}) for n in range(20)]}
        with Provider(script, chars_per_token=2) as provider, serve(provider.url, **settings) as url:
            messages = [chats.user("Go")]
            for _ in range(20):
                messages += through_anthropic(url, messages, stream=False)
        return list(map(provider.tokens, provider.requests["Go"]))

    whole = tokens_of_each_request(JEV_COMPACTION_DISABLED="1")
    sent = tokens_of_each_request(JEV_CONTEXT_LIMIT="30000")
    [session] = Activity().sessions()

    assert session.hidden == pytest.approx(whole[-1] - sent[-1], rel=0.05) != 0
    assert session.saved_tokens < 0.1 * session.unsent  # Those tokens were cached, and the refills are taken off.


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE", "HEAD"])
def test_every_method_path_query_and_header_goes_to_the_users_own_upstream_and_back(far, method):
    far.answer = lambda handler: handler.whole(
        207, b"made", [("X-Usage-Left", "7"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    )
    headers = {"X-Api-Key": "made-up", "Connection": "x-hop", "X-Hop": "1", "Host": "elsewhere.invalid"}
    answer = httpx.request(
        method, f"{far.proxy}/v1/a%2Fb/files?x=1&x=%20", headers=headers, content=b"\xff" * (method == "PUT")
    )

    [got] = far.got
    assert got[:2] == (method, "/gateway/v1/a%2Fb/files?team=a&x=1&x=%20") and got.body == b"\xff" * (method == "PUT")
    assert (
        got.headers["x-api-key"] == "made-up"
        and got.headers["host"] in far.url
        and not {"x-hop", "cookie"} & got.headers.keys()
    )
    assert (answer.status_code, answer.headers["x-usage-left"], answer.headers.get_list("set-cookie")) == (
        207,
        "7",
        ["a=1", "b=2"],
    )


def test_it_listens_on_loopback_behind_a_token_and_serves_no_web_page(far):
    root = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/[\w-]{20,}", far.proxy)[1]
    statuses = [httpx.get(url).status_code for url in (f"{root}/v1/models", f"{far.proxy}x/v1", f"{root}/")]
    statuses += [
        httpx.get(far.proxy, headers=each).status_code
        for each in ({"Origin": "https://a.example"}, {"Sec-Fetch-Site": "cross-site"})
    ]
    statuses += [httpx.get(far.proxy, headers={"Connection": "Upgrade", "Upgrade": "websocket"}).status_code]
    assert statuses == [404, 404, 404, 403, 403, 426] and far.got == []


@pytest.mark.parametrize(
    "upstream", ["http://example.invalid", "https://me:secret@example.invalid", "example.invalid", "ftp://127.0.0.1"]
)
def test_an_upstream_is_https_or_loopback(upstream):
    status, printed, error = run("serve", "--upstream", upstream)
    assert (status, printed) == (1, "") and "https" in error and "secret" not in error


@pytest.mark.parametrize(
    "body",
    [
        long_body(2),
        long_body(previous_response_id="resp_1"),
        long_body(conversation="c"),
        {"messages": [7, {"role": "?"}]},
        [],
        "{",
    ],
)
def test_with_no_cut_or_a_body_that_we_cannot_read_the_same_bytes_go_on(far, body):
    data = body.encode() if isinstance(body, str) else json.dumps(body, indent=1).encode()
    assert httpx.post(f"{far.proxy}/v1/messages", content=data).status_code == 200 and far.got[0].body == data


@pytest.mark.parametrize("has_recall", [False, True])
def test_a_cut_keeps_the_tools_and_cache_marks_and_names_recall_only_if_it_is_offered(far, has_recall):
    body = long_body(
        tools=[{"name": "mcp__jev__jev_recall" if has_recall else "read_file", "input_schema": {"é": 1.5}}]
    )
    for message in (2, -1):
        body["messages"][message]["content"][0]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    post(far.proxy, body)

    sent = json.loads(far.got[0].body)
    assert sent | {"messages": []} == body | {"messages": []} and str(sent).count("'ttl': '1h'") == 2
    assert "[jev:" in results(sent)[0] and ("jev_recall" in results(sent)[0]) is has_recall


@pytest.mark.parametrize(
    ("encoding", "pack"), [("zstd", zstandard.compress), ("gzip", partial(gzip.compress, compresslevel=1))]
)
def test_a_packed_body_is_pruned_and_one_past_the_size_is_refused(far, encoding, pack):
    def status_of(data):
        return httpx.post(
            f"{far.proxy}/v1/messages", content=pack(data), headers={"Content-Encoding": encoding}, timeout=30
        ).status_code

    assert status_of(json.dumps(long_body()).encode()) == 200 and status_of(b" " * 513 * 2**20) == 413
    [got] = far.got
    assert b"[jev:" in got.body and "content-encoding" not in got.headers


def test_a_body_past_the_size_is_refused_before_it_is_read(far):
    url = urlsplit(far.proxy)
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall(
            f"POST {url.path}/v1/messages HTTP/1.1\r\nHost: a\r\nContent-Length: {10**9}\r\n\r\n".encode()
        )
        assert b" 413 " in connection.recv(1000)


@pytest.mark.parametrize("status", [400, 401, 429, 529, 302])
def test_an_error_keeps_its_status_and_its_raw_bytes(far, status):
    packed = gzip.compress(b'{"error": "no"}')
    far.answer = lambda handler: handler.whole(status, packed, [("Content-Encoding", "gzip"), ("Location", "/other")])
    with httpx.stream("POST", f"{far.proxy}/v1/messages", json=long_body()) as answer:
        assert (answer.status_code, b"".join(answer.iter_raw()), len(far.got)) == (status, packed, 1)


def test_a_chunk_is_not_held_and_a_stream_that_breaks_upstream_breaks_for_the_client(far):
    seen = threading.Event()

    def answer(handler):
        handler.begin_stream()
        handler.chunk(b"data: half a li")
        handler.close_connection = seen.wait(30)

    far.answer = answer
    with httpx.stream("POST", f"{far.proxy}/v1/messages", json=long_body(), timeout=20) as response:
        chunks = response.iter_raw()
        assert next(chunks) == b"data: half a li"
        seen.set()
        with pytest.raises(httpx.RemoteProtocolError):
            next(chunks)


def test_a_stream_may_outlast_the_longest_silence_but_not_fall_silent(far, monkeypatch):
    monkeypatch.setattr("bridge.proxy.upstream.SILENCE_S", 2)
    received = []

    def answer(handler):
        handler.begin_stream()
        for _ in range(30):
            handler.chunk(b".")
            time.sleep(0.1)

    async def read():
        response = await Upstream(far.url).send("POST", "/v1/messages", "", [], b"{}")
        async for chunk in response.aiter_raw():
            received.append(chunk)

    far.answer = answer
    with pytest.raises(httpx.ReadTimeout):
        anyio.run(read)
    assert b"".join(received) == b"." * 30


def test_a_client_that_gives_up_before_the_first_byte_ends_the_upstreams_request(far):
    ended = threading.Event()
    far.answer = lambda handler: handler.rfile.read(1) or ended.set()
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{far.proxy}/v1/messages", json=long_body(1), timeout=0.5)
    assert ended.wait(20)


def test_fifty_conversations_are_all_in_flight_at_once(far):
    together = threading.Barrier(50, timeout=60)
    far.answer = lambda handler: (together.wait(), handler.whole())
    with httpx.Client(timeout=90) as client, ThreadPoolExecutor(50) as pool:
        answers = pool.map(
            lambda body: client.post(f"{far.proxy}/v1/messages", json=body), [long_body(3) for _ in range(50)]
        )
        assert [each.status_code for each in answers] == [200] * 50


def test_a_summary_or_a_count_gets_the_cuts_already_made_and_no_new_ones(far):
    body, session = long_body(24), {"x-claude-code-session-id": "counted"}
    post(far.proxy, body | {"messages": body["messages"][:25]}, headers=session)
    post(far.proxy, body, "/v1/messages/count_tokens", headers=session)
    post(far.proxy, body, headers=session | {"x-claude-code-request-class": "compaction"})

    first, *others = (json.loads(each.body)["messages"] for each in far.got)
    assert "[jev:" in str(first) and others == [first + body["messages"][25:]] * 2


def test_a_cut_is_free_when_the_tools_have_just_changed(far):
    body = long_body(12, model="gpt-5.4")
    with serve(far.url) as url:
        for tools in ([], [], [{"name": "new"}]):
            body["messages"] += [*chats.anthropic("f0", result=filler(9000), call_id=f"c{len(far.got)}")]
            post(url, body | {"tools": [{"name": "jev_recall"}, *tools]})
            report = Activity().sessions()[0].report
            assert ("the tools or the system prompt changed" in report) is bool(tools)


def test_an_upstream_that_is_down_is_a_clear_error():
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = taken.getsockname()[1]
    with serve(f"http://127.0.0.1:{port}") as url:
        answer = post(url, long_body(1))
    assert answer.status_code == 502 and "cannot be reached" in answer.json()["error"]["message"]


@pytest.mark.slow
def test_the_stored_cuts_go_out_after_a_restart_and_while_the_ledger_is_locked(far):
    body = long_body(13)
    shorter = body | {"messages": body["messages"][:25]}
    with serve(far.url, **LIMIT) as url:
        post(url, shorter)
    with serve(far.url, **LIMIT) as url, closing(sqlite3.connect(ledger_path())) as other:
        post(url, shorter)
        other.execute("BEGIN EXCLUSIVE")
        post(url, body)

    first, again, locked = (json.loads(each.body)["messages"] for each in far.got)
    assert "[jev:" in str(first) and again == first and locked == first + body["messages"][25:]
