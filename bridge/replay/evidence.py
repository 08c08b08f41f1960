"""What each recorded reply needed: things that the model wrote, and had seen only in a tool result."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jev_transform.evidence.quotes import lines_in, names_in
from jev_transform.transcript.messages import Message, written_in

Place = tuple[int, int]
"""A message's index, and a call's within it."""

_DIFF_SIGN = re.compile(r"^[ +-]", re.MULTILINE)


class Need(NamedTuple):
    kind: Literal["name", "line"]
    """A distinctive name in anything that it wrote, or a line that an edit had to quote."""
    text: str
    sources: tuple[Place, ...]
    """Every earlier result that has it, the oldest first."""


def needs_of(messages: Sequence[Message]) -> list[list[Need]]:
    """Returns what each message needed."""
    said: set[str] = set()
    sources: dict[str, list[Place]] = defaultdict(list)
    needs = []
    for index, message in enumerate(messages):
        written = written_in(message)
        names = _names(written)
        quoted = lines_in("\n".join(call.replaced for call in message.calls))
        new = {text for text in names | quoted if text not in said and text in sources}
        own = [Need("name" if text in names else "line", text, tuple(sources[text])) for text in sorted(new)]
        needs.append(own if message.role == "assistant" else [])
        said |= names | lines_in(written) | lines_in(_DIFF_SIGN.sub("", written))
        for place, call in enumerate(message.calls):
            for text in _names(call.result) | lines_in(call.result):
                sources[text].append((index, place))
    return needs


def _names(text: str) -> set[str]:
    return {name.decode() for name in names_in(text)}
