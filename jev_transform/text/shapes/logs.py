"""Logs: what is unusual, and the end."""

import re

from jev_transform.text.notable import is_failure, is_notable, uncoloured
from jev_transform.text.shapes.pieces import Piece, Rank, lines_of, nest
from jev_transform.text.shapes.unusual import odd_ones

FEWEST_LINES = 10
LAST_LINES = 3
LONGEST_LAST_LINE = 300
SAMPLE_CHARS = 20_000
LEVELS = ("TRACE", "DEBUG", "INFO", "NOTICE", "WARN", "WARNING", "ERROR", "FATAL")

_END_OF_TIME = re.compile(r":\d\d:\d\d")
_STAMP = re.compile(
    rf".{{0,40}}?\d\d:\d\d:\d\d|\W{{0,3}}(?:\d\S{{0,30}} )?\W?(?:{'|'.join(LEVELS)})\b|.{{0,40}}\blevel=\w"
)
# The status of a request is the one number that says what kind of line this is.
_VARYING = re.compile(r'((?:" |status[=: ]|-> )[1-5]\d\d\b)|(?<![\w.:/-])[^\W\d]*+[\d/][\w.:/-]*+|\d++')


def pieces(text: str) -> list[Piece] | None:
    """Divides a text in which most lines begin with a time or a level."""
    start = uncoloured(text[:SAMPLE_CHARS])
    if len(_END_OF_TIME.findall(start)) + sum(map(start.count, (*LEVELS, "level="))) < FEWEST_LINES:
        return None  # This rules out most results at little cost.
    # The indented lines of a stack trace have no time.
    sample = [line for line in start.split("\n") if line[:1].strip()]
    stamped = sum(_STAMP.match(line) is not None for line in sample)
    if stamped < FEWEST_LINES or 2 * stamped <= len(sample):
        return None
    return ranked(nest(lines_of(text), text))


def ranked(lines: list[Piece]) -> list[Piece]:
    """Ranks the first line of each kind that reports a failure or is rare, and the last lines."""
    kinds = [_VARYING.sub(r"\1", uncoloured(line.text)) for line in lines]
    rare = {kinds[at] for at in odd_ones(kinds, lambda kind: " ".join(kind.split(maxsplit=1)[:1]))}
    seen = set()
    for line, kind in zip(lines, kinds, strict=True):
        if kind not in seen and (kind in rare or is_notable(kind)):
            line.rank = Rank.FAILURE if is_failure(kind) else Rank.UNUSUAL
        seen.add(kind)
    for line in lines[-LAST_LINES:]:
        line.rank = Rank.ESSENTIAL if len(line.text) <= LONGEST_LAST_LINE else line.rank
    return lines
