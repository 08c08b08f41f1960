"""Recorded sessions in a window of 8,192 tokens, against a real llama-server. `make test-more` installs that."""

import gzip
import json
from statistics import mean

from tests.bench.hosting import report
from tests.bench.sessions import as_chat
from tests.more.servers import Llama
from tests.more.small_window import play
from tests.paths import CORPUS, DEMO

WINDOW = 8192
MOST_REQUESTS = 60
STEP_CHARS = 4000


def clipped(export):
    """Returns the session as chat messages. The results of one step share `STEP_CHARS` equally."""
    messages, calls = as_chat(json.loads(gzip.decompress(export.read_bytes()))["messages"]), 1
    for message in messages:
        calls = len(message.get("tool_calls", ())) or calls
        if message["role"] == "tool":
            message["content"] = message["content"][: STEP_CHARS // calls]
    return messages


def small_window(files):
    """The target is for the first session of each repository. The others show how typical those are."""
    exports = sorted(CORPUS.glob("opencode/*.json.gz")) or [DEMO]
    firsts = [each for each in exports if each.name.endswith("-01.json.gz")] or exports
    folder = files.small.parent
    with Llama(folder / "llama", WINDOW) as llama:
        plain = [
            play(folder / "plain" / each.name, llama, clipped(each), MOST_REQUESTS, pruned=False) for each in firsts
        ]
        runs = {each: play(folder / "pruned" / each.name, llama, clipped(each), MOST_REQUESTS) for each in exports}
    for export, run in runs.items():
        if run.refusal:
            print(f"     {export.name} was refused after {len(run.read)} requests: {run.refusal[:160]}")
    own = [runs[each] for each in firsts]
    report(f"local: first sessions refused, of {len(own)}", _refused(own), 1, _served(own))
    print(f"     with no pruning: {_refused(plain)} refused; {_served(plain)}")
    print(f"     all {len(runs)} sessions: {_refused(runs.values())} refused; {_served(runs.values())}")


def _refused(runs):
    return sum(bool(each.refusal) for each in runs)


def _served(runs):
    read = [count for each in runs for count in each.read]
    return f"{len(read):,} requests served, {mean(read):,.0f} tokens read for each"
