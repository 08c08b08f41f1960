"""Decodes the JSON of requests. A client sends its whole history every time, so only what follows that is decoded."""

import json
import secrets
import threading
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from jev_transform.errors import InputError
from jev_transform.formats.reader import MESSAGES_WITH_MARKS
from jev_transform.library.gateway import history_field

MOST_BODIES = 50
MOST_BYTES = 32 * 2**20
PLACEHOLDER = secrets.token_hex()
"""It stands where the known messages were taken out."""


class _Beginning(NamedTuple):
    """An earlier body, in whose text these messages lie between `start` and `end`."""

    text: bytes
    start: int
    end: int
    messages: list[Any]


class _Histories(Struct):
    messages: Raw = Raw()
    input: Raw = Raw()


class Bodies:
    """Thread-safe. Requests share the messages in what it returns, so those must not be changed."""

    def __init__(self) -> None:
        self._beginnings: list[_Beginning] = []
        """The most recent is first."""
        self._lock = threading.Lock()

    def decode(self, text: bytes) -> Any:
        """Returns the body's value. Raises `InputError`."""
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return self._decode_what_is_new(text) if len(text) <= MOST_BYTES else msgspec.json.decode(text)
        with suppress(ValueError, RecursionError):
            return json.loads(text)  # It is slower, but takes half a surrogate pair.
        raise InputError("The body of a request is not JSON that we can read.")

    def _decode_what_is_new(self, text: bytes) -> Any:
        known = next((each for each in self._beginnings if text.startswith(memoryview(each.text)[: each.end])), None)
        rest = b'%s"%s"%s' % (text[: known.start], PLACEHOLDER.encode(), text[known.end :]) if known else text
        field = history_field(body := msgspec.json.decode(rest))
        if known and not (field and body[field][:1] == [PLACEHOLDER]):  # Another field has become the history.
            return msgspec.json.decode(text)
        if known:
            body[field][:1] = known.messages
        if field and (span := _settled_in(rest, field)):
            end = span.stop + len(text) - len(rest)
            self._keep(_Beginning(text, span.start, end, body[field][:-MESSAGES_WITH_MARKS]), in_place_of=known)
        return body

    def _keep(self, new: _Beginning, in_place_of: _Beginning | None) -> None:
        with self._lock:
            kept = [new, *(each for each in self._beginnings if each is not in_place_of)][:MOST_BODIES]
            while sum(len(each.text) for each in kept) > MOST_BYTES:
                kept.pop()
            self._beginnings = kept


def _settled_in(text: bytes, field: str) -> range:
    """Returns where a history lies in the text, without the newest messages, whose cache marks will still move."""
    history = getattr(msgspec.json.decode(text, type=_Histories), field)
    start = end = text.index(history) + 1
    for message in msgspec.json.decode(history, type=list[Raw])[:-MESSAGES_WITH_MARKS]:
        end = text.index(message, end) + len(message)
    return range(start, end)
