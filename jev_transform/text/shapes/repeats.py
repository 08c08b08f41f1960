"""Lines that nearly all say the same with other figures. They are a log, though they have no times."""

import re

from jev_transform.text.shapes import logs
from jev_transform.text.shapes.pieces import Piece, lines_of, nest

LINES_OF_A_KIND = 8

_FIGURE = re.compile(r"\d+")


def pieces(text: str) -> list[Piece] | None:
    """Divides a text that has few kinds of line for its length."""
    sample = text[: logs.SAMPLE_CHARS].split("\n")
    if LINES_OF_A_KIND * len({_FIGURE.sub("", line) for line in sample}) > len(sample):
        return None
    return logs.ranked(nest(lines_of(text), text))
