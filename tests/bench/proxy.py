"""What the real `serve` adds to a request, in front of a provider on loopback that answers at once."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import httpx

from tests.bench.hosting import RUNS, report, report_ratio
from tests.bench.sessions import as_chat, session
from tests.bridge.proxy.serving import serve
from tests.plugin_shim.driver import megabytes_of

MB = 10**6
AT_ONCE = 50
PAUSE_S = 0.5
"""A streamed reply stops for this long after its first chunk."""


class _Provider(BaseHTTPRequestHandler):
    """It does not parse the request, so that the time is the proxy's and the transport's alone."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", "20")
        self.end_headers()
        self.wfile.write(b"data: {}\n\n")
        time.sleep(PAUSE_S * self.path.endswith("?slow"))
        self.wfile.write(b"data: {}\n\n")

    def log_message(self, *_):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 2 * AT_ONCE


def _bodies(messages, name):
    """Returns each request of one conversation."""
    messages = [{"role": "user", "content": f"This is {name}."}, *messages]
    ends = [at for at, each in enumerate(messages, 1) if each["role"] == "tool"]
    return (json.dumps({"model": "gpt-5.5", "messages": messages[:at]}).encode() for at in ends)


def _first_chunk_ms(client, base, body, query=""):
    start = time.perf_counter()
    with client.stream("POST", f"{base}/chat/completions{query}", content=body) as response:
        times = [time.perf_counter() for _ in response.raise_for_status().iter_raw()]
    return (times[0] - start) * 1000


def _parsing_ms(body):
    start = time.perf_counter()
    json.loads(body)
    return (time.perf_counter() - start) * 1000


def _warm(client, direct, proxied, messages, name):
    bodies = [each for each in _bodies(messages, name) if 0.9 * MB < len(each) < 1.1 * MB]
    _first_chunk_ms(client, proxied, bodies[0])
    added = [_first_chunk_ms(client, proxied, each) - _first_chunk_ms(client, direct, each) for each in bodies[1:]]
    return median(added), median(map(_parsing_ms, bodies))


def _many_at_once(client, proxied, messages):
    def converse(number):
        for body in _bodies(messages, f"user {number}"):
            _first_chunk_ms(client, proxied, body, "?slow")

    def seconds(numbers):
        start = time.perf_counter()
        with ThreadPoolExecutor(len(numbers)) as pool:
            list(pool.map(converse, numbers))
        return time.perf_counter() - start

    together, alone = seconds(range(AT_ONCE)), seconds([AT_ONCE])
    report(f"proxy: {AT_ONCE} conversations at once / one", together / alone, 1.5, f"{together:.1f} s, {alone:.1f} s")


def _memory(client, proxied, messages):
    sizes, requests = [], 0
    while requests < 10_000:  # The first 3,000 fill the cache of sessions.
        for body in _bodies(messages, f"conversation {requests}"):
            _first_chunk_ms(client, proxied, body)
            requests += 1
        sizes.append(megabytes_of(proxied.process.pid))
    middle, last = max(sizes[len(sizes) // 4 : len(sizes) // 2]), max(sizes[-len(sizes) // 4 :])
    report(f"proxy: memory over {requests:,} requests, last quarter / second", last / middle, 1.1, f"{last:.0f} MB")


def through_serve(files):
    provider = _Listener(("127.0.0.1", 0), _Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    direct, limits = f"http://127.0.0.1:{provider.server_port}", httpx.Limits(max_keepalive_connections=AT_ONCE)
    with serve(direct) as proxied, httpx.Client(trust_env=False, timeout=60, limits=limits) as client:
        for messages, name in (
            (as_chat(session(150)), "made-up"),
            *((as_chat(json.loads(file.read_text())), file.stem) for file in files.recorded),
        ):
            if len(json.dumps(messages)) > MB:
                runs = [_warm(client, direct, proxied, messages, f"run {run}") for run in range(RUNS)]
                report_ratio(f"proxy: added to a warm request of 1 MB, {name} / json.loads", runs, 3)
        small = as_chat(session(10))
        first = median(_first_chunk_ms(client, proxied, body, "?slow") for body in _bodies(small, "slow"))
        report("proxy: wait for the first chunk / the pause after it", first / 1000 / PAUSE_S, 0.1, f"{first:.1f} ms")
        _many_at_once(client, proxied, small)
        _memory(client, proxied, as_chat(session(40)))
    provider.shutdown()
