"""Plain lists of Anthropic or OpenAI messages, as a program keeps them, for `prune` and `replay`."""

from typing import Any, NoReturn

from msgspec import Raw

from bridge.hosts import Host, Recording
from jev_transform.errors import InputError
from jev_transform.formats.dialects import ANY
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.reader import Reader
from jev_transform.sessions.cuts import Abilities


def read_recording(values: list[Any]) -> Recording | None:
    """Reads a list of messages or a list of such lists. Either can also be written with one item a line."""
    is_one_value = len(values) == 1
    items = values[0] if is_one_value else values
    if _has_messages(items):
        return _conversation(items, is_one_value)
    if not (isinstance(items, list) and any(map(_has_messages, items))):
        return None
    parts = [_conversation(each, True, f"in conversation {number}, ") for number, each in enumerate(items, 1)]
    return Recording(
        [part.stretches[0] for part in parts],
        lambda edits: _as_written([*items[:-1], *parts[-1].rewrite(edits)], is_one_value),
        conversations=tuple(parts),
    )


def _has_messages(items: object) -> bool:
    return isinstance(items, list) and any(isinstance(each, dict) and "role" in each for each in items)


def _conversation(messages: list[Any], is_one_value: bool, where: str = "") -> Recording:
    reader = Reader(PROVIDERS)
    try:
        reader.follow(messages)
    except InputError as error:  # Whoever reads the file adds its name to a `ValueError`.
        raise ValueError(f"{where}{str(error).rstrip('.')}") from None
    return Recording([reader.transcript], lambda edits: _as_written(reader.edited(messages, edits), is_one_value))


def _as_written(items: list[Any], is_one_value: bool) -> list[Any]:
    return [items] if is_one_value else items


def _no_shim(raw: Raw) -> NoReturn:
    raise InputError("A list of messages has no shim. A program passes it to `Compactor`.")


HOST = Host(
    Abilities(summarises=False),
    _no_shim,
    _no_shim,
    read_recording,
    None,
    ANY,
)
