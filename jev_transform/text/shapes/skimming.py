"""A result that is too large to take apart keeps its two ends, what the user has named in it, and its failures."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from jev_transform.text.lines import searches_for
from jev_transform.text.notable import is_failure, uncoloured
from jev_transform.text.shapes.choosing import ALLOWANCES, MOST_NAMESAKES, NAMED_CHARS, SHORTEST_ID, SMALL_RECORD
from jev_transform.text.shapes.pieces import Rank

LARGEST_TO_DIVIDE = 1_000_000
"""Dividing a text into its pieces takes about two seconds and 50 MB for each million characters."""
MOST_WORDS = 100
MOST_SUSPECTS = 5000

_SUSPECTS = searches_for("error", "fail", "fatal", "panic", "exception", "denied")
_FIGURE = re.compile(r"\d+")
_LAST_BREAKS = [re.compile(rf".*{each}", re.DOTALL) for each in (r"\n", r"(?=\{)", r"[\s,]")]
_FIRST_BREAKS = [re.compile(each) for each in (r"(?=\n)", r"\}", r"(?=[\s,])")]
_Span = tuple[int, int]


def skimmed(text: str, said: Mapping[str, bool], opening: int) -> tuple[str, int]:
    """Returns what stays, and how many characters are missing. `said` tells of each word whether the user said it."""
    lowered = text.replace("\u0130", "I").lower()  # Only that letter changes its length in lower case.
    ids = (word for word, by_user in said.items() if by_user and len(word) >= SHORTEST_ID and _FIGURE.search(word))
    named = (_round(text, at) for word in list(ids)[-MOST_WORDS:] for at in _rare_places(word, lowered))
    suspects = sorted(match.start() for each in _SUSPECTS for match in islice(each.finditer(lowered), MOST_SUSPECTS))
    kinds = {_FIGURE.sub("", text[slice(*span)]): span for span in (_round(text, at) for at in reversed(suspects))}
    failures = sorted(span for kind, span in kinds.items() if is_failure(uncoloured(kind)))
    ends = [(0, _round(text, opening)[1] if opening else 0), (_round(text, len(text) - SMALL_RECORD)[0], len(text))]
    parts, reached, missing = [], 0, 0
    for start, end in sorted([*ends, *_within(named, NAMED_CHARS), *_within(failures, ALLOWANCES[Rank.FAILURE])]):
        if start > reached:
            parts.append(f"\n[... {start - reached} chars]\n")
            missing += start - reached
        parts.append(text[max(start, reached) : end])
        reached = max(reached, end)
    return "".join(parts).strip("\n"), missing


def _rare_places(word: str, text: str) -> list[int]:
    pattern = re.compile(rf"{re.escape(word)}(?<!\w{re.escape(word)})\b")
    places = [match.start() for match in islice(pattern.finditer(text), MOST_NAMESAKES + 1)]
    return places if len(places) <= MOST_NAMESAKES else []


def _round(text: str, at: int) -> _Span:
    """Returns the line that holds this place, or within a long line its record, or else whole words."""
    starts = (each.match(text, max(0, at - SMALL_RECORD), at) for each in _LAST_BREAKS)
    ends = (each.search(text, at, at + SMALL_RECORD) for each in _FIRST_BREAKS)
    return next((each.end() for each in starts if each), at), next((each.end() for each in ends if each), at)


def _within(spans: Iterable[_Span], allowance: int) -> Iterator[_Span]:
    for start, end in spans:
        if (allowance := allowance - (end - start)) < 0:
            return
        yield start, end
