"""Reads a saved session of any host, plain or compressed."""

import gzip
import json
import zlib
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard

from bridge.hosts import NAMES, Host, Recording, host_named
from bridge.hosts.nesting import check_depth, too_deep
from jev_transform.errors import InputError

LARGEST_FILE = 256 * 2**20
MOST_ITEMS = 10_000_000
"""Lines, commas and opening brackets. Decoded, each can take a hundred times its size."""
GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def read_session_file(path: Path) -> tuple[Host, Recording]:
    try:
        with path.open("rb") as file:
            data = _unpacked(file).read(LARGEST_FILE + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError):
        raise InputError(f"{path} is cut off or damaged: it cannot be unpacked.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return read_session(data, str(path))


def read_session(data: bytes, name: str) -> tuple[Host, Recording]:
    if len(data) > LARGEST_FILE:
        raise InputError(f"{name} holds more than {LARGEST_FILE // 2**20} MB.")
    if sum(map(data.count, b"\n,[{")) > MOST_ITEMS:
        raise InputError(f"{name} has more than {MOST_ITEMS:,} lines, commas and brackets.")
    try:
        values = _json_values(data, name)
        check_depth(values, name)
        for host in map(host_named, NAMES):
            if recording := host.read_recording(values):
                return host, recording
    except RecursionError:
        raise too_deep(name) from None
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        raise InputError(f"{name} has a message that we cannot read: {error}.") from None
    raise InputError(f"{name} is JSON, but not a session of opencode, Pi, Claude Code or DeepSeek Harness.")


def _unpacked(file: BufferedReader) -> IO[bytes] | gzip.GzipFile:
    magic = file.peek(len(ZSTD))
    if magic.startswith(ZSTD):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return gzip.GzipFile(fileobj=file) if magic.startswith(GZIP) else file


def _json_values(data: bytes, name: str) -> list[Any]:
    """One value for an export, and one a line for the hosts that keep a log."""
    try:
        return [json.loads(data)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise InputError(_not_json(name, error)) from None
        lines, after_first = error.doc.split("\n"), error.lineno
    except UnicodeDecodeError:
        raise InputError(f"{name} is not text in UTF-8 or UTF-16. Export it again, or save it as UTF-8.") from None
    values = []
    for number, line in enumerate(lines, 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except ValueError:
            if not values:
                raise InputError(f"{name} has more after the end of its JSON, at line {after_first}.") from None
            raise InputError(f"{name} is cut off or damaged: line {number} is not a whole JSON value.") from None
    return values


def _not_json(name: str, error: json.JSONDecodeError) -> str:
    start = error.doc.lstrip()[:1]
    if not start:
        return f"{name} is empty, or cut off before its first line."
    if start not in "{[":
        return f"{name} starts with text that is not JSON. If it is a status line above an export, delete it."
    return f"{name} is cut off or damaged at line {error.lineno}: {error.msg}."
