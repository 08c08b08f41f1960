"""Runs the real shim and worker behind `host.mjs`, and reports each figure against its limit."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.paths import BUN, WORKER
from tests.plugin_shim.driver import megabytes_of

WARM_MS, COLD_MS = 1000, 3_600_000
RUNS = 5


class Host:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def request(self, file, name, length=None, idle_ms=WARM_MS):
        return self._ask(
            {"file": str(file), "session": name, "idleMs": idle_ms} | ({"length": length} if length else {})
        )

    def guard_ms(self, name, tool, arguments):
        return median(self._ask({"session": name, "tool": tool, "args": arguments}))

    def megabytes(self):
        return megabytes_of((self.folder / "pid").read_text().strip())

    def piped(self):
        return sum((self.folder / name).stat().st_size for name in ("in", "out"))

    def _ask(self, line):
        print(json.dumps(line), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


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


def stringify_ms(small, file):
    """Times `JSON.stringify` of the messages in a host whose plugin is off.

    Beside the plugin it takes up to twice as long, or a third less, by the memory that the last request left free.
    """
    with host(small, JEV_COMPACTION_DISABLED="1") as running:
        return median(running.request(file, "one")["stringify"] for _ in range(RUNS))


def report(what, value, limit, detail):
    print(f"{'ok  ' if value <= limit else 'OVER'} {what}: {value:.2f} (at most {limit}); {detail}", flush=True)


def report_ratio(what, pairs, limit, unit="ms"):
    """Each pair is what was measured and what it is compared with, both from the same run."""
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = map(median, zip(*pairs, strict=True))
    detail = (
        f"{ours:,.2f} {unit} against {theirs:,.2f}, from {min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} runs"
    )
    report(what, median(ratios), limit, detail)
