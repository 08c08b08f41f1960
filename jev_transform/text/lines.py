"""Finds lines by a pattern. One search of the whole text is several times faster than one search of each line."""

import re
from collections.abc import Iterator


def matching_lines(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match with the index of its line. `text` starts with a newline, so that a pattern can begin with one."""
    index, position = -1, 0
    for match in pattern.finditer(text):
        index += text.count("\n", position, position := match.start() + 1)
        yield index, match
