"""The pieces of a result that a model can be seen to use later: distinctive names, and whole lines."""

import re
import string

SHORTEST_NAME = 8
SHORTEST_LINE = 24

_KEPT_BYTES = f"{string.ascii_letters}{string.digits}_\n".encode()
_ALL_ELSE_TO_SPACE = bytes(byte if byte in _KEPT_BYTES else ord(" ") for byte in range(256))
_LINE_NUMBER = re.compile(r"\n[ \t]{0,12}(?:Line )?\d{1,9}[:|\t→]")


def words_only(text: str) -> bytes:
    """`text` line for line, with spaces for all that cannot be part of an identifier."""
    return text.encode(errors="replace").translate(_ALL_ELSE_TO_SPACE)


def names_in(text: str) -> set[bytes]:
    """Identifiers in snake or camel case that are too long to guess."""
    return {
        word
        for word in set(words_only(text).split())
        if len(word) >= SHORTEST_NAME
        and (b"_" in word or not (word[1:].islower() or word.isupper()))
        and not word[:1].isdigit()
    }


def lines_in(text: str) -> set[str]:
    """Lines that are too long to guess, without their numbers and indentation."""
    return {line for line in map(str.strip, unnumbered(text)) if len(line) >= SHORTEST_LINE}


def unnumbered(text: str) -> list[str]:
    """The lines of `text` without the numbers that hosts put before them."""
    return _LINE_NUMBER.sub("\n", f"\n{text}")[1:].split("\n")
