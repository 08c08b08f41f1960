"""The model record that the shim sends from either generation of opencode, and the limit that follows from it."""

import os
import re

import msgspec
from msgspec import Raw, Struct, field

from bridge.hosts.opencode.config import CompactionConfig, compaction_in
from jev_transform.provider.model import Model, is_loopback, seconds_in

# The host's own figures for when it summarises: 1.x's, then 2.x's.
LARGEST_OUTPUT = 32_000
LARGEST_RESERVE = 20_000
RESERVED_SHARE = 0.15
LEAST_RESERVE = 16_000
BACKGROUND_SHARE = 0.85
LEAST_FOR_BACKGROUND = 64_000

# On these routes the host asks Anthropic to drop thinking that a change has invalidated, and not to refuse it.
FIRST_TO_DROP_THINKING = (1, 19, 5)
SDKS_THAT_DROP_THINKING = ("/anthropic", "/amazon-bedrock", "/google-vertex/messages")

_PERCENTAGE = re.compile(r"(\d{1,3}(?:\.\d+)?)%")


class CacheFigures(Struct, frozen=True):
    read: float = 0
    write: float = 0


class _Tier(Struct, frozen=True):
    size: float = 0


class _Prices(Struct, frozen=True):
    input: float = 0
    cache: CacheFigures = CacheFigures()
    tier: _Tier | None = None
    """These prices hold for requests above this size."""


class _FirstPrices(_Prices, frozen=True):
    """1.x keeps the dearer prices inside the ordinary ones, where 2.x has a list."""

    tiers: list[_Prices] = []
    over_200k: _Prices | None = field(default=None, name="experimentalOver200K")


class _Limit(Struct, frozen=True):
    context: float = 0
    input: float = 0
    output: float = 0


class _Record(Struct, frozen=True, rename="camel"):
    id: str = ""
    api_id: str = field(default="", name="apiID")
    cost: _FirstPrices | list[_Prices] = []
    limit: _Limit = _Limit()
    sdk: str = ""
    origin: str = ""
    version: str = ""
    """The host's."""
    compaction: CompactionConfig = CompactionConfig()
    """1.x tells a plugin these settings."""
    directory: str = ""
    """In 2.x they are in the config files for this folder."""
    cache_ttl: str = ""
    warmed_at: int = 0
    """When the host last sent a request that only renewed the cache."""


_decoder = msgspec.json.Decoder[_Record | None](_Record | None)


def read_first_model(raw: Raw) -> Model:
    record = _decoder.decode(raw) or _Record()
    return _neutral(record, _first_limit(record.limit, record.compaction))


def read_second_model(raw: Raw) -> Model:
    record = _decoder.decode(raw) or _Record()
    compaction = compaction_in(record.directory)
    limit = _second_limit(record.limit, compaction)
    if compaction.in_background and compaction.auto is not False:
        limit = min(limit, max(BACKGROUND_SHARE * limit, LEAST_FOR_BACKGROUND))
    return _neutral(record, limit)


def _first_limit(limit: _Limit, compaction: CompactionConfig) -> float:
    """With summaries switched off, the limit is the size at which the provider refuses the request."""
    chosen = os.environ.get("OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX", "")
    largest = (int(chosen) if chosen.isdecimal() else 0) or LARGEST_OUTPUT
    output = min(limit.output or largest, largest)
    if not limit.input:
        return limit.context - output
    if compaction.auto is False:
        return limit.input
    reserved = compaction.reserved
    return limit.input - (reserved if isinstance(reserved, float) else min(output, LARGEST_RESERVE))


def _second_limit(limit: _Limit, compaction: CompactionConfig) -> float:
    window = min(filter(None, [limit.input, limit.context]), default=0)
    if compaction.auto is False:
        return window if limit.input else window - min(limit.output, LEAST_RESERVE)
    buffer = compaction.buffer
    if isinstance(buffer, str):
        percentage = _PERCENTAGE.fullmatch(buffer)
        buffer = round(window * float(percentage[1]) / 100) if percentage else None
    if buffer is not None and 0 <= buffer < window:
        return window - buffer
    return window - max(int(window * RESERVED_SHARE), LEAST_RESERVE if window >= 2 * LEAST_RESERVE else 0)


def _neutral(record: _Record, limit: float) -> Model:
    prices, *dearer = _price_list(record.cost)
    tiers = [
        (each.tier.size, each.input / prices.input) for each in dearer if each.tier and 0 < prices.input < each.input
    ]
    tier_start, tier_factor = tiers[0] if tiers else (0, 0)
    version = tuple(map(int, re.findall(r"\d{1,9}", record.version)[:3]))
    drops = version >= FIRST_TO_DROP_THINKING and record.sdk.endswith(SDKS_THAT_DROP_THINKING)
    return Model(
        id=record.id,
        api_id=record.api_id,
        input_price=prices.input,
        cache_read_price=prices.cache.read,
        cache_write_price=prices.cache.write,
        context_limit=max(0, int(limit)),
        window=int(record.limit.context),
        tier_start=int(tier_start),
        tier_factor=tier_factor,
        drops_stale_thinking=drops,
        cache_life_s=seconds_in(record.cache_ttl),
        on_loopback=is_loopback(record.origin),
        warm_until=record.warmed_at,
    )


def _price_list(cost: _FirstPrices | list[_Prices]) -> list[_Prices]:
    """The ordinary prices, then those of each tier from the smallest."""
    if isinstance(cost, _FirstPrices):
        older = [msgspec.structs.replace(cost.over_200k, tier=_Tier(200_000))] if cost.over_200k else []
        cost = [cost, *(cost.tiers or older)]
    return sorted(cost, key=lambda prices: prices.tier.size if prices.tier else 0) or [_Prices()]
