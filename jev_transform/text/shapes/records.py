"""JSON, and Python's printed form of it: the short fields round the bulk, and values with their own record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from jev_transform.text.notable import is_failure
from jev_transform.text.shapes.brackets import Member, value_at
from jev_transform.text.shapes.pieces import Piece, Rank, lines_of
from jev_transform.text.shapes.unusual import FEWEST_NEIGHBOURS, most_of_a_rare_kind, odd_ones

SHORT = 300
"""A field, a row or a list of this many characters is no part of the bulk."""
LONGEST_OUTCOME = 1000
MOST_FIELDS = 40
"""An object with more fields than this is a list of records by their keys."""
MOST_IDENTIFIERS = 3
MOST_FALSE_STARTS = 5

_START = re.compile(r"""^ ?(?:[A-Z][\w ]{0,30}: )?(?=\{|\[(?:\s*+[\[{("']|\s*+-?[\d.]++,|[\w.]++\())""", re.MULTILINE)
_LINE_OF_STRING = re.compile(r"(?:[^\\]++|\\[^n])*+(?:\\n)*+")
_IDENTIFIERS = [
    re.compile(pattern)
    for pattern in (
        r"(?i:_?id|uuid|key|number|identifier|sku)\Z",
        r"(?i:name|title|url|link|href|path)\Z",
        r".*(?:[_-](?i:id|number|no|key|name)|[a-z](?:Id|ID|Number|Name))\Z",
    )
]
_OUTCOME = re.compile(
    r"status|state\Z|error|success|\Aok\Z|reason|warning|code\Z|confirm|total|count\Z|cursor|more|next|truncated",
    re.IGNORECASE,
)
_OUTPUT = re.compile(r"(?:std)?(?:out|err)|log|trace")
_ADDRESS = re.compile(r"""["']https?:""")

_Columns = dict[tuple[str, ...], list[Member]]
"""The members that have the same place in their records, by the keys that lead to them."""


def pieces(text: str) -> list[Piece] | None:
    """Divides a text that is mostly one value, or one a line. Other lines may stand round them."""
    values = _values_in(text)
    if 2 * sum(value.size for value in values) <= len(text):
        return None
    columns: _Columns = defaultdict(list)
    for value in values:
        _gather(value, (), columns)
    unique = {each for column in columns.values() if _all_differ(column) for each in column}
    for path, column in columns.items():
        _rank_unusual(column, len(columns[path[:-1]]))
        for member in column:
            member.needs = (*member.needs, *_companions(member, unique))
            _rank_hit(member)
    for value in values if len(values) < FEWEST_NEIGHBOURS else ():
        _rank_envelope(value)
    if len(values) >= FEWEST_NEIGHBOURS and values[-1].size <= SHORT:  # One a line, they are often a log.
        _rank_envelope(values[-1], is_outcome=True)
    found: list[Piece] = []
    for value in values:
        found += [*_lines_round(text, found, value.start), *_flattened(value)]
    return found + _lines_round(text, found, len(text))


def _values_in(text: str) -> list[Member]:
    values, end, false_starts = [], 0, 0
    while false_starts < MOST_FALSE_STARTS and (match := _START.search(text, end)):
        if (value := value_at(text, match.end())) and value.closing:
            value.start = end + len(text[end : value.start].rstrip())
            values.append(value)
            end = value.closing.end
        else:
            false_starts, end = false_starts + 1, match.end() + 1
    return values


def _lines_round(text: str, before: list[Piece], end: int) -> list[Piece]:
    lines = lines_of(text, before[-1].end if before else 0, end)
    for line in lines[:3] + lines[-3:]:
        line.rank = Rank.OVERVIEW
    return lines


def _gather(member: Member, path: tuple[str, ...], columns: _Columns) -> None:
    columns[path].append(member)
    members = member.members or []
    is_row = _is_row(member)
    for at, each in enumerate(members):
        _gather(each, (*path, str(at) if is_row else each.key if len(members) <= MOST_FIELDS else ""), columns)


def _is_row(member: Member) -> bool:
    """Tells whether its items have their meaning from their places, as in a row of a table or in a date."""
    is_in_list = member.unit == "item" and member.parent is not None
    is_list = bool(member.members and not member.members[0].key)
    return is_list and (is_in_list or member.text.endswith("(")) and len(member.members or ()) <= MOST_FIELDS


def _all_differ(column: list[Member]) -> bool:
    return len({each.value for each in column}) == len(column) > 1


def _rank_unusual(column: list[Member], records: int) -> None:
    is_rare_field = records >= FEWEST_NEIGHBOURS and len(column) <= most_of_a_rare_kind(records)
    for at in range(len(column)) if is_rare_field else odd_ones([each.value for each in column]):
        column[at].rank = Rank.FAILURE if is_failure(column[at].text[:SHORT]) else Rank.UNUSUAL


def _companions(member: Member, unique: set[Member]) -> list[Piece]:
    """Returns what has to stay with any part of an object or a list."""
    if not member.closing or not (members := member.members):
        return [member.closing] if member.closing else []
    if _is_row(member):
        cells = [each for each in members if each.value or each.text.endswith("(")]
        return [member.closing, *(cells if member.size <= SHORT else cells[:1])]
    if not members[0].key:  # The first of a list of rows may be their header.
        return [member.closing, *(members[:1] if _is_row(members[0]) and members[0].size <= SHORT else ())]
    found = _identifiers(members)
    if not found and (member.unit == "item" and member.parent):
        found = next(filter(None, (_identifiers(each.members or []) for each in members)), [])
    if member.unit == "item" and unique.isdisjoint(found):
        short = [each for each in members if each.value and each.size <= SHORT]
        found += [each for each in short if each in unique][:1] or (short[:1] if member.parent else [])
    return [member.closing, *found]


def _identifiers(members: list[Member]) -> list[Member]:
    named = [each for each in members if _place_as_identifier(each.key) is not None and each.size <= SHORT]
    return sorted(named, key=lambda each: _place_as_identifier(each.key) or 0)[:MOST_IDENTIFIERS]


@lru_cache(maxsize=1024)
def _place_as_identifier(key: str) -> int | None:
    return next((place for place, pattern in enumerate(_IDENTIFIERS) if pattern.match(key[-SHORT:])), None)


def _rank_hit(member: Member) -> None:
    """A record with a title and an address is a search hit."""
    if member.key in ("title", "name") and isinstance(record := member.parent, Member) and record.unit == "item":
        links = ("url", "link", "href") if member.key == "title" else ("url",)
        address = [each for each in record.members or () if each.key in links and _ADDRESS.match(each.value)]
        if address and len(record.members or ()) <= MOST_FIELDS // 4:
            member.rank, member.needs = Rank.ESSENTIAL, (*member.needs, address[0])


def _rank_envelope(member: Member, *, is_outcome: bool = False) -> None:
    """Ranks the fields that stand outside every long list."""
    members = member.members or []
    is_list = len(members) > 1 and (not members[0].key or len(members) > MOST_FIELDS)
    is_bulk = is_list and member.size > (LONGEST_OUTCOME if is_outcome else SHORT)
    for each in members:
        tells_outcome = (is_outcome and member.size <= LONGEST_OUTCOME) or _OUTCOME.search(each.key) is not None
        if is_bulk and not (each.value and tells_outcome and len(members) <= 4 * MOST_FIELDS):
            continue
        if each.members:
            _rank_envelope(each, is_outcome=tells_outcome)
        elif each.size <= (LONGEST_OUTCOME if tells_outcome else SHORT) and each.rank is Rank.ORDINARY:
            each.rank = Rank.ESSENTIAL if tells_outcome else Rank.OVERVIEW


def _flattened(member: Member) -> Iterator[Piece]:
    yield member
    if len(member.value) > LONGEST_OUTCOME and member.value.count("\\n") > 2:
        yield from _lines_of_string(member)
    for each in member.members or ():
        yield from _flattened(each)
    if member.closing:
        yield member.closing


def _lines_of_string(member: Member) -> list[Piece]:
    """Divides a document that stands in a string. The member keeps only its key and its opening quote."""
    whole, offset = member.text, member.end - len(member.text)
    first = whole.rindex(member.value) + 1
    last = first + len(member.value) - 2
    found = (match for match in _LINE_OF_STRING.finditer(whole, first, last) if match[0])
    lines = [
        Piece(offset + match.start(), offset + match.end(), match[0], parent=member, is_prose=True) for match in found
    ]
    for line in lines:
        line.rank = Rank.UNUSUAL if _OUTPUT.match(member.key) and is_failure(line.text) else Rank.ORDINARY
    lines[0].rank = lines[-1].rank = Rank.OVERVIEW if _is_outside_lists(member) else Rank.ORDINARY
    closing = Piece(offset + last, member.end, whole[last:], "", member)
    member.end, member.text, member.needs = offset + first, whole[:first], (closing,)
    return [*lines, closing]


def _is_outside_lists(member: Piece) -> bool:
    return member.parent is None or (member.unit == "field" and _is_outside_lists(member.parent))
