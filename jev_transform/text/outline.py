"""Ranks a result's lines for an outline: declarations, and the lines that hold names found nowhere newer."""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate, count
from math import log
from operator import add

from jev_transform.conversation.history import Entry
from jev_transform.conversation.markers import GAP
from jev_transform.conversation.transcript import Kind
from jev_transform.evidence.signals import Signals
from jev_transform.text.lines import matching_lines

_DECLARATION = re.compile(
    r"\n[ \t\d:|→]*+(?=[acdefipstC#])"
    r"(?:(?:export|default|pub|public|private|protected|static|async|abstract|final) ){0,4}"
    r"(?:def|class|function\*?|func|fn|interface|type|enum|struct|trait|impl|export|CREATE TABLE|##{1,3}) "
)


def outline(entry: Entry, signals: Signals, lines: list[str], first: int, budget: int) -> set[int]:
    """The indexes of the best lines from `first` on that fit `budget` characters."""
    worth = _worth_of_lines(entry, signals, lines, first)
    costs = {index: len(lines[index]) + len(GAP) + 2 for index in worth if index >= first}
    chosen = set()
    for index in sorted(costs, key=lambda index: (-worth[index] / costs[index], index)):
        if costs[index] <= budget:
            budget -= costs[index]
            chosen.add(index)
    return chosen


def _worth_of_lines(entry: Entry, signals: Signals, lines: list[str], first: int) -> dict[int, float]:
    trace = signals.traces[entry]
    declarations = set()
    if entry.call.kind is Kind.READ and not trace.superseded:
        declarations = {index for index, _ in matching_lines(_DECLARATION, f"\n{entry.call.result}")}
    ends = list(map(add, accumulate(map(len, lines)), count(1)))
    worth: dict[int, float] = defaultdict(float)
    # Each name counts once: in the head, else where it is declared, else where it first appears.
    head_end = ends[first - 1] if first else 0
    for name, offsets in trace.fresh.items():
        if offsets[0] >= head_end:
            home = bisect_right(ends, offsets[0])
            if len(offsets) > 1 and home not in declarations:
                home = min(declarations.intersection([bisect_right(ends, each) for each in offsets]), default=home)
            worth[home] += 1 + log(signals.spread[name] * len(offsets))
    for index in declarations:
        worth[index] = 1 + 2 * worth[index]
    return worth
