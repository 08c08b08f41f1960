"""Fills in the prices, price tier and window that the host does not give, from the offline list of `genai-prices`.

That package takes a quarter of a second and 30 MB to import. So a thread loads it, only when a fact is missing, and
the requests in the meantime go by the model's family.
"""

import threading
from datetime import UTC, datetime
from functools import lru_cache

from msgspec.structs import replace

from jev_transform.provider.model import Model

LARGEST_REPLY_TOKENS = 32_000
"""We leave this much of a listed window for the reply, or a quarter of a small window."""

_loaded = threading.Event()
_loader_lock = threading.Lock()


def completed(model: Model, *, wait: bool = False, large: bool = False) -> Model:
    """`large` says that the session may be near a price tier, which few hosts tell us about."""
    lacks_facts = not (model.input_price and model.context_limit) or (
        large and model.family.has_tiers and not model.tier_start
    )
    if not (lacks_facts and (model.id or model.api_id)):
        return _with_assumptions(model)
    if wait:
        _load()
    elif _loader_lock.acquire(blocking=False):  # It is never released, so only one thread is ever started.
        threading.Thread(target=_load, name="jev-prices", daemon=True).start()
    return _with_assumptions(_filled(model, _listed(model.id, model.api_id)) if _loaded.is_set() else model)


def _load() -> None:
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()
    _loaded.set()


@lru_cache(maxsize=64)
def _listed(model_id: str, api_id: str) -> Model:
    """A host's id is `provider/name`. A provider that the list lacks, such as a gateway, gets the maker's prices."""
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import TieredPrices

    provider, _, name = model_id.partition("/") if "/" in model_id else model_id.rpartition(":")
    names = [each for each in (api_id, name, name.rpartition("/")[2], model_id) if each]
    for reference, provider_id in [(each, owner) for owner in (provider or None, None) for each in names]:
        try:
            info = get_snapshot().find_provider_model(reference, None, provider_id, None)[1]
        except LookupError:
            continue
        listed = info.get_prices(datetime.now(UTC))
        prices = [getattr(listed, each, None) for each in ("input_mtok", "cache_read_mtok", "cache_write_mtok")]
        plain, read, write = (float(each.base if isinstance(each, TieredPrices) else each or 0) for each in prices)
        tier = prices[0].tiers[0] if isinstance(prices[0], TieredPrices) and prices[0].tiers and plain else None
        return Model(
            input_price=plain,
            cache_read_price=read,
            cache_write_price=write,
            window=info.context_window or 0,
            tier_start=tier.start if tier else 0,
            tier_factor=float(tier.price) / plain if tier else 0,
        )
    return Model()


def _filled(model: Model, listed: Model) -> Model:
    if listed.input_price and not model.input_price:
        model = replace(
            model,
            input_price=listed.input_price,
            cache_read_price=listed.cache_read_price,
            cache_write_price=listed.cache_write_price,
            list_prices=True,
        )
    if not model.tier_start:
        model = replace(model, tier_start=listed.tier_start, tier_factor=listed.tier_factor)
    window = model.window or listed.window
    limit = model.context_limit or window - min(LARGEST_REPLY_TOKENS, window // 4)
    return replace(model, window=model.window or (0 if model.context_limit else window), context_limit=limit)


def _with_assumptions(model: Model) -> Model:
    family = model.family
    missing = {
        f"a cached token costs {family.read:g} of a plain one": not model.cache_read_price,
        f"the cache lasts {family.cache_life_s // 60} minutes": not (family.is_known or model.cache_life_s),
        "any change loses the whole cache": not (family.is_known or model.cache_read_price),
        "the context has no limit": not model.context_limit,
    }
    return replace(model, assumed=tuple(fact for fact, is_assumed in missing.items() if is_assumed))
