"""The pieces of a result that a model can be seen to use later: distinctive names, and whole lines."""

import re
import string

from jev_transform.conversation.spans import LINE_NUMBER

SHORTEST_NAME = 8
SHORTEST_LINE = 24

Names = dict[bytes, list[int]]
"""Each name, with the offsets at which it stands."""

# Every result is searched. With all word characters made alike, `re` has a literal to look for, which is fast.
_WORD_BYTES = f"{string.ascii_letters}{string.digits}_".encode()
_WORDS_AS_W = bytes(ord("w" if byte in _WORD_BYTES else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * SHORTEST_NAME + b"+")
_UNDERSCORE, _NINE = b"_9"
_LINE_NUMBER = re.compile(rf"\n{LINE_NUMBER}")


def names_in(text: str) -> Names:
    """Identifiers in snake or camel case that are too long to guess."""
    plain = text.encode("ascii", "replace")
    names: Names = {}
    for start, end in map(re.Match.span, _LONG_WORD.finditer(plain.translate(_WORDS_AS_W))):
        word = plain[start:end]
        if (_UNDERSCORE in word or not (word.islower() or word[1:].islower() or word.isupper())) and word[0] > _NINE:
            names.setdefault(word, []).append(start)
    return names


def lines_in(text: str) -> set[str]:
    """Lines that are too long to guess, without their numbers and indentation."""
    return {line for line in map(str.strip, unnumbered(text)) if len(line) >= SHORTEST_LINE}


def unnumbered(text: str) -> list[str]:
    """The lines of `text` without the numbers that hosts put before them."""
    return _LINE_NUMBER.sub("\n", f"\n{text}")[1:].split("\n")
