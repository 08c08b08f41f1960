"""Joins the synchronous core to async code: judges are async, and so are many callers.

Event loops are imported where they are used, since a worker with the local judge never needs one.
"""

import os
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Result = TypeVar("Result")

_caller_has_loop = ContextVar("jev_caller_has_loop", default=False)


async def run_in_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Runs work of the core while the caller's event loop goes on. If the caller gives up, the work ends by itself."""
    import anyio

    def marked() -> Result:
        _caller_has_loop.set(True)
        return work(*arguments)

    # With a limiter of its own, requests that wait for a locked ledger cannot use up the program's threads.
    return await anyio.to_thread.run_sync(marked, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


def wait_for_own_judge(ask: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
    """Runs a program's own judge on the caller's event loop, or on a new one if the caller is synchronous."""
    from anyio import from_thread

    if _caller_has_loop.get():
        return from_thread.run(ask)
    with from_thread.start_blocking_portal() as portal:
        result: Result = portal.call(ask)
    return result


def wait_for_jev(ask: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
    """Runs a question to Jev on the one event loop to which this process's connections belong."""
    import asyncio

    with _starting:
        loop = _jevs_loop()
    return asyncio.run_coroutine_threadsafe(ask(), loop).result()


@cache
def _jevs_loop() -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="jev-judge", daemon=True).start()
    return loop


def _start_afresh() -> None:
    global _starting
    _starting = threading.Lock()
    _jevs_loop.cache_clear()


_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
