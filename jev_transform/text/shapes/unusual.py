"""Finds the values that differ from their neighbours."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

FEWEST_NEIGHBOURS = 6
RARE_SHARE = 0.05
USUAL_SHARE = 0.8
"""Values are unusual only where this share of them are not rare."""
OUTLIER_FACTOR = 20

_NUMBER = re.compile(r"""["']?[$€£]?(-?\d[\d,]{0,20}(?:\.\d{1,20})?)["']?\Z""")
_WORDS = re.compile(r"\w[\w ]*")


def form_of(value: str) -> str:
    """Returns the value's punctuation, which tells an empty or malformed one from others that all differ."""
    return value if value in ("null", "None") else _WORDS.sub("a", value[:40])[:3]


def odd_ones(values: Sequence[str], coarser: Callable[[str], str] = form_of) -> list[int]:
    """Returns the places of the rare values. Where most are rare, it compares their sizes or their coarser forms."""
    if len(values) < FEWEST_NEIGHBOURS:
        return []
    if (rare := _rare(values)) is not None:
        return rare
    return _outliers(values) + (_rare(list(map(coarser, values))) or [])


def most_of_a_rare_kind(among: int) -> float:
    return max(1, RARE_SHARE * among)


def _rare(values: Sequence[str]) -> list[int] | None:
    counts, most = Counter(values), most_of_a_rare_kind(len(values))
    rare = [at for at, value in enumerate(values) if counts[value] <= most]
    return sorted(rare, key=lambda at: counts[values[at]]) if len(rare) <= (1 - USUAL_SHARE) * len(values) else None


def _outliers(values: Sequence[str]) -> list[int]:
    sizes = {at: abs(float(match[1].replace(",", ""))) for at, match in enumerate(map(_NUMBER.match, values)) if match}
    if len(sizes) < USUAL_SHARE * len(values):
        return []
    largest = OUTLIER_FACTOR * max(median(sizes.values()), 1)
    return [at for at, size in sizes.items() if size > largest]
