"""Pi's record of a model: its prices, the life of its cache, and the size at which Pi summarises."""

import os

import msgspec
from msgspec import Raw, Struct, field

from jev_transform.provider.model import Model, is_loopback

USUAL_RESERVE = 16_384
"""Pi's default for `compaction.reserveTokens`. Its settings hold only what the user wrote."""


class _Tier(Struct, rename="camel"):
    input: float = 0
    input_tokens_above: int = 0


class _Cost(Struct, rename="camel"):
    input: float = 0
    cache_read: float = 0
    cache_write: float = 0
    tiers: list[_Tier] = []


class _Reserve(Struct, rename="camel"):
    reserve_tokens: int | None = None


class _Compaction(_Reserve):
    enabled: bool = True
    model_overrides: dict[str, _Reserve] = {}


class _Model(Struct, rename="camel"):
    provider: str = ""
    id: str = ""
    api: str = ""
    origin: str = ""
    cost: _Cost = field(default_factory=_Cost)
    supports_mid_convo_effort: bool = False
    context_window: int = 0
    max_tokens: int = 0
    prompt_cache: dict[str, float] = {}
    """The cache's life in seconds, as `short` and `long`."""
    warmed_at: int = 0
    selected: str = ""
    """The model that the user chose. It differs from this one if it only routes to others."""
    compaction: _Compaction = field(default_factory=_Compaction)


_decoder = msgspec.json.Decoder[_Model | None](_Model | None)


def read_model(raw: Raw) -> Model:
    model = _decoder.decode(raw) or _Model()
    cost, retention = model.cost, "long" if os.environ.get("PI_CACHE_RETENTION") == "long" else "short"
    tier = min(cost.tiers, key=lambda each: each.input_tokens_above, default=_Tier())
    return Model(
        id=f"{model.provider}/{model.id}" if model.id else "",
        input_price=cost.input,
        cache_read_price=cost.cache_read,
        cache_write_price=cost.cache_write,
        context_limit=max(0, _limit(model)),
        window=model.context_window,
        tier_start=tier.input_tokens_above if cost.input else 0,
        tier_factor=tier.input / cost.input if cost.input else 0,
        drops_stale_thinking=model.api == "anthropic-messages" and model.supports_mid_convo_effort,
        cache_life_s=int(model.prompt_cache.get(retention, 0)),
        on_loopback=is_loopback(model.origin),
        warm_until=model.warmed_at,
    )


def _limit(model: _Model) -> int:
    """With compaction switched off, only the reply needs room."""
    compaction = model.compaction
    if not compaction.enabled:
        return model.context_window - min(USUAL_RESERVE, model.max_tokens or USUAL_RESERVE)
    reserves = (compaction.model_overrides.get(model.selected, _Reserve()).reserve_tokens, compaction.reserve_tokens)
    return model.context_window - next((each for each in reserves if each is not None), USUAL_RESERVE)
