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

from jev_transform.provider.model import LOCAL, Model

LARGEST_REPLY_TOKENS = 32_000
"""We leave this much of a listed window for the reply, or a quarter of a small window."""
LOOK_UP_S = 30

_listed: dict[tuple[str, str], Model] = {}
"""By a model's two names. Its entry is empty if the list does not have it."""
_waited_for: set[tuple[str, str]] = set()


def with_list_prices(model: Model, *, wait: bool = False, large: bool = False) -> Model:
    """Fills in what the host does not say about the model.

    `wait` looks the model up at once, in this process. `large` says that the session may be near a price tier.
    """
    lacks_tier = large and model.family.has_tiers and not model.tier_start
    names = (model.id, model.api_id)
    if model.family is LOCAL:  # The list would give the window and the prices of a hosted namesake.
        return _filled(replace(model, input_price=0, cache_read_price=0, cache_write_price=0), Model())
    if not any(names) or (model.input_price and model.context_limit and not lacks_tier):
        return _with_assumptions(_filled(model, Model()))
    if wait and names not in _waited_for:
        from jev_transform.provider.price_list import listed_facts

        _listed[names] = listed_facts(*names)
        _waited_for.add(names)
    elif names not in _listed:
        _listed.setdefault(names, Model(is_being_looked_up=True))
        threading.Thread(target=_look_up, args=[names], name="jev-prices", daemon=True).start()
    return _with_assumptions(_filled(model, _listed[names]))


def limit_within(window: int) -> int:
    """Returns how much of a window the request may take, so that the reply has room."""
    return window - min(LARGEST_REPLY_TOKENS, window // 4)


def _look_up(names: tuple[str, str]) -> None:
    import subprocess

    # With -P, a module in the user's project cannot stand in for one of ours.
    command = [sys.executable, "-P", "-m", "jev_transform.provider.price_list"]
    # If it fails, the family's values stay, and `status` says that they are assumed.
    found = Model()
    with suppress(OSError, subprocess.SubprocessError, msgspec.DecodeError):
        done = subprocess.run(command, input=json.dumps(names).encode(), capture_output=True, timeout=LOOK_UP_S)
        found = msgspec.json.decode(done.stdout, type=Model)
    if names not in _waited_for:
        _listed[names] = found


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
    if model.context_limit:
        return model
    whole = listed.window or (0 if listed.is_being_looked_up else model.family.window)
    window = model.window or whole
    # A smaller window than the whole, as a framework may give it, is already the limit on input.
    for_output = model.family.kept_for_output if window >= max(whole, model.family.window) else 0
    limit = window - for_output if for_output else limit_within(window)
    return replace(model, window=window, context_limit=limit, is_being_looked_up=listed.is_being_looked_up)


def _with_assumptions(model: Model) -> Model:
    family = model.family
    missing = {
        f"a cached token costs {family.read:g} of a plain one": not model.cache_read_price,
        f"the cache lasts {family.cache_life_s // 60} minutes": not (family.is_known or model.cache_life_s),
        "any change loses the whole cache": not (family.is_known or model.cache_read_price),
        "the context has no limit": not model.context_limit,
    }
    return replace(model, assumed=tuple(fact for fact, is_assumed in missing.items() if is_assumed))
