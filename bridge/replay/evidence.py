"""What each recorded reply needed: things that it wrote, and that stood in an earlier result or in its own words."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from jev_transform.evidence.quotes import lines_in, names_in
from jev_transform.transcript.messages import Message, is_by_user, written_in

Place = tuple[int, int]
"""A message's index, and a call's within it or `WRITTEN`."""
WRITTEN = -1
MOST_SOURCES = 40

_DIFF_SIGN = re.compile(r"^[ +-]", re.MULTILINE)


class Need(NamedTuple):
    kind: Literal["name", "line"]
    """A distinctive name in anything that it wrote, or a line that an edit had to quote."""
    text: str
    sources: tuple[Place, ...]
    """The newest places that have it, the oldest first."""
    is_first_use: bool
    """The model has not written it before, so it stands only in results."""


def needs_of(messages: Sequence[Message]) -> list[list[Need]]:
    """Returns what each message needed. What the user has said counts as never lost."""
    said, prompted = set[str](), set[str]()
    sources: dict[str, list[Place]] = defaultdict(list)
    needs: list[list[Need]] = []
    for index, message in enumerate(messages):
        written = written_in(replace(message, reasoning=()))
        names, quoted = _names(written), lines_in("\n".join(call.replaced for call in message.calls))
        used = sorted(text for text in (names | quoted) - prompted if text in sources)
        own = [
            Need("name" if e in names else "line", e, tuple(sources[e][-MOST_SOURCES:]), e not in said) for e in used
        ]
        needs.append(own if message.role == "assistant" else [])
        said |= (texts := names | lines_in(written) | lines_in(_DIFF_SIGN.sub("", written)))
        if is_by_user(message):
            prompted |= texts
        for text in texts:
            sources[text].append((index, WRITTEN))
        for place, call in enumerate(message.calls):
            for text in _names(call.result) | lines_in(call.result):
                sources[text].append((index, place))
    return needs


def _names(text: str) -> set[str]:
    return {name.decode() for name in names_in(text)}
