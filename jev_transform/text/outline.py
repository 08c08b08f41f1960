"""Ranks a result's lines for an outline: declarations, and the lines that hold names found nowhere newer."""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import chain
from math import log

from jev_transform.evidence.quotes import names_and_values_in, offsets_of
from jev_transform.evidence.signals import Signals
from jev_transform.text.lines import line_at, start_of_line
from jev_transform.transcript.history import Entry
from jev_transform.transcript.markers import GAP
from jev_transform.transcript.messages import Kind, is_by_user

_MODIFIERS = "export|default|pub|public|private|protected|static|async|abstract|final"
_KEYWORDS = r"def|class|function\*?|func|fn|interface|type|enum|struct|trait|impl|export|CREATE TABLE|###{0,2}"
# Looking ahead at two letters rules out most lines at little cost.
_FIRST_LETTERS = "|".join(sorted({word[:2] for word in f"{_MODIFIERS}|{_KEYWORDS}".split("|")}))
_DECLARATION = re.compile(rf"\n[ \t0-9:|→]*+(?={_FIRST_LETTERS})(?:(?:{_MODIFIERS}) ){{0,4}}(?:{_KEYWORDS}) .*")

_Span = tuple[int, int]
"""The offsets at which a line and the next one start."""


def outline(entry: Entry, signals: Signals, first: int, chars: int) -> set[int]:
    """Returns the best lines from `first` on that fit `chars` characters."""
    ranked = []
    for (start, end), worth in _worth_of_lines(entry, signals, first).items():
        if start >= first and (cost := end - start + len(GAP) + 1) <= chars:
            ranked.append((-worth / cost, start, cost))
    chosen = set()
    for _, start, cost in sorted(ranked):
        if cost <= chars:
            chars -= cost
            chosen.add(start)
    return chosen


def named_by_prompt(entry: Entry, signals: Signals, first: int, chars: int) -> set[int]:
    """Returns the lines from `first` on that hold a name or an id of the user's newest prompt, as far as they fit."""
    prompts = (each for each in reversed(signals.history.messages) if is_by_user(each))
    named = names_and_values_in("\n".join(next((each.texts for each in prompts), ())))
    text, chosen = entry.call.result, set[int]()
    found = offsets_of(named, text).values()
    # Every name gets one line before any gets a second.
    for _, offset in sorted(each for offsets in found for each in enumerate(offsets)):
        start = start_of_line(text, offset)
        if start >= first and start not in chosen and (cost := len(line_at(text, start)) + len(GAP) + 2) <= chars:
            chars -= cost
            chosen.add(start)
    return chosen


def _worth_of_lines(entry: Entry, signals: Signals, first: int) -> dict[_Span, float]:
    """Each name counts once: in the head, else where it is declared, else where it first appears."""
    text, trace = entry.call.result, signals.traces[entry]
    declarations: list[_Span] = []
    if entry.call.kind is Kind.READ and not trace.superseded:
        declarations = list(map(re.Match.span, _DECLARATION.finditer(f"\n{text}")))
    bounds = list(chain.from_iterable(declarations))
    worth: dict[_Span, float] = defaultdict(float)
    line = (0, first)
    for name, offsets in offsets_of(trace.fresh, text).items():
        if offsets[0] < first:
            continue
        if offsets[0] >= line[1]:
            line = (text.rfind("\n", 0, offsets[0]) + 1, text.find("\n", offsets[0]) + 1 or len(text) + 1)
        home = line
        for offset in offsets if len(offsets) > 1 else ():
            if (at := bisect_right(bounds, offset)) % 2:  # It lies between a declaration's start and its end.
                home = declarations[at // 2]
                break
        worth[home] += 1 + log((signals.recurrences.get(name, 0) + 1) * len(offsets))
    for line in declarations:
        worth[line] = 1 + 2 * worth[line]
    return worth
