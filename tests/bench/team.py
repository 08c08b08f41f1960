"""Many conversations whose requests alternate between two processes, which share a real Redis."""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import mean, median, quantiles

from jev_transform.library.gateway import Gateway
from jev_transform.library.messages import front_end_for
from jev_transform.provider.model import Model
from jev_transform.transcript.messages import Usage
from tests.bench.hosting import report
from tests.bench.sessions import as_chat, session
from tests.more.servers import Redis
from tests.plugin_shim.driver import megabytes_of

CONVERSATIONS = 200
AT_ONCE = 50
STEPS = 40
MODEL = Model(id="claude-sonnet-4-6", window=64_000)


@cache
def _gateway(url):
    return Gateway(front_end_for("litellm", None, {"JEV_STORE": url}), has_many_callers=True)


def _serve(url, name, text):
    """Does what the callback does. Returns the milliseconds for that and for parsing, the cuts, and the memory."""
    gateway, start = _gateway(url), time.perf_counter()
    body = json.loads(text)
    parsed = time.perf_counter()
    incoming = gateway.read(body, {"thread-id": name}, owner=name)
    sent, outcome = gateway.prune(incoming, MODEL)
    pruned = time.perf_counter()
    gateway.note_usage(incoming.name, len(incoming.messages), Usage(prompt=len(json.dumps(sent or body)) // 4))
    return (pruned - parsed) * 1000, (parsed - start) * 1000, outcome.freed > 0, megabytes_of(os.getpid())


def shared_state(files):
    messages, runs = as_chat(session(STEPS)), []
    bodies = [json.dumps({"messages": messages[:at]}) for at, each in enumerate(messages, 1) if each["role"] == "tool"]
    context = multiprocessing.get_context("spawn")
    with (
        Redis(files.small.parent / "redis") as store,
        ProcessPoolExecutor(1, context) as one,
        ProcessPoolExecutor(1, context) as other,
    ):
        for first in range(0, CONVERSATIONS, AT_ONCE):
            for step, body in enumerate(bodies):
                for number in range(first, first + AT_ONCE):
                    process = (one, other)[(step + number) % 2]
                    runs.append(process.submit(_serve, store.url, str(number), body).result())
        sizes = list(map(len, store.values().values()))
    added, parsing, cuts, memory = zip(*runs, strict=True)
    assert len(sizes) == CONVERSATIONS
    times = f"median {median(added):.1f} ms, 99th percentile {quantiles(added, n=100)[-1]:.0f} ms"
    against = f"{median(added) / median(parsing):.0f} times parsing its JSON ({median(parsing):.2f} ms)"
    print(f"     team: added to each of {len(runs):,} requests, {sum(cuts):,} of which cut: {times}; {against}")
    print(f"     team: {mean(sizes):,.0f} bytes in Redis for each conversation, of {len(bodies[-1]):,} in its request")
    middle, last = max(memory[len(runs) // 4 : len(runs) // 2]), max(memory[-len(runs) // 4 :])
    report("team: a process's memory, most in the last quarter / in the second", last / middle, 1.25, f"{last:.0f} MB")
