"""`make bench`: speed and memory through the real shim and worker, each as a ratio within this run."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.bench.sessions import session
from tests.doubles.jev import JevDouble
from tests.paths import BUN, WORKER

WARM_MS, COLD_MS = 1000, 3_600_000
JEV_LATENCY_S = 0.3


class Host:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def request(self, file, name, length=None, idle_ms=WARM_MS):
        line = {"file": str(file), "session": name, "idleMs": idle_ms} | ({"length": length} if length else {})
        print(json.dumps(line), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def megabytes(self):
        pid = (self.folder / "pid").read_text().strip()
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", pid])) / 1024

    def piped(self):
        return sum((self.folder / name).stat().st_size for name in ("in", "out"))


def environment(folder):
    return {"PATH": os.defpath, "HOME": str(folder), "JEV_PROVIDER": "local"}


@contextmanager
def host(small, tapped=False, **env):
    """A host whose worker has started and answered one tiny request."""
    with tempfile.TemporaryDirectory() as name:
        folder, wrapper = Path(name), Path(name) / "worker"
        command = f'tee in | "{WORKER}" worker | tee out' if tapped else f'exec "{WORKER}" worker'
        wrapper.write_text(f"#!/bin/sh\necho $$ > pid\n{command}\n")
        wrapper.chmod(0o700)
        arguments = [BUN, Path(__file__).with_name("host.mjs")]
        env = environment(folder) | {"JEV_WORKER": str(wrapper)} | env
        with subprocess.Popen(arguments, stdin=-1, stdout=-1, text=True, cwd=folder, env=env) as process:
            running = Host(process, folder)
            running.request(small, "tiny", 2)
            yield running


def report(what, value, target, detail):
    print(f"{'ok  ' if value <= target else 'OVER'} {what}: {value:.2f} (at most {target}); {detail}", flush=True)


def no_pass(small, large):
    for label, idle_ms in (("after a pass", COLD_MS), ("before any pass", None)):
        # With few tokens allowed to go stale, no cut pays, and every candidate stays to be weighed.
        with host(small, **({} if idle_ms else {"JEV_KEEP_THRESHOLD": "0.01"})) as running:
            running.request(large, "one", -25, idle_ms or WARM_MS)
            runs = [running.request(large, "one", -back) for back in reversed(range(25))]
        hook, stringify = (median(run[key] for run in runs) for key in ("hook", "stringify"))
        detail = f"{hook:.1f} ms against {stringify:.1f} ms, slowest {max(run['hook'] for run in runs):.0f} ms"
        report(f"request with no pass, {label} / JSON.stringify", hook / stringify, 1, detail)
    with host(small, tapped=True) as running:
        before = running.request(large, "one", -1, COLD_MS)
        time.sleep(0.2)
        piped = running.piped()
        new = running.request(large, "one")["bytes"] - before["bytes"]
        time.sleep(0.2)
        report("bytes on the pipe / new bytes", (running.piped() - piped) / new, 1.5, f"{new:,} new")


def start_up():
    hello = b'{"id": 1, "type": "hello", "protocol": 1, "host": "opencode"}\n'
    prune = b'{"id": 2, "type": "prune", "session": "one", "length": 0, "changed": []}\n'
    ours, pruned, bare = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(15):
            start = time.perf_counter()
            with subprocess.Popen([WORKER, "worker"], stdin=-1, stdout=-1, env=environment(folder)) as worker:
                os.write(worker.stdin.fileno(), hello + prune)
                assert json.loads(worker.stdout.readline())["type"] == "ready"
                ours.append(time.perf_counter() - start)
                assert json.loads(worker.stdout.readline())["type"] == "edits"
                pruned.append(time.perf_counter() - start)
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", "import msgspec, anyio"], check=True, env=environment(folder))
            bare.append(time.perf_counter() - start)
    detail = f"{median(ours) * 1000:.0f} ms against {median(bare) * 1000:.0f} ms"
    detail += f"; {median(pruned) / median(bare):.2f} to its first edits"
    report("worker start to first reply / importing msgspec and anyio", median(ours) / median(bare), 2, detail)


def first_sight(small, large, huge):
    def measure(file):
        with host(small) as running:
            idle = running.megabytes()
            run = running.request(file, "one", idle_ms=COLD_MS)
            assert run["after"] < run["bytes"] / 2, "the pass did not happen"
            memory = running.megabytes() - idle
            stringify = median(running.request(file, "one")["stringify"] for _ in range(5))
        return run["hook"], stringify, memory, idle, run["bytes"] / 1e6

    hook, stringify, memory, idle, size = map(median, zip(*(measure(large) for _ in range(5)), strict=True))
    report("first sight with a full pass / JSON.stringify", hook / stringify, 40, f"{hook:.0f} ms for {size:.1f} MB")
    huge_hook, _, huge_memory, _, _ = map(median, zip(*(measure(huge) for _ in range(3)), strict=True))
    report("ten times the size: time", huge_hook / hook, 12, f"{huge_hook:.0f} ms")
    report("ten times the size: memory above idle", huge_memory / memory, 12, f"{huge_memory:.0f} MB, {memory:.0f} MB")
    report("idle worker, MB", idle, 40, "after one tiny request")


class SlowJev(JevDouble):
    def _refusal(self, received):
        time.sleep(JEV_LATENCY_S)


def jev_pass(small, file):
    with SlowJev(lambda _: (0.9, 0.9)) as jev, host(small, JEV_MODE="eager", **jev.env) as running:
        running.request(file, "one", -5)
        opened, runs = {each.port for each in jev.received}, []
        for back in reversed(range(5)):
            asked = len(jev.received)
            hook, batches = running.request(file, "one", -back)["hook"], len(jev.received) - asked
            runs.append((hook / 1000 / (math.ceil(batches / 4) * JEV_LATENCY_S), hook, batches))
        fresh = len({each.port for each in jev.received} - opened)
    ratio, hook, batches = sorted(runs)[2]
    detail = f"{hook:.0f} ms for {batches} batches to a double, {fresh} new connections"
    report("Jev pass / its waves of batches", ratio, 1.2, detail)


def many_sessions(small):
    with host(small) as running:
        sizes = []
        for number in range(200):
            running.request(small, f"session-{number}", idle_ms=COLD_MS)
            sizes.append(running.megabytes())
    report("memory after 200 sessions / after 50", sizes[-1] / sizes[49], 1.1, f"{sizes[-1]:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large, huge = files = [Path(folder) / f"{calls}.json" for calls in (100, 500, 5000)]
        for file in files:
            file.write_text(json.dumps(session(int(file.stem))))
        no_pass(small, large)
        start_up()
        first_sight(small, large, huge)
        jev_pass(small, small)
        jev_pass(small, large)
        many_sessions(small)


if __name__ == "__main__":
    main()
