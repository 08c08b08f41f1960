"""Tells whether the name of a variable, flag, header or config key says that its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache

HINT = r"key|token|secret|pass|pwd|pw|cred|auth|sig|cookie|pat|psk|jwt|bearer|contrase"
"""Every name that says "secret" holds one of these, so that other words need no closer look."""

_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]++|[A-Z]+(?![a-z])")
_KEY_OWNERS = "api|app|access|secret|private|priv|auth|license|master|signing|encryption|client|account|service|db"
_PASSWORD = re.compile(r"pass(?:word|wd|phrase|code)|contrase[nñ]a|(?<!by)(?<!com)pass$|^(?:pwd|pw|psk)$")
_SECRET = re.compile(
    rf"secret(?!ar)|token$|credential|^(?:creds?|auth|authorization|cookies?|pat|jwt|bearer)$|(?:{_KEY_OWNERS})keys?"
)
_MAYBE = re.compile(r"(?<!mon)(?<!hot)keys?$|tokens$|^(?:sig|signature)$")
_ABOUT_A_SECRET = frozenset(
    {"file", "path", "dir", "count", "length", "len", "size", "limit", "type", "stdin", "error", "env"}
)
"""A name that ends in one of these, such as `token_file`, holds no secret itself."""


class Secrecy(IntEnum):
    NONE = 0
    MAYBE = 1
    """Such as `key` or `cacheKey`, which programs mostly use for other things."""
    SECRET = 2
    PASSWORD = 3
    """Its value may be a number, or have spaces."""


@lru_cache(maxsize=256)
def secrecy_of(name: str) -> Secrecy:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or (words[-1] in _ABOUT_A_SECRET and len(words) > 1) or name == "PWD":
        return Secrecy.NONE
    if any(map(_PASSWORD.search, words)):
        return Secrecy.PASSWORD
    if any(map(_SECRET.search, [*words, "".join(words)])):
        return Secrecy.SECRET
    if any(map(_MAYBE.search, words)):
        return Secrecy.SECRET if name.isupper() and "KEY" in name else Secrecy.MAYBE
    return Secrecy.NONE
