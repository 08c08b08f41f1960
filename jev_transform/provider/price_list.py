"""Looks a model up in the offline list of `genai-prices`. Run as a program, it takes the two names on stdin."""

import json
import re
import sys
from datetime import UTC, datetime

import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from jev_transform.provider.model import Model

_BEDROCK = re.compile(r"(?:[a-z-]{2,6}\.)?anthropic\.(claude[\w.-]*?)(?:-v\d(?::\d)?)?$")
"""Bedrock puts a region and the maker before a model's name, and a revision after it."""


def listed_facts(model_id: str, api_id: str) -> Model:
    """Looks up a model, by a host's `provider/name`. A provider that the list lacks gets the maker's prices."""
    model_id = _BEDROCK.sub(r"\1", model_id)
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


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(listed_facts(*json.load(sys.stdin))))
