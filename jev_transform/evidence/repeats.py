"""What a newer result means for an older one: it replaces it, vouches for it, or has nothing to do with it."""

import re

from jev_transform.evidence.data import is_data
from jev_transform.evidence.quotes import lines_in, values_in
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import UNKNOWN_SPAN, Kind
from jev_transform.transcript.paths import is_rooted

LONGEST_STUB = 500

_BETWEEN_VALUES = re.compile(r"""\n|\\n|, ?(?=["'{])""")
_UNCHANGED = re.compile(
    r"unchanged|not (?:been )?(?:changed|modified)|no changes?|already (?:been )?read"
    r"|(?:earlier|previous) (?:read|result)",
    re.IGNORECASE,
)


def says_unchanged(newer: Entry, older: Entry) -> bool:
    """Tells whether a second read only points at the first, which is then the model's only copy."""
    text = newer.call.result
    return len(text) < LONGEST_STUB and not is_as_long(newer, older) and _UNCHANGED.search(text) is not None


def repeats(newer: Entry, older: Entry, edited_between: bool) -> bool:
    """Tells whether the same call, made again, replaces the older result."""
    if is_data(newer.call) or (newer.call.kind is Kind.COMMAND and not newer.call.command):
        return is_as_long(newer, older) and _has_content_of(newer.call.result, older.call.result)
    return is_as_long(newer, older) and (not newer.paths or edited_between or _is_same_file(newer, older))


def covers(newer: Entry, older: Entry, edited_between: bool) -> bool:
    """Tells whether the newer result has every line of the file that the older one has."""
    (first, last), (old_first, old_last) = newer.call.span, older.call.span
    if older.call.kind is not Kind.READ or len(older.paths) != 1 or not first or not is_as_long(newer, older):
        return False
    if older.call.span == UNKNOWN_SPAN:
        has_lines = first == 1 and newer.call.to_end
    else:  # A file can end sooner than before only if it was edited, or if the older read merely asked for more.
        ends_sooner = newer.call.to_end and last >= old_first and (edited_between or bool(older.call.command))
        has_lines = first <= old_first and (old_last <= last or ends_sooner)
    return has_lines and (edited_between or _is_same_file(newer, older))


def overlaps(newer: Entry, older: Entry) -> bool:
    (first, last), (old_first, old_last) = newer.call.span, older.call.span
    return len(newer.paths) == 1 and first <= old_last and old_first <= last


def is_as_long(newer: Entry, older: Entry) -> bool:
    return 2 * newer.tokens >= older.tokens


def _has_content_of(newer: str, older: str) -> bool:
    """A tool that keeps a cursor gives another page for the same call. Only the content shows that."""
    own = set(_BETWEEN_VALUES.split(older))
    shared = own.intersection(_BETWEEN_VALUES.split(newer))
    has_most = 2 * len(shared) > len(own) and 2 * sum(map(len, shared)) > sum(map(len, own))
    ids = values_in(older)
    return has_most and 2 * len(ids & values_in(newer)) >= len(ids)


def _is_same_file(newer: Entry, older: Entry) -> bool:
    """Some shells stay in the folder of an earlier `cd`, so a relative path there also needs the text to agree."""
    if all(not each.call.command or all(map(is_rooted, each.call.paths)) for each in (newer, older)):
        return True
    own = lines_in(older.call.result)
    return newer.call.result == older.call.result or 2 * len(own & lines_in(newer.call.result)) > len(own)
