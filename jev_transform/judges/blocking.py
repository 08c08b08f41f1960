"""Runs the engine without an event loop, which would take longer to start than a usual request takes."""

from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def finished(step: Coroutine[Any, Any, _Result]) -> _Result:
    """Runs a step whose judge blocks where it would wait. The engine awaits nothing else, so the step never yields."""
    try:
        step.send(None)
    except StopIteration as stop:
        result: _Result = stop.value
        return result
    raise RuntimeError("The engine awaited something other than its judge.")
