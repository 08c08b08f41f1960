"""What no host and no price list tells about a model: how its cache behaves, and whether its reasoning is bound."""

import re
from functools import lru_cache
from typing import NamedTuple


class Family(NamedTuple):
    """`read` and `write` are multiples of the plain input price, for when there are no prices at all."""

    name: str
    since: tuple[int, int] = (0, 0)
    """The first version that the row holds for."""
    read: float = 0.1
    write: float = 1
    cache_life_s: int = 1800
    """After this many idle seconds next to nothing is served from the cache."""
    has_breakpoints: bool = False
    binds_thinking: bool = False
    drops_stale_thinking: bool = False
    needs_reasoning: bool = False
    """The provider refuses a request in which a reply that made a call has lost its reasoning."""
    has_tiers: bool = True
    """Some of its models cost more above a certain size, so the price list is worth a look."""

    @property
    def is_known(self) -> bool:
        return self is not UNKNOWN


UNKNOWN = Family("unknown", has_breakpoints=True, has_tiers=False)
"""The cautious guess is that any change loses the whole cache, since that makes a cut least likely to pay."""

FAMILIES = (
    Family("Claude", (5, 1), 0.05, 1.25, 300, has_breakpoints=True, binds_thinking=True),
    Family("Claude", (0, 0), 0.1, 1.25, 300, has_breakpoints=True, has_tiers=False),
    Family("GPT", (6, 2), 0.05, 1.25, has_breakpoints=True, binds_thinking=True, drops_stale_thinking=True),
    Family("GPT", (6, 1), 0.05, 1.25, has_breakpoints=True),
    Family("GPT", (5, 6), 0.1, 1.25, has_breakpoints=True),
    Family("GPT"),
    Family("DeepSeek", read=0.02, cache_life_s=7200, needs_reasoning=True, has_tiers=False),
    Family("Gemini"),
)

# A version is short, unlike the date in `claude-sonnet-4-20250514` or the size in `gpt-oss-20b`. Azure writes GPT-3.5
# as `gpt-35`.
_VERSION = re.compile(r"(?:claude-(?:[a-z]{1,12}-)?|gpt-?)(1?\d)(?![\db])(?:[.-](\d{1,2})(?![\dk]))?")


@lru_cache(maxsize=256)
def family_of(names: str) -> Family:
    """`names` holds the model's names in lower case."""
    match = _VERSION.search(names)
    version = (int(match[1]), int(match[2] or 0)) if match else (0, 0)
    return next((each for each in FAMILIES if each.name.lower() in names and version >= each.since), UNKNOWN)
