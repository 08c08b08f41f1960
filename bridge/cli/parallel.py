"""Works through many sessions on all cores, and shows how far it has come."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from rich.progress import track

from bridge.cli.terminal import complain, console

PROGRESS_S = 10
MOST_PROCESSES = 4
"""Each may hold a session of hundreds of megabytes."""

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], doing: str, *, alone: bool = False
) -> list[Result]:
    """Returns the results in order. Progress is a bar on a terminal, and elsewhere a line now and then."""
    errors, said_at, results = console(stderr=True), time.monotonic(), []
    done = map(work, items) if alone or len(items) < 2 else _from_processes(work, items)
    for result in track(done, doing, len(items), console=errors, transient=True, disable=not errors.is_terminal):
        results.append(result)
        if not errors.is_terminal and time.monotonic() > said_at + PROGRESS_S:
            complain(f"{doing}: {len(results)} of {len(items)} sessions are done.")
            said_at = time.monotonic()
    return results


def _from_processes(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    count, context = min(os.cpu_count() or 1, MOST_PROCESSES, len(items)), multiprocessing.get_context("spawn")
    # Ctrl-C ends the other processes at once, with no traceback.
    with ProcessPoolExecutor(count, context, signal.signal, (signal.SIGINT, signal.SIG_DFL)) as pool:
        yield from pool.map(work, items)
