"""The pieces of a result that a model can be seen to use later: distinctive names, and whole lines."""

import re
import string
from collections.abc import Set

from jev_transform.transcript.spans import LINE_NUMBER

SHORTEST_NAME = 8
SHORTEST_LINE = 24

Offsets = dict[bytes, list[int]]
"""Each name with the offsets at which it stands, in the order of their first appearance."""

# Every result is searched, and `re` is fast only when a pattern starts with one rare character. Every name has a
# capital or an underscore, so we search a copy in which those are "X". The rest of a word is blank there, and
# whatever stands between words is "-".
_STAND_INS = dict.fromkeys(string.ascii_letters + string.digits, " ") | dict.fromkeys(string.ascii_uppercase + "_", "X")
_SIMPLIFIED = bytes(ord(_STAND_INS.get(chr(byte), "-")) for byte in range(256))
_END_OF_LONG_WORD = re.compile(b"(X[^-]*+(?<=%s))" % (b"[^-]" * SHORTEST_NAME))
_UNDERSCORE, _NINE = b"_9"
_LONG_WORD = re.compile(rf"\w{{{SHORTEST_NAME},}}", re.ASCII)
_LINE_START = re.compile(rf"\n(?:{LINE_NUMBER}|)")
_WORD = re.compile(r"\w(?:[\w@.-]*\w)?")
_VALUE = re.compile(r"(?<![\w.:-])(?:(?=[A-Za-z_-]{0,63}+\d)\w[\w-]{3,63}+|[A-Z]{6,12}+)(?![\w-]|[.:]\d)", re.ASCII)
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d|\d+(?:[a-z]{1,2})?\Z(?<!\d{4})|[a-z]\d+\Z")


def names_in(text: str) -> set[bytes]:
    """Returns the identifiers in snake or camel case that are too long to guess."""
    plain = text.encode("ascii", "replace")
    pieces = iter(_END_OF_LONG_WORD.split(bytearray(plain).translate(_SIMPLIFIED)))  # It is slower on `bytes`.
    words, end = set(), 0
    for before, ending in zip(pieces, pieces, strict=False):
        start = end + len(before.rstrip())
        end += len(before) + len(ending)
        words.add(plain[start:end])
    return {
        word
        for word in words
        if (_UNDERSCORE in word or not (word[1:].islower() or word.isupper())) and word[0] > _NINE
    }


def values_in(text: str) -> set[bytes]:
    """Returns the ids and codes in a text, such as `HAT069`, `5041` or a UUID."""
    return {value.encode() for value in _VALUE.findall(text) if not _DATE_OR_AMOUNT.match(value)}


def names_and_values_in(text: str) -> set[bytes]:
    return names_in(text) | values_in(text)


def offsets_of(names: Set[bytes], text: str) -> Offsets:
    """Returns where these names and values stand in a text."""
    are_long_words = all(len(name) >= SHORTEST_NAME and b"-" not in name for name in names)
    patterns = [_LONG_WORD] if are_long_words else [_LONG_WORD, _VALUE]  # The search for values is the slower one.
    matches = (match for pattern in patterns for match in pattern.finditer(text)) if names else ()
    offsets: Offsets = {}
    for start, name in sorted({(match.start(), name) for match in matches if (name := match[0].encode()) in names}):
        offsets.setdefault(name, []).append(start)
    return offsets


def words_in(text: str) -> list[str]:
    """Returns the words of a text. An address, a version or an id with hyphens is one word."""
    return _WORD.findall(text)


def lines_in(text: str) -> set[str]:
    """Lines that are too long to guess, without their numbers and indentation."""
    return {line for line in map(str.strip, unnumbered(text)) if len(line) >= SHORTEST_LINE}


def unnumbered(text: str) -> list[str]:
    """Returns the lines of `text` without the numbers that hosts put before them."""
    return _LINE_START.split(f"\n{text}")[1:]
