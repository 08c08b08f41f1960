"""Finds the constraints, blockers and next steps in a Markdown status or hand-off document."""

import re
from collections.abc import Iterator

from jev_transform.evidence.quotes import unnumbered
from jev_transform.text.lines import starts_of_lines

LABEL = "[historical: these notes are as they stood when the file was read]"

_TOPIC = re.compile(
    r"\b(?:constraints?|blockers?|blocked|next steps?|next actions?|up next|remaining|open (?:questions|issues|items)"
    r"|known issues|to-?dos?|do not|must not)\b|^\W*next\W*$",
    re.IGNORECASE,
)
_HEADING = re.compile(r" ?(#{1,6}) |\s?(?:\*\*[^*]{1,60}\*\*:?|\w[\w ]{1,40}:)\s*+$")
_BULLET = re.compile(r"(\s*+)(?:[-*+]|\d{1,3}[.)]) ")
_LABEL_DEPTH = 7
_LEAD_CHARS = 24


def status_notes(text: str, budget: int) -> set[int]:
    """Returns the lines of whole bullets, with their headings. Topics take turns, so that a long one starves none."""
    lines = unnumbered(text)
    chosen: set[int] = set()
    left = budget
    for _, heading, bullet in sorted(_bullets(lines)):
        wanted = {*heading, *bullet} - chosen
        if (cost := sum(len(lines[index]) + 6 for index in wanted)) <= left:
            chosen |= wanted
            left -= cost
    starts = starts_of_lines(text)
    return {starts[index] for index in chosen}


def _bullets(lines: list[str]) -> Iterator[tuple[int, list[int], range]]:
    """Each wanted bullet's rank under its heading, that heading's line, and its own lines."""
    heading: list[int] = []
    depth = rank = index = 0
    while index < len(lines):
        line, end = lines[index], index + 1
        if bullet := _BULLET.match(line):
            while end < len(lines) and _continues(lines[end], len(bullet[1])):
                end += 1
            if heading or _TOPIC.search(line[: bullet.end() + _LEAD_CHARS].partition(":")[0] if ":" in line else ""):
                yield (rank := rank + 1), heading, range(index, end)
        elif title := _HEADING.match(line):
            level = len(title[1]) if title[1] else _LABEL_DEPTH
            if _TOPIC.search(line):
                heading, depth, rank = [index], level, 0
            elif level <= depth:
                heading, depth = [], 0
        index = end


def _continues(line: str, indent: int) -> bool:
    """Wrapped text and nested bullets belong to the bullet above."""
    bullet = _BULLET.match(line)
    if bullet:
        return len(bullet[1]) > indent
    return bool(line.strip()) and not line.lstrip().startswith(("#", "</")) and not _HEADING.match(line)
