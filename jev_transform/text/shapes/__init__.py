"""Stand-ins for results that are not source code. The content of a result decides its shape.

A shape is a module with one function, `pieces`, which divides a text or returns None. To add one, list it below.
"""

import re
from bisect import bisect_right
from collections.abc import Callable

from jev_transform.evidence.data import shows_files
from jev_transform.evidence.quotes import offsets_of
from jev_transform.evidence.signals import Signals
from jev_transform.text.framing import frame_of, tool_notes, without_numbers
from jev_transform.text.lines import line_at, starts_of_lines
from jev_transform.text.shapes import hits, html, logs, pages, records, repeats, tables, trees
from jev_transform.text.shapes.choosing import Choice
from jev_transform.text.shapes.pieces import Piece, Rank
from jev_transform.text.shapes.skimming import LARGEST_TO_DIVIDE, skimmed
from jev_transform.text.shapes.writing import written
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Call, Kind

Shape = Callable[[str], list[Piece] | None]

OF_ANY_RESULT: tuple[Shape, ...] = (records.pieces, tables.pieces, logs.pieces)
UNLESS_CODE: tuple[Shape, ...] = (html.pieces, hits.pieces, trees.pieces, pages.pieces, repeats.pieces)
"""Source code can look like these, so they are not tried on files or on what commands print."""

_MARKUP = re.compile(
    r".{0,500}?</?(?:html|head|body|div|span|a|p|[uo]l|li|nav|main|section|header|footer|form|button|label|select|svg"
    r"|script|style|table|t[rdh]|tbody|thead|h[1-6]|title|pre|code|[A-Z][a-z]+)(?![\w-])"
)
"""A line with such a tag is part of a page, and is not a wrapper that a tool has put round one."""


def by_shape(entry: Entry, signals: Signals, budget: int, opening: int) -> tuple[str, int] | None:
    """Returns what stays of a result and how many characters are missing, or None if it has no shape that we know.

    `budget` is for the pieces with fresh names, and `opening` is for the first of the others.
    """
    call, trace = entry.call, signals.traces[entry]
    if len(call.result) > LARGEST_TO_DIVIDE:
        return skimmed(call.result, signals.said_words, opening)
    text = without_numbers(call.result) if call.numbered[1] else call.result
    may_be_code = shows_files(call) or call.kind in (Kind.COMMAND, Kind.SEARCH, Kind.EDIT)
    shapes = OF_ANY_RESULT if may_be_code else OF_ANY_RESULT + UNLESS_CODE
    if not (pieces := next(filter(None, (shape(text) for shape in shapes)), None)):
        return None
    choice, lines = Choice(pieces), _Lines(text, call.result)
    choice.take_rank(Rank.ESSENTIAL)
    if not trace.superseded:
        choice.take_named(signals.said_words)
        choice.take_rank(Rank.FAILURE)
        choice.take_rank(Rank.UNUSUAL)
    choice.take_names(offsets_of(trace.fresh, text), signals, budget)
    if not (trace.superseded or (shows_files(call) and call.kind is Kind.READ)):  # A file reports no outcome.
        choice.take_rank(Rank.OVERVIEW)
    choice.take_opening(opening - sum(piece.end - piece.start for piece in choice.kept))
    if not choice.kept or not _keep_frame(choice, call, lines):
        return None
    kept, size = written(pieces, choice.kept, lines.original)
    return kept, len(call.result) - size


class _Lines:
    """Translates between a result and its copy without the numbers that a host puts before each line."""

    def __init__(self, bare: str, result: str) -> None:
        self._result, self._bare = result, bare
        self._own, self._theirs = [*starts_of_lines(bare), len(bare) + 1], [*starts_of_lines(result), len(result) + 1]

    def original(self, start: int, end: int) -> str:
        return self._result[start and self._in_result(start) : self._in_result(end)]

    def line_of(self, piece: Piece) -> int:
        """Returns the offset in the result of the line in which a piece ends."""
        return self._theirs[bisect_right(self._own, piece.end) - 1]

    def last_character(self, line: int) -> int:
        """Takes the offset of a line in the result, and returns that of its last character in the copy."""
        start = self._own[bisect_right(self._theirs, line) - 1]
        return start + len(line_at(self._bare, start).rstrip()) - 1

    def _in_result(self, offset: int) -> int:
        following = bisect_right(self._own, offset)
        return self._theirs[following] - (self._own[following] - offset)


def _keep_frame(choice: Choice, call: Call, lines: _Lines) -> bool:
    """Keeps the tool's notes, and the wrappers of what stays. Tells whether that could be done."""
    has_sections = call.kind is Kind.COMMAND or len(call.paths) > 1
    frame, tags = frame_of(call, 0, set(map(lines.line_of, choice.kept)), with_headers=has_sections)
    wrappers = {start for start in frame if has_sections or not _MARKUP.match(call.result, start)}
    choice.require(choice.piece_at(lines.last_character(start)) for start in tool_notes(call) | wrappers)
    return all(map(_MARKUP.match, tags.values()))
