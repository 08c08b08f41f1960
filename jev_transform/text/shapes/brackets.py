"""Finds where the members of a JSON value, or of Python's printed form of one, begin and end.

The standard library decides whether a text is such a value, but its parsers do not tell the places of the members.
"""

import ast
import json
import re
from dataclasses import dataclass

from jev_transform.text.shapes.pieces import Piece

DEEPEST = 100
LONGEST_PYTHON = 200_000
"""Python's parser takes a hundred times a text's size in memory. A longer text only has to be well bracketed."""

_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_STRINGS = re.compile(_STRING)
_MEMBER = re.compile(
    rf"""\s*+(
        (?P<closing>[\]}})])(?:\ *+,)?
      | (?:(?P<key>{_STRING}|[\d.-]++|True|False|None|\w++(?==))\s*+[:=]\s*+)?
        (?:(?P<opening>[\w.]*+[\[{{(]) | (?P<value>b?(?:{_STRING})|[\w.+-]++)(?:\s*+,)?)
    )""",
    re.VERBOSE,
)


@dataclass(slots=True, eq=False)
class Member(Piece):
    """A field or an item. For an object or a list, the piece is only its key and its opening bracket."""

    key: str = ""
    value: str = ""
    """As it is written. It is empty for an object or a list."""
    members: "list[Member] | None" = None
    closing: Piece | None = None

    @property
    def size(self) -> int:
        return (self.closing or self).end - self.end + len(self.text)


def value_at(text: str, start: int) -> Member | None:
    """Returns the object or list that begins here, or None if there is none that parses."""
    unclosed: list[Member] = []
    end = start
    while (match := _MEMBER.match(text, end)) and len(unclosed) < DEEPEST:
        own, closing, key, opening, value = match.groups("")
        if closing and unclosed:
            whole = unclosed.pop()
            whole.closing = Piece(end, end := match.end(), own, "", whole)
            if not unclosed:
                return whole if _parses(text[whole.end - 1 : end].rstrip(",")) else None
        elif opening or (value and unclosed):
            member = Member(end, end := match.end(), own, "field" if key else "item", key=key.strip("\"'"), value=value)
            if unclosed and (siblings := unclosed[-1].members) is not None:
                member.parent = unclosed[-1]
                siblings.append(member)
            if opening:
                member.members = []
                unclosed.append(member)
        else:
            break
    return None


def _parses(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except ValueError:
        return len(text) > LONGEST_PYTHON or _is_python(text)
    return True


def _is_python(text: str) -> bool:
    try:
        ast.parse(_STRINGS.sub("''", text), mode="eval")  # With its strings, the parser could warn of their escapes.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
