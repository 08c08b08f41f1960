"""Lets a plain thread run `Engine.step`, which awaits nothing but its judge.

The judge's connections belong to one event loop, in a thread of its own. With the local judge there is no loop.
"""

import threading
from collections.abc import Callable, Coroutine
from functools import cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Result = TypeVar("Result")

_starting = threading.Lock()


def finished(step: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine that blocks where it would wait, and so ends without ever yielding."""
    try:
        step.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    raise RuntimeError("The engine awaited something other than its judge.")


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
