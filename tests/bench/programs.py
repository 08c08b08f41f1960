"""The speed of the library, and of `replay`."""

import json
import os
import resource
import subprocess
import tempfile
import time
import uuid
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from jev_transform import Compactor
from tests.bench.hosting import RUNS, environment, report_ratio
from tests.bench.sessions import as_chat, session
from tests.bench.worker import WARM_REQUESTS
from tests.jev_transform.library import chats
from tests.paths import WORKER

REPLAYED_CALLS = 100


def _timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def _processor_ms(run_program):
    """Other work on the machine hardly changes this."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_program()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _warm_compactor(messages):
    """The caller keeps one list and appends to it, as an agent's loop does."""
    roles = [*(message["role"] for message in messages), ""]
    ends = [at for at, (one, after) in enumerate(pairwise(roles), 1) if one == "tool" != after][-WARM_REQUESTS - 1 :]
    compactor = Compactor()
    compactor.compact(messages[: ends[0]], force=True)
    times = [(_timed(compactor.compact, messages[:end]), _timed(json.dumps, messages[:end])) for end in ends[1:]]
    compactor.close()
    return tuple(map(median, zip(*times, strict=True)))


def library(files):
    for file in [*files.recorded, files.large]:
        messages = as_chat(json.loads(file.read_text()))
        runs = [_warm_compactor(messages) for _ in range(RUNS)]
        report_ratio(f"warm Compactor.compact, {file.stem} / json.dumps", runs, 1)


def replay(files):
    """The time of the command on a session of two calls is taken off both, so that start-up hides nothing.

    Start-up takes longer than the short session itself, so each run takes the mean of ten of each.
    """
    paths = [files.small.with_name(f"export-{calls}.json") for calls in (2, REPLAYED_CALLS, 10 * REPLAYED_CALLS)]
    for path in paths:
        path.write_text(json.dumps({"info": {}, "messages": session(int(path.stem.split("-")[1]))}))
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        options = {"env": environment(folder), "check": True, "stdout": subprocess.DEVNULL}
        tiny, short, long = (partial(subprocess.run, [WORKER, "replay", path], **options) for path in paths)
        for _ in range(RUNS):
            start_ups, shorts = zip(*((_processor_ms(tiny), _processor_ms(short)) for _ in range(10)), strict=True)
            runs.append((_processor_ms(long) - mean(start_ups), mean(shorts) - mean(start_ups)))
    report_ratio("replay of a session ten times as long: processor time", runs, 15)


def _searching_ms(calls):
    """Every result shares its common words with all others, and has one word of its own."""
    messages = [chats.user()]
    for number in range(calls):
        messages += chats.openai(f"src/{number}.py", result=f"def handle(request):\n    return ticket_{number}x\n" * 10)
    compactor = Compactor(session=f"search-{calls}", recall=True)
    compactor.compact(messages)
    compactor.compact([chats.user("This is a summary of all that.")])
    queries = [f"handle ticket_{number}x" for number in range(0, calls, calls // 50)]
    assert all(f"src/{query[14:-1]}.py" in compactor.recall(query) for query in queries)
    rare = [median(_timed(compactor.recall, query) for query in queries) for _ in range(RUNS)]
    return rare, [_timed(compactor.recall, "handle request") for _ in range(RUNS)]


def search(files):
    for words, *times in zip(
        ("a rare word", "words in every result"), _searching_ms(10_000), _searching_ms(1000), strict=True
    ):
        report_ratio(f"search of 10,000 calls / of 1,000, for {words}", list(zip(*times, strict=True)), 2)
    runs = zip(_search_command_ms(200), _search_command_ms(20), strict=True)
    report_ratio("the search command, of 200 sessions / of 20", list(runs), 15)


def _search_command_ms(sessions):
    """Each session has 40 calls of real code. Half are in Claude Code's transcripts, and half in the ledger."""
    messages = as_chat(session(40))
    rows = [
        {"type": "user", "uuid": f"u{at}", "message": {"role": "user", "content": each["content"]}}
        for at, each in enumerate(messages)
    ]
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, HOME=home):
        (folder := Path(home, ".claude", "projects", "work")).mkdir(parents=True)
        for number in range(sessions):
            name, has_record = str(uuid.uuid4()), number % 2
            if has_record:
                (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            Compactor(session=name, recall=not has_record).compact([chats.user(f"Ticket{number}x"), *messages])
        search = partial(subprocess.run, [WORKER, "search", "ticket0x", "--json"], capture_output=True, check=True)
        assert len(json.loads(search().stdout)) == 1
        return [_timed(search) for _ in range(RUNS)]
