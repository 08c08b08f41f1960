"""Reads the usage, any error, and the ids of calls to `jev_recall` from a copy of a response."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from bridge.proxy import packing
from jev_transform.errors import InputError
from jev_transform.formats.usage import read_usage
from jev_transform.transcript.markers import RECALL_TOOL
from jev_transform.transcript.messages import Usage

LONGEST_LINE = 16 * 2**20
_CALL_ID = re.compile(rb'"id": ?"([\w.:-]{1,200})"')


class Tap:
    def __init__(self, headers: Mapping[str, str], on_recall: Callable[[str], None]) -> None:
        self._unpack = packing.unpacker(headers.get("content-encoding", "").lower())
        self._is_stream = "json" not in headers.get("content-type", "")
        self._on_recall = on_recall
        self._rest, self._reports = bytearray(), list[bytes]()

    def take(self, chunk: bytes) -> bytes:
        """Returns the error that this chunk reports although the status was 200, or nothing."""
        try:
            text = self._unpack(chunk) if self._unpack and len(self._rest) < LONGEST_LINE else b""
        except packing.ERRORS:
            self._unpack, text = None, b""
        self._rest += text
        if self._is_stream and b"\n" in text:
            *lines, self._rest = self._rest.split(b"\n")
        else:
            lines = [] if self._is_stream else [bytearray(text)]
        for line in lines:
            if self._is_stream and b'_tokens"' in line:
                self._reports[1:] = [bytes(line)]  # Anthropic gives the input first and the output last.
            for name in _CALL_ID.findall(line) if RECALL_TOOL.encode() in line else ():
                self._on_recall(name.decode())
        return b"".join(_error_in(line) for line in lines if b'"error"' in line)

    def usage(self) -> Usage | None:
        counts: dict[str, Any] = {}
        for line in [*self._reports, bytes(self._rest)]:
            match _event_in(line):
                case {"usage": dict(own)} | {"message": {"usage": dict(own)}} | {"response": {"usage": dict(own)}}:
                    counts |= {name: count for name, count in own.items() if count or name not in counts}
        with suppress(InputError):
            return read_usage(counts)
        return None


def _error_in(line: bytearray) -> bytes:
    """Only the event's own field counts, since the model may write anything inside its reply."""
    match event := _event_in(line):
        case {"error": dict() | str() as error} | {"response": {"error": dict(error)}}:
            return msgspec.json.encode(error)
        case {"type": "error"}:
            return msgspec.json.encode(event)
    return b""


def _event_in(line: bytes | bytearray) -> object:
    with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return msgspec.json.decode(line.removeprefix(b"data:"))
    return None
