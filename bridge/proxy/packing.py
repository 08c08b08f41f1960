"""Unpacks bodies as they come, in the encodings that we can read."""

import io
import zlib
from collections.abc import Awaitable, Callable

import anyio.lowlevel
import zstandard

READABLE = ("identity", "gzip", "deflate", "zstd")
STEP_BYTES = 1024
"""So many packed bytes can hold 32 MB, which is how far a body can overshoot its limit before we stop."""
ERRORS = (zlib.error, zstandard.ZstdError)
Admit = Callable[[int], Awaitable[None]]
"""It is given the size of a body so far, and returns once there is room for that. It may raise `TooLarge`."""


class TooLarge(Exception):
    pass


def unpacker(encoding: str) -> Callable[[bytes], bytes] | None:
    """Returns a function that unpacks one piece after another, or None for an encoding that we cannot read."""
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress
    return bytes if encoding in ("", "identity") else None


async def unpacked(data: bytes, encoding: str, admit: Admit | None = None) -> bytes:
    """Returns a whole body, or nothing if it cannot be read."""
    if not (unpack := unpacker(encoding.lower())) or unpack is bytes:
        return data if unpack else b""
    whole = io.BytesIO()
    try:
        for start in range(0, len(data), STEP_BYTES):
            whole.write(unpack(data[start : start + STEP_BYTES]))
            if admit:
                await admit(whole.tell())
            if start % (64 * STEP_BYTES) == 0:  # Other requests and their streams go on meanwhile.
                await anyio.lowlevel.checkpoint()
    except ERRORS:
        return b""
    return whole.getvalue()


def readable_only(accepted: str) -> str:
    """Returns an `Accept-Encoding` header without the encodings in which we could not read the usage."""
    offers = [each.strip() for each in accepted.split(",")]
    return ", ".join(each for each in offers if each.partition(";")[0].lower() in READABLE) or "identity"
