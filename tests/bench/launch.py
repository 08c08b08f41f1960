"""What the launcher adds to a run of the real Claude Code and Codex, from their start to the end of one short reply."""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.bench.hosting import RUNS, report
from tests.doubles.model import Say
from tests.e2e.clients import Claude, Codex, Recorder

MOST_TIMES, MOST_ADDED_S = 1.5, 0.5


def _seconds(client, program):
    client.launcher, client.has_run, start = [program], False, time.perf_counter()
    client.run("Hello.", [Say("Hello.")])
    return time.perf_counter() - start


def through_launcher(_):
    for kind in (Claude, Codex):
        with tempfile.TemporaryDirectory() as home, Recorder() as model:
            client = kind(Path(home), model)
            client.cli("install", client.name)
            ours = next(client.home.rglob(f"jev-compaction/bin/{client.name}"))
            # The client's own start is timed without our plugin, and the first pair only warms the caches.
            plugin = client.home / ".claude" / "skills"
            shutil.rmtree(plugin, ignore_errors=True)
            pairs = [(_seconds(client, ours), _seconds(client, client.program())) for _ in range(RUNS + 1)][1:]
        launched, alone = map(median, zip(*pairs, strict=True))
        limit = round(max(MOST_ADDED_S, (MOST_TIMES - 1) * alone), 2)
        report(
            f"launch: seconds added to {client.name}", launched - alone, limit, f"{launched:.2f} s against {alone:.2f}"
        )
