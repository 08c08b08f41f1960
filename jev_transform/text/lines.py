"""Finds lines without splitting the text, since an excerpt keeps only a few of its thousands.

A line is known by the offset at which it starts.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

_RARE_TO_COMMON = "zqjkvwbfxpmygdhucnrlsioate. "
"""Roughly, in a tool's output. Any other character counts as rarer still."""


def line_at(text: str, start: int) -> str:
    end = text.find("\n", start)
    return text[start:] if end < 0 else text[start:end]


def start_of_line(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def last_lines(text: str, count: int) -> Iterator[tuple[int, str]]:
    """Returns the start and the text of each, from the end backwards."""
    start = len(text) + 1
    for line in text.rsplit("\n", count)[::-1][:count]:
        start -= len(line) + 1
        yield start, line


def lines_with(pattern: re.Pattern[str], text: str) -> Iterator[int]:
    end = 0
    while end >= 0 and (match := pattern.search(text, end)):
        yield start_of_line(text, match.start())
        end = text.find("\n", match.start())


def searches_for(*words: str) -> list[re.Pattern[str]]:
    """Patterns that between them find all the words.

    `re` is fast only when a pattern starts with one character that seldom occurs. So each word is found by its rarest
    character, and the words that share theirs share one search.
    """
    endings = defaultdict(list)
    for word in words:
        rarest = min(word, key=_RARE_TO_COMMON.find)
        endings[rarest].append(f"{re.escape(word.partition(rarest)[2])}(?<={re.escape(word)})")
    return [re.compile(f"{re.escape(rarest)}(?:{'|'.join(each)})") for rarest, each in endings.items()]


def starts_of_lines(text: str) -> list[int]:
    """Returns the offset of each line, with which one that was chosen in a copy of the text is found again."""
    return list(accumulate([len(line) + 1 for line in text.split("\n")[:-1]], initial=0))
