"""Unpacks bodies as they come, in the encodings that we can read."""

import zlib
from collections.abc import Callable

import zstandard

READABLE = ("identity", "gzip", "deflate", "zstd")
STEP_BYTES = 1024
"""So many packed bytes can hold 32 MB, which is how far a body can overshoot its limit before we stop."""
ERRORS = (zlib.error, zstandard.ZstdError)


class TooLarge(Exception):
    pass


def unpacker(encoding: str) -> Callable[[bytes], bytes] | None:
    """Returns a function that unpacks one piece after another, or None for an encoding that we cannot read."""
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress
    return bytes if encoding in ("", "identity") else None


def unpacked(data: bytes, encoding: str, most_bytes: int) -> bytes | None:
    """Returns a whole body, or None if it cannot be read. Raises `TooLarge`."""
    if not (unpack := unpacker(encoding)) or unpack is bytes:
        return data if unpack else None
    whole = bytearray()
    try:
        for start in range(0, len(data), STEP_BYTES):
            whole += unpack(data[start : start + STEP_BYTES])
            if len(whole) > most_bytes:
                raise TooLarge
    except ERRORS:
        return None
    return bytes(whole)


def readable_only(accepted: str) -> str:
    """Returns an `Accept-Encoding` header without the encodings in which we could not read the usage."""
    offers = [each.strip() for each in accepted.split(",")]
    return ", ".join(each for each in offers if each.partition(";")[0].lower() in READABLE) or "identity"
