"""What the host's summary does to the size of the context and to the bill. `status` and `replay` both go by it."""

from typing import NamedTuple

SHARE_LEFT = 0.1
"""A summary, with the newest steps that the host keeps beside it, takes this share of the limit."""
LONGEST_TEXT = 4000
OUTPUT_PRICE = 5
"""A token of output costs about this many plain input tokens."""


class Unpruned(NamedTuple):
    """How a session would stand with no cuts."""

    summaries: int
    tokens: int


def summary_tokens(limit: int) -> int:
    return int(SHARE_LEFT * limit)


def writing_cost(size: int, read: float) -> float:
    """Returns the cost of the request that summarises a cached context of this size, in plain input tokens."""
    return read * size + OUTPUT_PRICE * min(LONGEST_TEXT, summary_tokens(size))


def without_cuts(uncut: int, outside: int, limit: int) -> Unpruned:
    """Returns how often a context that has grown to `uncut` would have been summarised, and its size after that."""
    freed = max(limit - outside - summary_tokens(limit), summary_tokens(limit), 1)
    summaries = (uncut - limit) // freed + 1 if 0 < limit < uncut else 0
    return Unpruned(summaries, uncut - summaries * freed)
