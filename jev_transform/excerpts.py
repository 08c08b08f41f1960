"""The text that stands in for a truncated result."""

from jev_transform.history import Entry
from jev_transform.markers import with_marker
from jev_transform.signals import Signals


def plain_head(entry: Entry, head_chars: int, recall_id: str | None) -> str:
    head = entry.call.result[:head_chars]
    return with_marker(head, len(entry.call.result) - len(head), entry.call, recall_id)


def excerpt(entry: Entry, signals: Signals, head_chars: int, budget: int, recall_id: str | None) -> str:
    return plain_head(entry, head_chars, recall_id)
