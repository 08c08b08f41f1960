"""What every shape divides a result into. A piece stays whole or goes, and never stays without what it belongs to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

LONGEST_SENTENCE = 160
"""A line of prose that is longer than this is divided into its sentences."""

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_HEADING = re.compile(r"(#{1,6}) ")
_ITEM = re.compile(r"(?:[-*+]|\d{1,4}[.)]) ")
_FIELD = re.compile(r"[\w ]{1,40}: ")
_OPENS_A_RECORD = re.compile(r"(?:[-{(\[]|- (?:row|listitem|article|group)(?: \[[^\]]*\])*:)\Z")
_END_OF_SENTENCE = re.compile(r"(?<=[a-z`)]{2})[.!?](?= [A-Z`])|。")
_FENCE_OF_DATA = re.compile(r"`+ ?(?:ya?ml|json|sql|xml|text|\Z)")
_BELOW_HEADINGS = 10


class Rank(Enum):
    ESSENTIAL = auto()
    """It says what the result is, or what it came to."""
    FAILURE = auto()
    UNUSUAL = auto()
    OVERVIEW = auto()
    """It shows what else there is, as a heading does."""
    ORDINARY = auto()
    NOISE = auto()
    """It is a menu or the like, and is not worth keeping for its names."""


@dataclass(slots=True, eq=False)
class Piece:
    """Pieces cover a text from end to end. Each begins with the white space before it."""

    start: int
    end: int
    text: str
    """Without that white space."""
    unit: str = "line"
    """What a gap mark calls it. A piece with no unit is not counted."""
    parent: "Piece | None" = None
    needs: tuple["Piece", ...] = ()
    """What else stays with it, such as its closing bracket and the fields that identify it."""
    rank: Rank = Rank.ORDINARY
    is_prose: bool = False
    """It is part of a page or a document, and not of a record."""
    is_code: bool = False
    """It stands in such a document's block of code."""


def lines_of(text: str, start: int = 0, end: int | None = None) -> list[Piece]:
    """Returns a piece for each line that is not blank."""
    lines = []
    for match in _LINE.finditer(text, start, len(text) if end is None else end):
        lines.append(Piece(start, start := match.end(), match[0]))
    return lines


def follows_blank(line: Piece, text: str) -> bool:
    return text.count("\n", line.start, line.end - len(line.text)) > 1


def is_heading(line: Piece) -> bool:
    return line.rank is Rank.OVERVIEW and line.text.startswith("#")


def nest(lines: list[Piece], text: str) -> list[Piece]:
    """Puts each line under its heading, under the line from which it is indented, or under its table's header."""
    above: list[tuple[int, Piece]] = []
    fence, previous = "", None
    for line in lines:
        if line.text.startswith("```") and line.text.count("```") == 1:
            fence = "" if fence else line.text
        line.is_code = bool(fence)
        depth = _BELOW_HEADINGS + 2 * _indent(line, text) + bool(_ITEM.match(line.text))
        if fence and not _FENCE_OF_DATA.match(fence):
            depth = _BELOW_HEADINGS  # Source code has no records, and the lines above would only take room.
        elif not fence and (heading := _HEADING.match(line.text)):
            depth, line.rank = len(heading[1]), Rank.OVERVIEW
        elif previous and _continues(line, previous, text):
            depth += 1
        while above and above[-1][0] >= depth:
            above.pop()
        line.parent = above[-1][1] if above else None
        if previous and line.parent is previous and _OPENS_A_RECORD.match(previous.text):
            previous.needs = (line,)
        above.append((depth, line))
        previous = line
    return lines


def in_sentences(lines: list[Piece]) -> Iterator[Piece]:
    """Divides the long lines of prose. The first sentence of an item says what the item is, so the others need it."""
    for line in lines:
        line.unit, line.is_prose = ("row", False) if line.text.startswith("|") else (line.unit, True)
        yield line
        if len(line.text) <= LONGEST_SENTENCE or line.rank is not Rank.ORDINARY or not line.is_prose:
            continue
        whole, offset = line.text, line.end - len(line.text)
        ends = [*(match.end() for match in _END_OF_SENTENCE.finditer(whole, 0, len(whole) - 1)), len(whole)]
        if len(ends) > 1:
            line.end, line.text, line.unit = offset + ends[0], whole[: ends[0]], "sentence"
        parent = line if _ITEM.match(whole) else line.parent
        for start, end in pairwise(ends):
            yield Piece(offset + start, offset + end, whole[start:end].lstrip(), "sentence", parent, is_prose=True)


def _indent(line: Piece, text: str) -> int:
    first = line.end - len(line.text)
    return first - max(text.rfind("\n", line.start, first) + 1, line.start)


def _continues(line: Piece, previous: Piece, text: str) -> bool:
    """Tells whether the line is a further row of a table, or a further field of a record that has no brackets."""
    are_rows = line.text.startswith("|") and previous.text.startswith("|")
    are_fields = _FIELD.match(line.text) and _FIELD.match(previous.text) and not _indent(line, text)
    return bool(are_rows or are_fields) and not follows_blank(line, text)
