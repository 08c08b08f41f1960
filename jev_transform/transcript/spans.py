"""Which lines of a file a read returned. Hosts cut long files short, so that can be less than it asked for."""

import re
from typing import NamedTuple

from jev_transform.transcript.markers import is_marked
from jev_transform.transcript.messages import UNKNOWN_SPAN, WHOLE_FILE

LINE_NUMBER = r"(?:<content>)?[ \t]{0,12}+(?:Line )?\d{1,9}+[:|\t→]"
"""The pattern of what hosts put before a line of a file."""
USUAL_LIMIT = 2000
"""The number of lines at which hosts stop when the read names no limit. Some stop without a note."""
EDGE_CHARS = 3000

_NUMBER = re.compile(r"\n(?:<content>)?[ \t]{0,12}(\d{1,9})[:|\t→]")
_LAST_NUMBER = re.compile(rf".*(?={_NUMBER.pattern})", re.DOTALL)
_STOPPED = re.compile(
    r"\n[ \t]{0,4}(?:[(\[<.…]|output|warning)[^\n]{0,200}?"
    r"(?:truncat|more lines|showing lines|capped|too large|page \d)",
    re.IGNORECASE,
)
_HOLE = re.compile(r"truncated(?:\] ?| ?)(?:\.\.\.|…|\])")


class Returned(NamedTuple):
    span: tuple[int, int]
    to_end: bool
    """Nothing suggests that the file goes on after the span."""
    numbered: tuple[int, int] = (0, 0)


def returned_by_tool(result: str, asked: tuple[int, int]) -> Returned:
    if is_marked(result) or not result:  # What is left of a cut result says nothing about the original's lines.
        return Returned(asked, False)
    opening = _NUMBER.search(f"\n{result[:EDGE_CHARS]}")
    ending = _LAST_NUMBER.match(result, max(0, len(result) - EDGE_CHARS))
    stopped = is_stopped(result)
    if asked == UNKNOWN_SPAN and not (opening and ending):
        return Returned(UNKNOWN_SPAN, False)
    newlines = result.count("\n")
    first, last = asked[0], min(asked[1], asked[0] + newlines - 2 * stopped)
    numbered = (0, 0)
    # A file's own lines can start with a number too, so the numbers count only if they agree with the length.
    if opening and ending and 0 <= (steps := int(ending[1]) - int(opening[1])) <= newlines:
        first, last = max(1, int(opening[1])), int(ending[1])
        start, end = result.find("\n", opening.start()), ending.end()
        if steps and newlines - result.count("\n", 0, start) - result.count("\n", end + 1) == steps:
            numbered = (start, end)
    if asked == UNKNOWN_SPAN and first <= 1:
        return Returned((first, last), False, numbered)
    return Returned((first, last), not stopped and last < min(asked[1], first + USUAL_LIMIT - 1), numbered)


def returned_by_shell(result: str, asked: tuple[int, int]) -> Returned:
    """Returns the lines that a command showed. Any note that the shell tool dropped some voids the span."""
    if not is_marked(result) and (is_stopped(result) or _HOLE.search(result)):
        return Returned(UNKNOWN_SPAN, False)
    return Returned(asked, asked[1] == WHOLE_FILE[1])


def is_stopped(result: str) -> bool:
    """Tells whether the tool says that it has left some of its output out."""
    return _STOPPED.search(f"\n{result[:300]}\n{result[-600:]}") is not None
