"""The text that stands in for a truncated result. After the head it is whole lines, in order, with gaps marked."""

from jev_transform.conversation.history import Entry
from jev_transform.conversation.markers import GAP, with_marker
from jev_transform.conversation.transcript import Kind
from jev_transform.evidence.signals import Signals
from jev_transform.text import status_notes
from jev_transform.text.notable import end_and_failures, is_log
from jev_transform.text.outline import outline
from jev_transform.tuning import Tuning

MARKDOWN = (".md", ".mdx", ".markdown")


def plain_head(entry: Entry, recall_id: str | None, tuning: Tuning) -> str:
    head = entry.call.result[: tuning.settings.truncate_head_chars]
    return with_marker(head, len(entry.call.result) - len(head), entry.call, recall_id)


def excerpt(entry: Entry, signals: Signals, budget: int, recall_id: str | None, tuning: Tuning) -> str:
    call, trace = entry.call, signals.traces[entry]
    lines = call.result.split("\n")
    head = _head(call.result, tuning)
    first = head.count("\n") + 1 if head else 0
    chosen, notes = (
        outline(entry, signals, lines, first, budget) if budget >= tuning.least_outline_chars else set(),
        set(),
    )
    if is_log(call):
        chosen |= end_and_failures(lines, first, tuning)
    elif call.kind is Kind.SEARCH:
        chosen |= {index for index in _file_headers(lines, chosen) if index >= max(first, 1)}
    elif call.kind is Kind.READ and not trace.superseded and any(f.name.endswith(MARKDOWN) for f in trace.files):
        notes = {index for index in status_notes.status_notes(call.result, tuning.status_notes_chars) if index >= first}
        # A stray line of prose could pass for part of a note.
        chosen = notes or chosen

    kept = list(filter(None, [head, status_notes.LABEL if notes else ""]))
    # A head that stops inside a line leaves a gap even before the very next one.
    previous = first - 1 if call.result[len(head) : len(head) + 1] == "\n" or not head else -2
    for index in sorted(chosen):
        kept += [lines[index]] if index == previous + 1 else [GAP, lines[index]]
        previous = index
    missing = len(call.result) - len(head) - sum(len(lines[index]) + 1 for index in chosen)
    return with_marker("\n".join(kept), max(missing, 0), call, recall_id)


def _head(text: str, tuning: Tuning) -> str:
    """Whole lines, as near the wanted length as possible. Only a first line that is far too long is cut short."""
    head_chars = tuning.settings.truncate_head_chars
    reach = head_chars + tuning.longest_line_to_finish
    end = f"{text[:reach]}\n".find("\n", head_chars, reach)
    end = end if end >= 0 else text.rfind("\n", 0, head_chars)
    return text[: end if head_chars and end > 0 else head_chars]


def _file_headers(lines: list[str], chosen: set[int]) -> set[int]:
    """Search hits that stand under a `path:` line would seem to be another file's without it."""
    headers, latest = set(), 0
    for index, line in enumerate(lines):
        if not line[:1].isspace() and line.rstrip().endswith(":"):
            latest = index
        elif index in chosen and line[:1].isspace():
            headers.add(latest)
    return headers
