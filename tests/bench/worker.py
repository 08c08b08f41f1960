"""Speed and memory through the real shim and worker."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import msgspec

from bridge.worker import frames
from tests.bench.hosting import COLD_MS, RUNS, WARM_MS, environment, host, report, report_ratio, stringify_ms
from tests.doubles.jev import JevDouble
from tests.paths import WORKER

WARM_REQUESTS = 15
JEV_LATENCY_S = 0.3


def _warm_run(small, file, first_idle_ms=COLD_MS, **env):
    """The session's last few requests, each one message longer: the times of the hook, the baseline and the guard."""
    with host(small, **env) as running:
        running.request(file, "one", -WARM_REQUESTS, first_idle_ms)
        requests = [running.request(file, "one", -back) for back in reversed(range(WARM_REQUESTS))]
        guard = running.guard_ms("one", "bash", {"command": "cd src && npm test -- --run 2>&1 | tail -20"})
    return median(each["hook"] for each in requests), stringify_ms(small, file), guard


def warm(files):
    for file in files.recorded:
        runs = [_warm_run(files.small, file) for _ in range(RUNS)]
        report_ratio(f"warm request, {file.stem} / JSON.stringify", [(hook, base) for hook, base, _ in runs], 1.5)
        report_ratio("write guard on a command that writes nothing / that", [(ms, hook) for hook, _, ms in runs], 0.1)
    runs = [_warm_run(files.small, files.large)[:2] for _ in range(RUNS)]
    report_ratio("warm request, 4 MB, after a cut / JSON.stringify", runs, 1.5)
    # With so few tokens allowed to go stale, no cut pays, and every candidate stays to be weighed.
    runs = [_warm_run(files.small, files.large, WARM_MS, JEV_KEEP_THRESHOLD="0.01")[:2] for _ in range(RUNS)]
    report_ratio("warm request, 4 MB, before any cut / JSON.stringify", runs, 1.5)


def pipe(files):
    with host(files.small, tapped=True) as running:
        before = running.request(files.large, "one", -1, COLD_MS)
        time.sleep(0.2)
        piped = running.piped()
        new = running.request(files.large, "one")["bytes"] - before["bytes"]
        time.sleep(0.2)
        report("bytes on the pipe / new bytes", (running.piped() - piped) / new, 1.5, f"{new:,} new")


def start_up(_):
    hello = msgspec.json.encode(frames.Hello(frames.PROTOCOL, "opencode", release=frames.RELEASE)) + b"\n"
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3 * RUNS):
            start = time.perf_counter()
            with subprocess.Popen([WORKER, "worker"], stdin=-1, stdout=-1, env=environment(folder)) as worker:
                os.write(worker.stdin.fileno(), hello)
                assert json.loads(worker.stdout.readline())["type"] == "ready"
                ours = time.perf_counter() - start
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", "import msgspec, anyio"], check=True, env=environment(folder))
            runs.append((ours * 1000, (time.perf_counter() - start) * 1000))
    report_ratio("worker start to first reply / importing msgspec and anyio", runs, 2)


def first_sight(files):
    def measure(file):
        with host(files.small) as running:
            idle = running.megabytes()
            run = running.request(file, "one", idle_ms=COLD_MS)
            assert file in files.recorded or run["after"] < run["bytes"] / 2, "nothing was cut"
            memory = running.megabytes() - idle
        return run["hook"], stringify_ms(files.small, file), memory, idle

    for file in files.recorded:
        report_ratio(f"first sight, {file.stem} / JSON.stringify", [measure(file)[:2] for _ in range(RUNS)], 40)
    runs = [measure(files.large) for _ in range(RUNS)]
    report_ratio("first sight of 4 MB, with its cuts / JSON.stringify", [run[:2] for run in runs], 40)
    hook, _, memory, idle = map(median, zip(*runs, strict=True))
    huge = [measure(files.huge) for _ in range(3)]
    report_ratio("ten times the size: time", [(run[0], hook) for run in huge], 12)
    report_ratio("ten times the size: memory above idle", [(run[2], memory) for run in huge], 12, "MB")
    report("idle worker, MB", idle, 40, "after one tiny request")


class SlowJev(JevDouble):
    def _refusal(self, received):
        time.sleep(JEV_LATENCY_S)


def jev(files):
    with SlowJev(lambda _: (0.9, 0.9)) as double, host(files.small, JEV_MODE="eager", **double.env) as running:
        running.request(files.large, "one", -RUNS)
        opened, runs = {each.port for each in double.received}, []
        for back in reversed(range(RUNS)):
            asked = len(double.received)
            hook, batches = running.request(files.large, "one", -back)["hook"], len(double.received) - asked
            runs.append((hook, math.ceil(batches / 4) * JEV_LATENCY_S * 1000))
        fresh = len({each.port for each in double.received} - opened)
    report_ratio(f"asking a double of Jev, {batches} batches, {fresh} new connections / its waves", runs, 1.2)


def many_sessions(files):
    with host(files.small) as running:
        sizes = []
        for number in range(200):
            running.request(files.small, f"session-{number}", idle_ms=COLD_MS)
            sizes.append(running.megabytes())
    report("memory after 200 sessions / after 50", sizes[-1] / sizes[49], 1.1, f"{sizes[-1]:.0f} MB")
