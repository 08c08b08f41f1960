"""The threads that answer frames, and how they wait for a judge.

The judge's connections belong to one event loop, in a thread of its own. With the local judge there is no loop.
"""

import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future, ThreadPoolExecutor

MOST_THREADS = 256

Result = TypeVar("Result")

_starting = threading.Lock()


class Crew:
    """Gives each piece of work a thread at once, and keeps the threads for later work."""

    def __init__(self) -> None:
        self._unfinished: list[Future[None]] = []

    def start(self, work: Callable[[], None]) -> None:
        self._unfinished = [*(each for each in self._unfinished if not each.done()), _pool().submit(work)]

    def is_busy(self) -> bool:
        return not all(each.done() for each in self._unfinished)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with suppress(TimeoutError):
            for each in self._unfinished:
                each.exception(max(0, deadline - time.monotonic()))


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor  # The answer to a hello need not wait for this import.

    return ThreadPoolExecutor(MOST_THREADS)


class BlockingJudge:
    """Stands in for a judge. Each of its async methods runs on the shared loop, while the calling thread waits."""

    def __init__(self, judge: object) -> None:
        self._judge = judge

    def __getattr__(self, name: str) -> object:
        attribute = getattr(self._judge, name)
        return _blocking(attribute) if iscoroutinefunction(attribute) else attribute


def _blocking(method: Callable[..., Coroutine[Any, Any, Result]]) -> Callable[..., Coroutine[Any, Any, Result]]:
    import asyncio  # It is slow to load, and users of the local judge never need it.

    async def wait(*arguments: object, **options: object) -> Result:
        with _starting:
            loop = _running_loop()
        return asyncio.run_coroutine_threadsafe(method(*arguments, **options), loop).result()

    return wait


@cache
def _running_loop() -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
