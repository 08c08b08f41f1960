"""Recorded sessions in a window of 8,192 tokens, against a real llama-server. `make test-more` installs that."""

import gzip
import json
from itertools import groupby
from statistics import mean

from jev_transform.transcript.messages import CHARS_PER_TOKEN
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


def could_happen(export):
    """Tells whether each message fits the window by itself. No such model could have read or written a larger one."""
    return all(len(json.dumps(each, ensure_ascii=False)) <= CHARS_PER_TOKEN * WINDOW for each in clipped(export))


def small_window(files):
    """The target is for one session of each repository. The others show how typical those are."""
    exports = sorted(CORPUS.glob("opencode/*.json.gz")) or [DEMO]
    repositories = [list(own) for _, own in groupby(exports, lambda each: each.name.rpartition("-")[0])]
    chosen = [next(filter(could_happen, own), own[0]) for own in repositories]
    folder = files.small.parent
    with Llama(folder / "llama", WINDOW) as llama:
        plain = [
            play(folder / "plain" / each.name, llama, clipped(each), MOST_REQUESTS, pruned=False) for each in chosen
        ]
        runs = {each: play(folder / "pruned" / each.name, llama, clipped(each), MOST_REQUESTS) for each in exports}
    for export, run in runs.items():
        if run.refusal:
            print(f"     {export.name} was refused after {len(run.read)} requests: {run.refusal[:160]}")
    own, firsts = [runs[each] for each in chosen], [runs[each[0]] for each in repositories]
    report(f"local: sessions refused, of {len(own)}", _refused(own), 1, _served(own))
    print(f"     they are {', '.join(each.name for each in chosen)}")
    print(f"     with no pruning: {_refused(plain)} refused; {_served(plain)}")
    print(f"     the first of each repository: {_refused(firsts)} refused; {_served(firsts)}")
    print(f"     all {len(runs)} sessions: {_refused(runs.values())} refused; {_served(runs.values())}")


def _refused(runs):
    return sum(bool(each.refusal) for each in runs)


def _served(runs):
    read = [count for each in runs for count in each.read]
    return f"{len(read):,} requests served, {mean(read):,.0f} tokens read for each"
