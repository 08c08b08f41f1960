"""What we know about the model that the host is talking to, and what we assume where it is silent."""

from msgspec import Struct

from jev_transform.provider.families import Family, family_of

LONG_CACHE_S = 3600
LONG_CACHE_WRITE_SHARE = 2.0
"""Anthropic charges this for a cache that lasts an hour."""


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
    window: int = 0
    """The model's whole context."""
    tier_start: int = 0
    """A request that is larger than this costs more, for all of its tokens."""
    tier_factor: float = 0
    """How many times as much it then costs."""
    drops_stale_thinking: bool = False
    """The host asks the provider to drop thinking blocks that a change has invalidated."""
    cache_life_s: int = 0
    """How long the provider keeps the cache, where the host has asked for a certain life."""
    warm_until: int = 0
    """When the host last refreshed the cache, or will, in milliseconds. The cache's life counts from then."""
    assumed: tuple[str, ...] = ()
    """The facts that neither the host nor the price list gave, in words for the user. The engine fills this in."""
    list_prices: bool = False
    """The prices are from the price list, and not from the host. The engine fills this in."""

    @property
    def names(self) -> str:
        return f"{self.api_id} {self.id}".lower()

    @property
    def family(self) -> Family:
        return family_of(self.names)


def has_breakpoints(model: Model) -> bool:
    """Whether any old change loses the whole cached history, and not only what follows it."""
    if model.input_price and model.cache_read_price and not model.family.is_known:
        return model.cache_write_price > model.input_price
    return model.cache_write_price > model.input_price or model.family.has_breakpoints


def read_share(model: Model) -> float:
    """The cost of a cached token, in plain input tokens."""
    if model.input_price > 0 and model.cache_read_price > 0:
        return model.cache_read_price / model.input_price
    return model.family.read


def write_share(model: Model) -> float:
    """The cost of a token that is not cached yet, in plain input tokens."""
    if model.cache_life_s >= LONG_CACHE_S and model.family.name == "Claude":
        return LONG_CACHE_WRITE_SHARE
    if model.input_price > 0 and model.cache_write_price > 0:
        return max(1, model.cache_write_price / model.input_price)
    return model.family.write


def cache_life_s(model: Model) -> int:
    return model.cache_life_s or model.family.cache_life_s


def binds_thinking(model: Model) -> bool:
    """Whether a block of reasoning is refused, or dropped, once anything before it has changed."""
    return model.family.binds_thinking


def provider_drops_thinking(model: Model) -> bool:
    """Whether the provider leaves such blocks out by itself, and does not fail the request."""
    return model.drops_stale_thinking or model.family.drops_stale_thinking
