"""For hosts whose results are messages of their own: which one answers which call."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import TypeVar

Result = TypeVar("Result")


def results_for(call_ids: Iterable[str], results: Iterable[tuple[str, Result]]) -> list[Result | None]:
    """Some providers give every call the same id, so each result is used once, in order."""
    waiting: dict[str, deque[Result]] = defaultdict(deque)
    for call_id, result in results:
        waiting[call_id].append(result)
    return [waiting[call_id].popleft() if waiting[call_id] else None for call_id in call_ids]
