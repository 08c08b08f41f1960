"""Finds lines by a pattern or a word. One search of the whole text is much faster than one search of each line."""

import re
from collections.abc import Iterable, Iterator


def matching_lines(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match with the index of its line. `text` starts with a newline, so that a pattern can begin with one."""
    index, position = -1, 0
    for match in pattern.finditer(text):
        index += text.count("\n", position, position := match.start() + 1)
        yield index, match


def lines_with(words: Iterable[str], text: str) -> Iterator[int]:
    """The index of each line that has one of the words, once for every time that it does."""
    for word in words:
        index, position = 0, 0
        while (at := text.find(word, position)) >= 0:
            index += text.count("\n", position, at)
            position = at + len(word)
            yield index
