"""The notes left where output was cut. A marker stands alone: it never points at another result."""

import re
from typing import NamedTuple

from jev_transform.transcript.messages import ONLY_READS, Call, well_formed

ID_LENGTH = 8
RECALL_TOOL = "jev_recall"
RECALL_DESCRIPTION = (
    "Returns earlier parts of this conversation that you no longer see, exactly as they were. Give the id in a "
    "[jev: ...] marker for that result, or the id and some words for only its matching lines. Give words alone to "
    "search all that was cut, folded or summarised: results, inputs, and what you and the user said."
)
GAP = "[...]"
FOLDED = "are folded"
RECORD = "[jev: the steps after this call"
"""How the record of a fold begins."""
STATE = "[jev: state] "
"""How a record begins each line that tells the state of the work."""
REFUSED = "jev-compaction refused this call, and nothing was changed"

_GAP = re.compile(r"\[\.\.\.(?: \d[\w ,]{0,80})?\]")
_MARKER = re.compile(r"\[jev: this call ran; [^\n]{1,200}\]\Z")
_RECALL_ID = re.compile(rf'jev_recall "([0-9a-f]{{{ID_LENGTH}}})"')
_ID_AND_PAGE = re.compile(rf"([0-9a-f]{{{ID_LENGTH}}})(?:[: ](\d{{1,6}}))?")
_PAGE = re.compile(r"\n\[jev: page (\d{1,6}) of (\d{1,6})[^\n]{0,80}\]\s*\Z")
_MISSING = re.compile(r"(\d{1,12}) chars")
_LONGEST_MARKER = 250


class PageSize(NamedTuple):
    """The most that a tool may return before the host cuts it short."""

    bytes: int = 50_000
    lines: int = 1_990


def with_marker(kept: str, missing: int, call: Call, recall_id: str | None) -> str:
    """Returns `kept`, and a line that says that the call ran, how much is missing and how to get it back."""
    losses = [f"{missing} chars"] if missing or not call.attachments else []
    losses += [f"{call.attachments} attached file(s)"] if call.attachments else []
    if recall_id:
        way_back = f'; jev_recall "{recall_id}" restores them'
    else:  # A deployment or a refund must not be repeated just to see its output.
        way_back = "; run the tool again to see them" if call.kind in ONLY_READS else ""
    marker = f"[jev: this call ran; {' and '.join(losses)} cut{way_back}]"
    return well_formed(f"{kept}\n{marker}" if kept else marker)


def spelt_out(stand_in: str) -> str:
    """Returns the stand-in with a marker that a small model cannot take for a part of the result."""
    return f"{stand_in[:-1]}. This note is not the result: do not guess what is missing]"


def fold_marker(calls: int, missing: int, fold_id: str | None) -> str:
    way_back = f'; jev_recall "{fold_id}" lists them' if fold_id else ""
    return f"[jev: this call ran; {calls} later call(s) {FOLDED}, {missing} chars cut{way_back}]"


def report_marker(missing: int, recall_id: str | None) -> str:
    way_back = f'; jev_recall "{recall_id}" restores them' if recall_id else ""
    return f"[jev: {missing} chars of this report cut{way_back}]"


def is_refusal(result: str) -> bool:
    """Tells whether the write guard, or a shim in its place, gave this answer. Many formats have no flag for that."""
    opening = result[:150]
    return REFUSED in opening or "Not run: this call holds a [jev" in opening


def is_gap(line: str) -> bool:
    """Tells whether a line is a gap mark, with or without a count."""
    return _GAP.fullmatch(line) is not None


def is_marked(result: str) -> bool:
    return marker_of(result) != ""


def missing_in(result: str) -> int:
    """Returns how many characters this result's marker says were cut."""
    match = _MISSING.search(marker_of(result))
    return int(match[1]) if match else 0


def recall_id_in(result: str) -> str | None:
    match = _RECALL_ID.search(marker_of(result))
    return match[1] if match else None


def parse_id(query: str) -> tuple[str, int] | None:
    """Returns the id and page that a query to `jev_recall`, such as `1a2b3c4d` or `1a2b3c4d:2`, asks for."""
    match = _ID_AND_PAGE.fullmatch(query.strip().strip("\"'").lower())
    return (match[1], int(match[2] or 1)) if match else None


def page_in(recalled: str) -> tuple[int, int]:
    """Returns which page an answer of `jev_recall` is, and of how many."""
    match = _PAGE.search(recalled[-_LONGEST_MARKER:])
    return (int(match[1]), int(match[2])) if match else (1, 1)


def marker_of(result: str) -> str:
    match = result.endswith("]") and _MARKER.search(result[-_LONGEST_MARKER:])
    return match[0] if match else ""
