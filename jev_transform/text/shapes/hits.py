"""Search hits: every title and address."""

import re
from itertools import pairwise

from jev_transform.text.shapes.pieces import Piece, Rank, in_sentences, lines_of, nest

FEWEST_HITS = 2
FIRST_LINES = 8
"""The first address stands within this many lines."""
LINES_TO_TITLE = 4
LONGEST_TITLE = 300

_LEAD = r"(?:[-*#]{1,6} |\[?\d{1,3}[.)\]] )?\**"
_ADDRESS = re.compile(rf"{_LEAD}(?:(?i:url|link|source|href)\**: ?\**\s?)?[<(]?https?://\S+\Z")
_TITLE_WITH_ADDRESS = re.compile(
    rf"{_LEAD}\[[^\]]{{1,300}}\]\(https?://|(?:#{{1,6}} |\[?\d{{1,3}}[.)\]] ).{{1,200}}[ (]https?://"
)
_TITLE = re.compile(rf"{_LEAD}(?i:title)\**:")


def pieces(text: str) -> list[Piece] | None:
    """Divides a text in which titles and addresses take turns with what was found there."""
    lines = lines_of(text) if "http" in text else []
    hits = [hit for at in range(len(lines)) if (hit := _hit_at(lines, at))]
    are_titled = [hit for hit in hits if _TITLE.match(lines[hit[0]].text) or _TITLE.match(lines[hit[1]].text)]
    hits = are_titled if len(are_titled) >= FEWEST_HITS else hits
    # The links of a menu follow one another with nothing between them.
    bare = sum(after[0] == before[0] + 1 for before, after in pairwise(hits))
    if len(hits) < FEWEST_HITS or hits[0][0] >= FIRST_LINES or 4 * bare > len(hits):
        return None
    for (first, last), (end, _) in zip(hits, [*hits[1:], (len(lines), 0)], strict=True):
        title = lines[first]
        for line in nest(lines[first + 1 : end], text):
            line.parent, line.rank = line.parent or title, Rank.ORDINARY
        title.rank, title.needs = Rank.ESSENTIAL, (lines[last],)
        lines[last].parent, lines[last].rank = None, Rank.ESSENTIAL
    return list(in_sentences(lines))


def _hit_at(lines: list[Piece], at: int) -> tuple[int, int] | None:
    """Returns the first and the last of the lines that name a hit, if this line has its address."""
    line = lines[at].text
    if "http" not in line:
        return None
    if not _ADDRESS.match(line):
        return (at, at) if _TITLE_WITH_ADDRESS.match(line) else None
    for title in range(at - 1, max(at - LINES_TO_TITLE, 0) - 1, -1):
        if _ADDRESS.match(lines[title].text):
            break
        if _TITLE.match(lines[title].text):
            return title, at
    if at + 1 < len(lines) and _TITLE.match(lines[at + 1].text):
        return at, at + 1
    return (at - 1, at) if at and len(lines[at - 1].text) <= LONGEST_TITLE else (at, at)
