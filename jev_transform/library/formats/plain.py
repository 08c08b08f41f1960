"""The SDKs' replies are pydantic models, which programs append to their history as they are. We read them as JSON."""

from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """A copy made of dicts and lists, which the caller's later changes do not reach. The strings are shared."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.model_dump(exclude_none=True, by_alias=True) if hasattr(value, "model_dump") else value


def fields_of(value: Any) -> dict[str, Any]:
    """A message or a block as a dict. It may be the caller's own, so it must not be changed."""
    return value if isinstance(value, dict) else plain(value)
