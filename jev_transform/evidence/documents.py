"""The documents that the model has been told to follow, by the user or by other instructions."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from jev_transform.evidence.files import DOCUMENTS, File

LONGEST_PATH = 160
MOST_MENTIONS = 500

_DATA = (".yaml", ".yml", ".json", ".toml")
_EXTENSION = re.compile(rf"(?:{'|'.join(map(re.escape, DOCUMENTS + _DATA))})(?![a-z0-9_])")
_ORDER = re.compile(r"\b(?:follow|obey|adhere|comply|must|always|according to|read)\b|(?:^|\s)@")
_INSIDE_A_NAME = re.compile(r"[a-z0-9_-]")


class Mention(NamedTuple):
    before: str
    """The line up to the end of the file's name. Chinese or Thai has no spaces to show where the name begins."""
    among: int
    """How many documents the same text names. It is 1 where the line says outright to follow this one."""


class Mentions:
    def __init__(self) -> None:
        self._by_ending: dict[str, dict[Mention, None]] = defaultdict(dict)

    def note(self, text: str, *, orders_count: bool = False) -> None:
        """With `orders_count`, a line that says to follow a file singles it out, even in a long list."""
        text = _folded(text)
        lines = [text[max(0, end - LONGEST_PATH) : end].rpartition("\n")[2] for end in _ends_of_names(text)]
        among = len({line.rpartition(" ")[2] for line in lines if line.endswith(DOCUMENTS)})
        for line in lines:
            if orders_count and (order := _ORDER.search(line)) and (line.endswith(DOCUMENTS) or order[0] == "follow"):
                self._by_ending[line[-4:]][Mention(line, 1)] = None
            elif line.endswith(DOCUMENTS):
                self._by_ending[line[-4:]][Mention(line, among)] = None

    def fewest_named_with(self, file: File) -> int | None:
        """Of the texts that name this file, the fewest documents that one names. None if no text names it."""
        name = _folded(file.name)
        if not (mentions := self._by_ending.get(name[-4:])):
            return None
        return min((each.among for each in mentions if _ends_with_name(each.before, name)), default=None)


def _ends_of_names(text: str) -> list[int]:
    return [match.end() for match in _EXTENSION.finditer(text)][:MOST_MENTIONS]


def _ends_with_name(line: str, name: str) -> bool:
    return line.endswith(name) and not _INSIDE_A_NAME.fullmatch(line[-len(name) - 1 : -len(name)])


def _folded(text: str) -> str:
    """macOS stores an accent apart from its letter, where a keyboard gives the two as one."""
    return unicodedata.normalize("NFC", text).lower()
