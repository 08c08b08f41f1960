"""Fills in the prices, price tier and window that the host does not give, from the price list.

That list takes a quarter of a second and 30 MB to import. In a thread it would slow the requests down, and the memory
would never come back. So a short-lived process looks a model up, and the requests in the meantime go by its family.
"""

import json
import sys
import threading
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from jev_transform.provider.model import Model

LARGEST_REPLY_TOKENS = 32_000
"""We leave this much of a listed window for the reply, or a quarter of a small window."""
LOOK_UP_S = 30

_listed: dict[tuple[str, str], Model] = {}
"""By a model's two names. Its entry is empty while it is being looked up, and if the list does not have it."""
_waited_for: set[tuple[str, str]] = set()


def completed(model: Model, *, wait: bool = False, large: bool = False) -> Model:
    """`wait` looks the model up at once, in this process. `large` says that the session may be near a price tier."""
    lacks_tier = large and model.family.has_tiers and not model.tier_start
    names = (model.id, model.api_id)
    if not any(names) or (model.input_price and model.context_limit and not lacks_tier):
        return _with_assumptions(model)
    if wait and names not in _waited_for:
        from jev_transform.provider.price_list import listed_facts

        _listed[names] = listed_facts(*names)
        _waited_for.add(names)
    elif names not in _listed:
        _listed.setdefault(names, Model())
        threading.Thread(target=_look_up, args=[names], name="jev-prices", daemon=True).start()
    return _with_assumptions(_filled(model, _listed[names]))


def _look_up(names: tuple[str, str]) -> None:
    import subprocess

    # With -P, a module in the user's project cannot stand in for one of ours.
    command = [sys.executable, "-P", "-m", "jev_transform.provider.price_list"]
    # If it fails, the family's values stay, and `status` says that they are assumed.
    with suppress(OSError, subprocess.SubprocessError, msgspec.DecodeError):
        done = subprocess.run(command, input=json.dumps(names).encode(), capture_output=True, timeout=LOOK_UP_S)
        _listed[names] = msgspec.json.decode(done.stdout, type=Model)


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
