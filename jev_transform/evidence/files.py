"""The files that a conversation has touched."""

import re
from dataclasses import dataclass, field

from jev_transform.conversation.history import Entry

NEVER = -1000
"""The message index of something that has not happened."""
DOCUMENTS = (".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc", ".org", ".pdf")

_FOREIGN = re.compile(r"/(?:node_modules|site-packages|vendor|tool-output)/|[.-]lock(?:\.\w{1,5})?$|\.log$")


@dataclass(slots=True, eq=False)
class File:
    path: str
    name: str
    """The last part of the path, in lower case."""
    folder: str
    foreign: bool
    """Somebody else's code, or generated: read, but seldom edited."""
    edited: int = NEVER
    """The message of its latest edit."""
    reads: int = 0
    copies: list[Entry] = field(default_factory=list)
    """Its latest reads that no later one covers."""


class Files:
    """A relative path is the same file as an absolute one that ends with it."""

    def __init__(self) -> None:
        self._by_path: dict[str, File] = {}
        self._by_ending: dict[str, File] = {}

    def at(self, path: str) -> File:
        parts = path.removeprefix("./").strip("/").rsplit("/", 30)
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        file = self._by_ending.get(endings[0]) or next(filter(None, map(self._by_path.get, endings)), None)
        if not file:
            folder, _, name = f"/{endings[0].lower()}".rpartition("/")
            file = File(f"/{endings[0]}", name, folder, _FOREIGN.search(f"/{endings[0]}") is not None)
            self._by_path[endings[0]] = file
        for ending in endings:
            self._by_ending.setdefault(ending, file)
        return file
