"""The text that stands in for a truncated result. After the head it is whole lines, in order, with gaps marked."""

import re

from jev_transform.evidence.data import is_data
from jev_transform.evidence.signals import Signals
from jev_transform.text import status_notes
from jev_transform.text.framing import frame_of, tool_notes
from jev_transform.text.lines import line_at, start_of_line
from jev_transform.text.notable import LAST_SENTENCE_CHARS, end_and_failures, is_log, last_lines_that_fit, last_sentence
from jev_transform.text.outline import named_by_prompt, outline
from jev_transform.transcript.history import Entry
from jev_transform.transcript.markers import GAP, report_marker, with_marker
from jev_transform.transcript.messages import Kind, well_formed
from jev_transform.tuning import Tuning

LEAST_OUTLINE_CHARS = 80
"""A shorter outline would hold one stray line at best, so none is made."""
LONGEST_LINE_TO_FINISH = 200
"""The head runs on by up to this many characters, to reach the end of its line."""
STATUS_NOTES_CHARS = 2400
"""A status document keeps this many characters of its constraints, blockers and next steps."""
REPORT_HEAD_CHARS = 200
MARKDOWN = (".md", ".mdx", ".markdown")

_REPORT = re.compile(r"(\s*<([\w-]+)[^>]{0,400}>)(.*)</\2>", re.DOTALL)
_ABOUT_A_REPORT = re.compile(r"\n<(task-id|status|summary)>.{0,200}?</\1>")
_PART_OF_A_VALUE = re.compile(r"(?<![\w.+-])(?:[\w.+-]|(?<=\d)[,:/'](?=\d|\Z)){1,60}\Z")


def plain_head(entry: Entry, recall_id: str | None, tuning: Tuning) -> str:
    """Returns the first characters, with nothing but the wrappers and notes that keep them truthful."""
    text, length = entry.call.result, tuning.settings.truncate_head_chars
    splits_a_number = text[length - 1 : length + 1].isdigit() and length < len(text)
    on_a_long_line = length < len(text) and "\n" not in text[length : length + LONGEST_LINE_TO_FINISH]
    head = _before_last_value(text[:length]) if splits_a_number or on_a_long_line else text[:length]
    return _assembled(entry, head, set(), recall_id, marks_clipping=splits_a_number or on_a_long_line)


def only_the_marker(entry: Entry, recall_id: str | None) -> str:
    return with_marker("", len(entry.call.result), entry.call, recall_id)


def start_of(entry: Entry, share: float, recall_id: str | None) -> str:
    text = entry.call.result
    start = text[: int(share * len(text))]
    start = start.rpartition("\n")[0] or _before_last_value(start)
    return with_marker(start, len(text) - len(start), entry.call, recall_id)


def report_excerpt(report: str, recall_id: str | None) -> str:
    """Cuts a report down to its id, status and summary, or else its start. It stays inside its tags."""
    if not (match := _REPORT.match(report)):
        return report
    opening, tag, body = match.groups()
    kept = "".join(each[0] for each in _ABOUT_A_REPORT.finditer(body, 0, 2000))
    kept = kept or _before_last_value(body[:REPORT_HEAD_CHARS])
    marker = report_marker(len(body) - len(kept), recall_id)
    return well_formed(f"{opening}{kept}\n{marker}\n</{tag}>{report[match.end() :]}")


def excerpt(entry: Entry, signals: Signals, outline_chars: int, recall_id: str | None, tuning: Tuning) -> str:
    from jev_transform.text.shapes import by_shape  # It is slow to load, and a launch must not wait for it.

    call, trace = entry.call, signals.traces[entry]
    if shaped := by_shape(entry, signals, outline_chars, tuning.settings.truncate_head_chars):
        return with_marker(*shaped, call, recall_id)
    head = _head(call.result, tuning)
    first = _first_line_after(head, call.result)
    chosen = outline(entry, signals, first, outline_chars) if outline_chars >= LEAST_OUTLINE_CHARS else set()
    if tuning.named_chars and not trace.superseded:
        chosen |= named_by_prompt(entry, signals, first, tuning.named_chars)
    notes: set[int] = set()
    if is_log(call):
        chosen |= end_and_failures(call.result, first)
    elif is_data(call):
        chosen |= last_lines_that_fit(call.result, first, LAST_SENTENCE_CHARS)
    elif call.kind is Kind.READ and not trace.superseded and any(f.name.endswith(MARKDOWN) for f in trace.files):
        notes = {start for start in status_notes.status_notes(call.result, STATUS_NOTES_CHARS) if start >= first}
        # A stray line of prose could pass for part of a note.
        chosen = notes or chosen
    ending = last_sentence(call.result, len(head)) if is_data(call) else ""
    return _assembled(entry, head, chosen, recall_id, label=status_notes.LABEL if notes else "", ending=ending)


def _assembled(
    entry: Entry,
    head: str,
    chosen: set[int],
    recall_id: str | None,
    *,
    label: str = "",
    ending: str = "",
    marks_clipping: bool = True,
) -> str:
    call, text = entry.call, entry.call.result
    first = _first_line_after(head, text)
    # Status notes come with their own headings.
    frame, tags = frame_of(call, first, chosen, with_headers=not label)
    lines = {start: line_at(text, start) for start in chosen | frame | tool_notes(call) if start >= first}
    is_clipped = first > len(head) + 1
    kept = list(filter(None, [f"{head}{GAP}" if is_clipped and marks_clipping else head, label]))
    # The line that can follow with no gap before it.
    next_line = first if marks_clipping or not is_clipped else None
    if is_clipped and (tag := tags.get(start_of_line(text, len(head)), "")).startswith("</"):
        kept.append(tag)
        next_line = first
    for start in sorted(lines.keys() | {start for start in tags if start >= first}):
        if start in lines:
            kept += [lines[start]] if start == next_line else [GAP, lines[start]]
            next_line = start + len(lines[start]) + 1
        elif tags[start].startswith("</"):
            kept += [GAP, tags[start]]
            next_line = start + len(line_at(text, start)) + 1
        else:
            kept += [tags[start]] if start == next_line else [GAP, tags[start]]
            next_line = None
    if ending and start_of_line(text, len(text.rstrip())) not in lines.keys() | tags.keys():
        kept += [ending] if kept and kept[-1].endswith(GAP) else [GAP, ending]
    else:
        ending = ""
    missing = len(text) - len(ending) - len(head) - sum(map(len, lines.values())) - len(lines)
    return with_marker("\n".join(kept), max(missing, 0), call, recall_id)


def _first_line_after(head: str, text: str) -> int:
    return len(head) + len(line_at(text, len(head))) + 1 if head else 0


def _head(text: str, tuning: Tuning) -> str:
    """Whole lines, as near the wanted length as possible. Only a first line that is far too long is cut short."""
    head_chars = tuning.settings.truncate_head_chars
    reach = head_chars + LONGEST_LINE_TO_FINISH
    end = f"{text[:reach]}\n".find("\n", min(head_chars, len(text)), reach)
    end = end if end >= 0 else text.rfind("\n", 0, head_chars)
    return text[:end] if head_chars and end > 0 else _before_last_value(text[:head_chars])


def _before_last_value(clipped: str) -> str:
    """The start of 1234572 would read as 1234."""
    return _PART_OF_A_VALUE.sub("", clipped) or clipped
