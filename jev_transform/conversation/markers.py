"""The notes left where output was cut. A marker stands alone: it never points at another result."""

import re

from jev_transform.conversation.transcript import Call, well_formed

ID_LENGTH = 8
GAP = "[...]"

_MARKER = re.compile(r"\[jev: this call ran; [^\n]{1,200}\]\Z")
_RECALL_ID = re.compile(rf'jev_recall "([0-9a-f]{{{ID_LENGTH}}})"')
_MISSING = re.compile(r"(\d{1,12}) chars")
_LONGEST_MARKER = 250


def with_marker(kept: str, missing: int, call: Call, recall_id: str | None) -> str:
    """`kept`, then a line that says that the call ran, how much is missing and how to get it back."""
    losses = [f"{missing} chars"] if missing or not call.attachments else []
    losses += [f"{call.attachments} attached file(s)"] if call.attachments else []
    way_back = f'jev_recall "{recall_id}" restores them' if recall_id else "run the tool again to see them"
    marker = f"[jev: this call ran; {' and '.join(losses)} cut; {way_back}]"
    return well_formed(f"{kept}\n{marker}" if kept else marker)


def is_marked(result: str) -> bool:
    return _marker_of(result) != ""


def missing_in(result: str) -> int:
    """How many characters this result's marker says were cut."""
    match = _MISSING.search(_marker_of(result))
    return int(match[1]) if match else 0


def recall_id_in(result: str) -> str | None:
    match = _RECALL_ID.search(_marker_of(result))
    return match[1] if match else None


def _marker_of(result: str) -> str:
    match = result.endswith("]") and _MARKER.search(result[-_LONGEST_MARKER:])
    return match[0] if match else ""
