"""Reads a saved session of any host, plain or compressed."""

import codecs
import gzip
import json
import re
import zlib
from io import BufferedReader, BytesIO
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from bridge.hosts import NAMES, Host, Recording, host_named, message_lists
from bridge.hosts.reading import check_depth, too_deep
from jev_transform.errors import InputError

LARGEST_FILE = 256 * 2**20
MOST_ITEMS = 10_000_000
"""Lines, commas and opening brackets. Decoded, each can take a hundred times its size."""
ZSTD_STEP = 1024
"""So many packed bytes can hold 32 MB, which is how far a file can overshoot the limit before we stop."""
GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def read_session_file(path: Path) -> tuple[Host, Recording]:
    try:
        with path.open("rb") as file:
            data, is_whole = _unpacked(file)
    except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError):
        raise InputError(f"{path} is cut off or damaged: it cannot be unpacked.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    host, recording = read_session(data, str(path))
    if not is_whole:
        recording = recording._replace(note=f"The end of {path} is not whole yet, so it is left out.")
    return host, recording


def read_session(data: bytes, name: str) -> tuple[Host, Recording]:
    if len(data) > LARGEST_FILE:
        raise InputError(f"{name} holds more than {LARGEST_FILE // 2**20} MB.")
    if sum(map(data.count, b"\n,[{")) > MOST_ITEMS:
        raise InputError(f"{name} has more than {MOST_ITEMS:,} lines, commas and brackets.")
    try:
        values, note = _json_values(_decoded(data, name), name)
        check_depth(values, name)
        # `jq --slurp` turns the lines of a log into one array.
        forms = [values, *(values if len(values) == 1 and isinstance(values[0], list) else ())]
        for form, host in product(forms, (*map(host_named, NAMES), message_lists.HOST)):
            if recording := host.read_recording(form):
                return host, recording._replace(note=note or recording.note)
    except RecursionError:
        raise too_deep(name) from None
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        raise InputError(f"{name} has a message that we cannot read: {error}.") from None
    raise InputError(
        f"{name} is JSON, but not a session of opencode, Pi, Claude Code, DeepSeek Harness or Codex, "
        "or a list of Anthropic or OpenAI messages."
    )


def _unpacked(file: BufferedReader) -> tuple[bytes, bool]:
    """The file's bytes, up to just past the limit, and whether they end where the writer meant them to."""
    magic = file.peek(len(ZSTD))
    if magic.startswith(ZSTD):
        return _zstd_frames(file)
    return (gzip.GzipFile(fileobj=file) if magic.startswith(GZIP) else file).read(LARGEST_FILE + 1), True


def _zstd_frames(file: BufferedReader) -> tuple[bytes, bool]:
    """DeepSeek Harness appends frames to its log. The library's own reader would drop half a frame in silence."""
    decompressor, data, frame, packed = zstandard.ZstdDecompressor(), BytesIO(), None, b""
    while data.tell() <= LARGEST_FILE and (packed := packed or file.read(ZSTD_STEP)):
        frame = frame or decompressor.decompressobj()
        data.write(frame.decompress(packed))
        frame, packed = (None, frame.unused_data) if frame.eof else (frame, b"")
    return data.getvalue(), frame is None


def _decoded(data: bytes, name: str) -> str:
    """A log that is still being written can end inside a character, which is then left out."""
    try:
        return codecs.getincrementaldecoder(json.detect_encoding(data))("surrogatepass").decode(data)
    except UnicodeError:
        raise InputError(f"{name} is not text in UTF-8 or UTF-16. Export it again, or save it as UTF-8.") from None


def _json_values(text: str, name: str) -> tuple[list[Any], str]:
    """One value for an export, or one for each line of a log, and a note if the last line was left out."""
    try:
        return [json.loads(text)], ""
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise InputError(_not_json(name, error)) from None
        after_first = error.lineno
    lines = [(number, line) for number, line in enumerate(re.split("\r\n?|\n", text), 1) if line.strip()]
    values = []
    for number, line in lines:
        try:
            values.append(json.loads(line))
        except ValueError:
            if not values:
                raise InputError(f"{name} has more after the end of its JSON, at line {after_first}.") from None
            if number == lines[-1][0] and line.lstrip().startswith("{"):
                return (
                    values,
                    f"The last line of {name} (line {number}) is not whole yet, or damaged, so it is left out.",
                )
            raise InputError(f"{name} is cut off or damaged: line {number} is not a whole JSON value.") from None
    return values, ""


def _not_json(name: str, error: json.JSONDecodeError) -> str:
    start = error.doc.lstrip()[:1]
    if not start:
        return f"{name} is empty, or cut off before its first line."
    if start not in "{[":
        return f"{name} starts with text that is not JSON. If it is a status line above an export, delete it."
    return f"{name} is cut off or damaged at line {error.lineno}: {error.msg}."
