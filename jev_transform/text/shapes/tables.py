"""Tables and CSV: the header, the count, and rows under their own header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from jev_transform.text.notable import is_failure
from jev_transform.text.shapes.pieces import Piece, Rank, follows_blank, lines_of, nest
from jev_transform.text.shapes.unusual import odd_ones

FEWEST_ROWS = 3
FEWEST_WITH_NO_HEADER = 30
"""So many rows of CSV are a table, whatever the first one looks like. Tools also use tabs in their reports."""
LEAST_SHARE = 0.7
"""This share of a result has to be rows, and this share of a table's rows must have its usual number of cells."""
SAMPLE_CHARS = 30_000
ALIGNED = "  "
DRAWN = ("|", "│")
DELIMITERS = (*DRAWN, "\t", ",", ";", ALIGNED)

_RULE = re.compile(r"[-=+|: \u2500-\u257f]{3,}\Z")
_BORDER = re.compile(r"[-=\u2500-\u2501\u2550]")
_SPACES = re.compile(r" {2,}")
_NOT_A_NAME = re.compile(r"[\x1b\t:;={}\"']|\(\Z|\A(?!\d{4}(?:-\d\d)?\Z)\d|(?:\S+ ){6}")
"""No column is called by a figure, a sentence or a piece of code."""
_NOT_A_HEADER = re.compile(r"[:={}]")
_CODE = re.compile(r"[={}]|\w\(|\A\S+:\d+:|\d:\d\d,\d")
"""Source code, a hit of a search, or a time in a log."""

_Row = tuple[Piece, list[str]]


def pieces(text: str) -> list[Piece] | None:
    """Divides a text that is mostly tables, with any one delimiter."""
    sample = text[:SAMPLE_CHARS]
    for delimiter in DELIMITERS:
        if _may_divide(sample, delimiter) and _divided(sample, delimiter):
            return _divided(text, delimiter, ranks=True)
    return None


def _may_divide(text: str, delimiter: str) -> bool:
    """Most results are source code, which this rules out at little cost."""
    fewest = (text.count("\n") + 1) / 3
    if text.count(delimiter) <= fewest:
        return False
    rows = [line for line in map(str.strip, text.split("\n")) if delimiter in line[:-1]]
    return len(rows) > fewest and (delimiter in DRAWN or not all(map(_NOT_A_HEADER.search, rows)))


def _divided(text: str, delimiter: str, *, ranks: bool = False) -> list[Piece] | None:
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error:
        return None
    tables = [table for table in _runs(rows, text) if _is_table(table, delimiter)]
    rules = sum(row.end - row.start for row, _ in rows if _is_rule(row))
    if not tables or sum(row.end - row.start for table in tables for row, _ in table) < LEAST_SHARE * (
        len(text) - rules
    ):
        return None
    found = [row for row, _ in rows]
    if ranks:
        _rank(nest(found, text), tables)
    return found


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Returns each line with its cells. A quoted cell of a CSV file can take several lines."""
    lines = lines_of(text)
    if delimiter == ALIGNED:
        yield from ((line, _SPACES.split(line.text)) for line in lines)
        return
    if delimiter in DRAWN:
        yield from ((line, [cell.strip() for cell in line.text.split(delimiter)]) for line in lines)
        return
    reader, first = csv.reader((line.text for line in lines), delimiter=delimiter), 0
    for cells in reader:
        row, last = lines[first], lines[reader.line_num - 1]
        row.end, row.text, first = last.end, text[row.end - len(row.text) : last.end], reader.line_num
        yield row, [cell.strip() for cell in cells]


def _runs(rows: list[_Row], text: str) -> Iterator[list[_Row]]:
    """Returns each run of lines with several cells. One that a rule sets off from the next rows begins a new run."""
    run: list[_Row] = []
    for at, (row, cells) in enumerate(rows):
        if _is_rule(row):
            if at and (follows_blank(row, text) or _is_rule(rows[at - 1][0])):  # It is the top of another box.
                yield run
                run = []
            continue
        is_row = len(cells) > 1
        is_header = 0 < at < len(rows) - 2 and _is_rule(rows[at + 1][0]) and not _is_rule(rows[at - 1][0])
        is_header = is_header and len(rows[at + 2][1]) > 1 and not _is_rule(rows[at + 2][0])
        if not is_row or is_header or follows_blank(row, text) or (len(run) == 1 and len(cells) > len(run[0][1]) + 1):
            yield run
            run = []
        run += [(row, cells)] if is_row else []
    yield run


def _is_rule(line: Piece) -> bool:
    return _RULE.match(line.text) is not None and _BORDER.search(line.text) is not None


def _is_table(run: list[_Row], delimiter: str) -> bool:
    if len(run) < FEWEST_ROWS:
        return False
    names = list(filter(None, run[0][1]))
    is_drawn = delimiter in DRAWN and len(run[0][1]) > 2
    is_header = len(names) > 1 and (is_drawn or not any(map(_NOT_A_NAME.search, names)))
    is_long = len(run) >= FEWEST_WITH_NO_HEADER and len(names) > 1 and delimiter in ",;"
    is_header = is_header or (is_long and not _CODE.search(run[1][0].text))
    return is_header and max(Counter(len(cells) for _, cells in run).values()) >= LEAST_SHARE * len(run)


def _rank(lines: list[Piece], tables: list[list[_Row]]) -> None:
    for line in lines:  # What is not a row is a caption, a count or a rule.
        line.rank, line.unit = (Rank.ORDINARY, "") if _is_rule(line) else (Rank.OVERVIEW, "line")
    lines[-1].rank = Rank.ESSENTIAL
    before = dict(zip(lines[1:], lines, strict=False))
    for (header, _), *rows in tables:
        caption = before.get(header)
        header.rank, header.needs = Rank.ESSENTIAL, (caption,) if caption and caption.rank is Rank.OVERVIEW else ()
        header.parent = None if header.parent and header.parent.rank is not Rank.OVERVIEW else header.parent
        for row, _ in rows:
            row.parent, row.unit, row.rank = header, "row", Rank.ORDINARY
        for column in zip_longest(*(cells[: len(rows[0][1])] for _, cells in rows), fillvalue=""):
            for at in odd_ones(column):
                rows[at][0].rank = Rank.FAILURE if is_failure(rows[at][0].text) else Rank.UNUSUAL
        if rows[-1][0].text.lstrip("|│ *").lower().startswith(("total", "sum")):
            rows[-1][0].rank = Rank.ESSENTIAL
