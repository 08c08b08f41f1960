"""Times the cut of one very large result of each shape against that of source code, each in a process of its own."""

import json
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from jev_transform import Compactor
from tests.bench.hosting import report, report_ratio
from tests.jev_transform.library import chats

SIZE = 20 * 2**20
RUNS = 5
WORDS = "the parcel left the depot on time and reached the town before the evening"


def _records(count):
    return {"orders": [{"id": n, "memo": WORDS, "state": "paid"} for n in range(count)], "has_more": True}


def _repeated(form, opening=""):
    return lambda count: opening + "".join(form.format(n, WORDS) for n in range(count))


SHAPES = {
    "source": _repeated("def price_{0}(item):\n    return round(item.price * {0}, 2)\n\n"),
    "JSON": lambda count: json.dumps(_records(count)),
    "JSON lines": _repeated('{{"id": {0}, "memo": "{1}"}}\n'),
    "CSV": _repeated("{0},{1},paid\n", "id,memo,state\n"),
    "log": _repeated("2030-01-02 10:00:00 INFO job {0}: {1}\n"),
}


def _cut(shape):
    """Returns the seconds of processor time for the request, and the most megabytes that the process has had."""
    make, compactor = SHAPES[shape], Compactor(model="gpt-5.4", recall=True)
    messages = [chats.user(), *chats.openai("first")]
    compactor.compact(messages)
    messages += chats.openai("large", result=make(SIZE * 1000 // len(make(1000))))
    messages += [each for n in range(3) for each in chats.openai(f"small{n}")]
    start = time.process_time()
    assert compactor.compact(messages).reduction_ratio > 0.9
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def large_results(_):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = {shape: list(pool.map(_cut, [shape] * RUNS)) for shape in SHAPES}
    source = [seconds for seconds, _ in runs.pop("source")]
    for shape, own in runs.items():
        report_ratio(
            f"20 MB of {shape} against source", [(a, b) for (a, _), b in zip(own, source, strict=True)], 5, "s"
        )
        report(f"Megabytes for 20 MB of {shape}", statistics.median(size for _, size in own), 500, "at the peak")
