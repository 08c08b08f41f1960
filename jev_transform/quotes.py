"""The pieces of a result that a model can be seen to use later: distinctive names, and whole lines."""

import re
import string

SHORTEST_NAME = 8
SHORTEST_LINE = 24

_NAME_BYTES = (string.ascii_letters + string.digits + "_").encode()
_ALL_ELSE_TO_SPACE = bytes(byte if byte in _NAME_BYTES else ord(" ") for byte in range(256))
_LINE_NUMBER = re.compile(r"^[ \t]{0,12}(?:Line )?\d{1,9}[:|\t→]", re.MULTILINE)


def names_in(text: str) -> set[bytes]:
    """Identifiers in snake or camel case that are too long to guess."""
    words = set(text.encode(errors="replace").translate(_ALL_ELSE_TO_SPACE).split())
    return {
        word
        for word in words
        if len(word) >= SHORTEST_NAME
        and (b"_" in word or not (word[1:].islower() or word.isupper()))
        and not word[:1].isdigit()
    }


def lines_in(text: str) -> set[str]:
    """Lines that are too long to guess, without their numbers and indentation."""
    return {line for line in bare_lines(text) if len(line) >= SHORTEST_LINE}


def bare_lines(text: str) -> list[str]:
    """One item for each line of `text`."""
    return list(map(str.strip, _LINE_NUMBER.sub("", text).split("\n")))
