"""What we know about the model, and what we assume by its family where the host and the price list are silent."""

import ipaddress
import re
from functools import lru_cache
from math import inf
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

_DURATION = re.compile(r"(\d{1,9})(ms|s|m|h|d)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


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
    token_rate: float = 1.15
    """Its tokens for each one that we estimate, in tool output. A session's usage soon replaces this."""
    keeps_reasoning: bool = True
    """The model is given the reasoning of earlier turns too."""
    long_cache_s: int = 0
    long_write: float = 0
    """The life of the longer cache that can be asked for, and the price of writing to it."""
    proves_long_s: float = inf
    """A cache that is still there after this long is the longer one."""
    window: int = 0
    """For a model whose window the price list lacks."""
    kept_for_output: int = 0
    """The part of the whole window that no input may use."""
    has_tiers: bool = True
    """Some of its models cost more above a certain size, so the price list is worth a look."""

    @property
    def is_known(self) -> bool:
        return self is not UNKNOWN


UNKNOWN = Family("unknown", has_breakpoints=True, token_rate=1, has_tiers=False)
"""The cautious guess is that any change loses the whole cache, since that makes a cut least likely to pay."""

LOCAL = Family("local", read=0.01, cache_life_s=10**9, token_rate=1.25, keeps_reasoning=False, has_tiers=False)
"""A model on the user's own machine. Its prefix cache never expires, and a miss costs time and not money."""
_LOCAL_NAME = re.compile(
    r"\.gguf\b|(?:^|\s)(?:ollama|lm[-_]?studio|llama[._-]?cpp|hf\.co|mlx-community)\w*[/:]|:(?:latest|e?[\dx.]+[bm])\b"
)
_CLAUDE = Family(
    "Claude", write=1.25, cache_life_s=300, has_breakpoints=True, token_rate=1.25, has_tiers=False
)._replace(long_cache_s=3600, long_write=2, proves_long_s=900, window=200_000)
_GPT_5 = Family("GPT", (5, 0), keeps_reasoning=False, window=400_000, kept_for_output=128_000)
_GPT_5_6 = _GPT_5._replace(
    since=(5, 6), write=1.25, has_breakpoints=True, keeps_reasoning=True, long_cache_s=43_200, long_write=2.5
)
FAMILIES = (
    _CLAUDE._replace(since=(5, 1), read=0.05, token_rate=1.65, has_tiers=True),
    _CLAUDE._replace(since=(4, 7), token_rate=1.65),
    _CLAUDE,
    _GPT_5_6._replace(since=(6, 1), read=0.05),
    _GPT_5_6,
    _GPT_5,
    Family("GPT"),
    Family("DeepSeek", read=0.02, cache_life_s=7200, has_tiers=False),
    Family("Gemini", window=1_048_576),
)

# A version is short, unlike the date in `claude-sonnet-4-20250514` or the size in `gpt-oss-20b`. Azure writes GPT-3.5
# as `gpt-35`.
_VERSION = re.compile(r"(?:claude-(?:[a-z]{1,12}-)?|gpt-?)(1?\d)(?![\db])(?:[.-](\d{1,2})(?![\dk]))?")


def version_in(names: str) -> tuple[int, int] | None:
    match = _VERSION.search(names)
    return (int(match[1]), int(match[2] or 0)) if match else None


@lru_cache(maxsize=256)
def family_of(names: str) -> Family:
    """Returns the family of a model, given its names in lower case."""
    if _LOCAL_NAME.search(names) and not names.endswith((":cloud", "-cloud")):
        return LOCAL
    version = version_in(names) or (0, 0)
    return next((each for each in FAMILIES if each.name.lower() in names and version >= each.since), UNKNOWN)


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
    on_loopback: bool = False
    """Its server is on this machine."""
    token_rate: float = 0
    """Its tokens for each one that we estimate, where that is known better than by its family."""
    warm_until: int = 0
    """When the host last refreshed the cache, or will, in milliseconds. The cache's life counts from then."""
    assumed: tuple[str, ...] = ()
    """The facts that neither the host nor the price list gave, in words for the user. The engine fills this in."""
    is_being_looked_up: bool = False
    """The price list has not answered yet. The engine fills this in."""
    list_prices: bool = False
    """The prices are from the price list, and not from the host. The engine fills this in."""

    @property
    def names(self) -> str:
        return f"{self.api_id} {self.id}".lower()

    @property
    def family(self) -> Family:
        family = family_of(self.names)
        # Claude behind a gateway on localhost is not local, but the open models of GPT's and DeepSeek's makers are.
        is_open = not family.is_known or any(word in self.names for word in ("gpt-oss", "distill"))
        # A price shows that the server on loopback is only a gateway.
        return LOCAL if self.on_loopback and is_open and not self.input_price else family


def has_breakpoints(model: Model) -> bool:
    """Tells whether any old change loses the whole cached history, and not only what follows it."""
    if model.input_price and model.cache_read_price and not model.family.is_known:
        return model.cache_write_price > model.input_price
    return model.cache_write_price > model.input_price or model.family.has_breakpoints


def read_share(model: Model) -> float:
    """Returns the cost of a cached token, in plain input tokens."""
    if model.input_price > 0 and model.cache_read_price > 0:
        return model.cache_read_price / model.input_price
    return model.family.read


def write_share(model: Model) -> float:
    """Returns the cost of a token that is not cached yet, in plain input tokens."""
    if 0 < model.family.long_cache_s <= model.cache_life_s:
        return model.family.long_write
    if model.input_price > 0 and model.cache_write_price > 0:
        return max(1, model.cache_write_price / model.input_price)
    return model.family.write


def cache_life_s(model: Model) -> int:
    return model.cache_life_s or model.family.cache_life_s


def seconds_in(duration: str) -> int:
    """Returns the seconds in a duration such as "5m" or "1h", or 0 if none is given."""
    match = _DURATION.fullmatch(duration)
    return int(int(match[1]) * _SECONDS[match[2]]) if match else 0


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
