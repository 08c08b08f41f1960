"""What we know about the model that the host is talking to, and what we assume where it is silent."""

import re

from msgspec import Struct

CACHED_SHARE = 0.1
BREAKPOINT_WRITE_SHARE = 1.25

# Seconds of idleness after which next to nothing is served from the cache.
CACHE_LIVES = {"claude": 300, "deepseek": 7200}
USUAL_CACHE_LIFE = 1800

_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]{1,12}-)?(\d{1,2})(?!\d)(?:[.-](\d{1,2})(?!\d))?")


class Model(Struct, frozen=True, kw_only=True):
    """Prices are dollars a million tokens. Zero means unknown, here and for the limit."""

    id: str = ""
    api_id: str = ""
    """The provider's own name for it, where `id` is an alias."""
    input_price: float = 0
    cache_read_price: float = 0
    cache_write_price: float = 0
    context_limit: int = 0
    """The size at which the host would summarise."""
    drops_stale_thinking: bool = False
    """The host asks the provider to drop thinking blocks that a change has invalidated."""
    cache_life_s: int = 0
    """How long the provider keeps the cache, where the host has asked for a certain life."""
    warm_until: int = 0
    """The host has kept the cache alive until at least this time, in milliseconds."""
    assumed: tuple[str, ...] = ()
    """The facts that neither the host nor the price list gave, in words for the user. The engine fills this in."""
    list_prices: bool = False
    """The prices are from the price list, and not from the host. The engine fills this in."""

    @property
    def names(self) -> str:
        return f"{self.api_id} {self.id}".lower()


def has_breakpoints(model: Model) -> bool:
    """Whether any old change loses the whole cached history, and not only what follows it."""
    return model.cache_write_price > model.input_price or "claude" in model.names


def read_share(model: Model) -> float:
    """The cost of a cached token, in plain input tokens."""
    if model.input_price > 0 and model.cache_read_price > 0:
        return model.cache_read_price / model.input_price
    return CACHED_SHARE


def write_share(model: Model) -> float:
    """The cost of a token that is not cached yet, in plain input tokens."""
    if model.input_price > 0 and model.cache_write_price > 0:
        return max(1, model.cache_write_price / model.input_price)
    return BREAKPOINT_WRITE_SHARE if has_breakpoints(model) else 1


def cache_life_s(model: Model) -> int:
    return next((life for family, life in CACHE_LIVES.items() if family in model.names), USUAL_CACHE_LIFE)


def binds_thinking(model: Model) -> bool:
    """Claude 5.1 and later reject a thinking block once anything before it has changed."""
    match = _CLAUDE_VERSION.search(model.names)
    return match is not None and (int(match[1]), int(match[2] or 0)) >= (5, 1)
