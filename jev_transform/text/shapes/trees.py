"""Page trees, YAML and schemas: each line with the lines that it stands under. A page keeps its title and headings."""

import re
from collections import defaultdict

from jev_transform.text.shapes.pieces import Piece, Rank, lines_of, nest
from jev_transform.text.shapes.unusual import odd_ones

FEWEST_LINES = 10
SAMPLE_CHARS = 20_000

_NODE = re.compile(r"""^[ \t]*+(?:- [\w/<]++(?::|\s["'\[]|\r?$)|"?[\w -]{1,40}"?:(?: |\r?$)|uid=|\[\d+\] ?\w)""", re.M)
_SCHEMA = re.compile(r"^CREATE TABLE ", re.MULTILINE | re.IGNORECASE)
_ROLE = r"(?:- |uid=\S+ |\[\d+\] ?)?"
_TITLE = re.compile(rf"{_ROLE}(?:(?i:page url|page title):|RootWebArea )")
_HEADING = re.compile(rf"{_ROLE}(?:heading|columnheader) |(?i:CREATE TABLE )")
_ALERT = re.compile(rf"{_ROLE}(?:alert|alertdialog|dialog)\b")
_MENU = re.compile(rf"""{_ROLE}(?:navigation|banner|contentinfo|menubar)\b|.{{0,30}}"[^"]{{0,40}}[Cc]ookie""")
_FIELD = re.compile(r"""(?:- )?"?([\w -]{1,40})"?: (.*)""")


def pieces(text: str) -> list[Piece] | None:
    """Divides a text in which most lines are nodes or fields, or one that defines tables."""
    sample = text[:SAMPLE_CHARS]
    nodes = len(_NODE.findall(sample))
    if not (_SCHEMA.search(sample) or (nodes >= FEWEST_LINES and 2 * nodes > sample.count("\n"))):
        return None
    lines = nest(lines_of(text), text)
    columns: dict[str, list[tuple[Piece, str]]] = defaultdict(list)
    for line in lines:
        line.rank = _rank_of(line)
        if line.rank is Rank.ORDINARY and (field := _FIELD.match(line.text)):
            columns[field[1]].append((line, field[2]))
    for column in columns.values():
        for at in odd_ones([value for _, value in column]):
            column[at][0].rank = Rank.UNUSUAL
    return lines


def _rank_of(line: Piece) -> Rank:
    above = line.parent.rank if line.parent else None
    if _TITLE.match(line.text):
        return Rank.ESSENTIAL
    if above is Rank.NOISE or _MENU.match(line.text):
        return Rank.NOISE
    if above is Rank.FAILURE or _ALERT.match(line.text):
        return Rank.FAILURE
    is_outermost_field = line.parent is None and _FIELD.match(line.text) and not line.text.startswith("- ")
    return Rank.OVERVIEW if _HEADING.match(line.text) or is_outermost_field else line.rank
