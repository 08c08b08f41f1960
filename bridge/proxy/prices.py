"""Remembers the list prices of the models that launches have used. Loading the list would slow every launch down."""

import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from bridge.hosts.user_files import replace_file
from jev_transform.config.environment import state_folder
from jev_transform.errors import LedgerError
from jev_transform.provider.model import Model

KEPT_S = 7 * 24 * 3600
_FACTS = ("input_price", "cache_read_price", "cache_write_price", "tier_start", "tier_factor", "list_prices")


def stored_prices() -> dict[str, Model]:
    with suppress(OSError, LedgerError, msgspec.DecodeError):
        if (path := state_folder() / "prices.json").stat().st_mtime > time.time() - KEPT_S:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, Model])
    return {}


def with_prices(model: Model, stored: dict[str, Model]) -> Model:
    return replace(model, **{name: getattr(stored[model.id], name) for name in _FACTS}) if model.id in stored else model


def store_prices(used: Iterable[Model], stored: dict[str, Model]) -> None:
    if new := {model.id: model for model in used if model.id not in stored}:
        with suppress(OSError, LedgerError):
            replace_file(state_folder() / "prices.json", msgspec.json.encode(stored | new))
