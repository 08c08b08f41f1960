"""Ranks a result's lines for an outline: declarations, and the lines that hold names found nowhere newer."""

import re
from collections import Counter, defaultdict
from math import log

from jev_transform.history import Entry
from jev_transform.markers import GAP
from jev_transform.quotes import unnumbered, words_only
from jev_transform.signals import Signals
from jev_transform.transcript import Kind

_DECLARATION = re.compile(
    r"\s*+(?:(?:export|default|pub|public|private|protected|static|async|abstract|final) ){0,4}"
    r"(?:def|class|function\*?|func|fn|interface|type|enum|struct|trait|impl|export|CREATE TABLE|##{1,3}) "
)


def outline(entry: Entry, signals: Signals, lines: list[str], first: int, budget: int) -> set[int]:
    """The indexes of the best lines from `first` on that fit `budget` characters."""
    worth = _worth_of_lines(entry, signals, first) if budget > len(GAP) else {}
    costs = {index: len(lines[index]) + len(GAP) + 2 for index in worth if index >= first}
    chosen = set()
    for index in sorted(costs, key=lambda index: (-worth[index] / costs[index], index)):
        if costs[index] <= budget:
            budget -= costs[index]
            chosen.add(index)
    return chosen


def _worth_of_lines(entry: Entry, signals: Signals, first: int) -> dict[int, float]:
    text, trace = entry.call.result, signals.traces[entry]
    declarations = []
    if entry.call.kind is Kind.READ and not trace.superseded:
        declarations = [index for index, line in enumerate(unnumbered(text)) if _DECLARATION.match(line)]
    worth: dict[int, float] = defaultdict(float)
    plain = words_only(text)
    counts, lines = Counter(plain.split()), plain.split(b"\n")
    fresh = {word for word in counts if signals.holders.get(word) is trace}
    # Each name counts once: in the head, else where it is declared, else where it first appears.
    for index in (*range(first), *declarations, *range(first, len(lines))):
        if own := fresh.intersection(lines[index].split()):
            fresh -= own
            worth[index] += sum(1 + log(signals.spread[name] * counts[name]) for name in sorted(own))
    for index in declarations:
        worth[index] = 1 + 2 * worth[index]
    return worth
