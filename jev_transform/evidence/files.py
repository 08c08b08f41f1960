"""The files that a conversation has touched."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from jev_transform.transcript.history import Entry
from jev_transform.transcript.paths import may_be_same

NEVER = -1000
"""The message index of something that has not happened."""
DOCUMENTS = (".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc", ".org", ".pdf")
RULE_FILES = frozenset(
    {"agents.md", "claude.md", "claude.local.md", "gemini.md", "context.md", "conventions.md", "skill.md"}
    | {"copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules"}
)
MOST_NAMESAKES = 50

_FOREIGN = re.compile(r"/(?:node_modules|site-packages|vendor|tool-output)/|[.-]lock(?:\.\w{1,5})?$|\.log$")
_RULE_FOLDER = re.compile(r"/\.(?:cursor|claude|windsurf)/rules/|/\.github/instructions/|/\.\w{2,12}/skills?/.*\.md$")


@dataclass(slots=True, eq=False)
class File:
    path: str
    name: str
    """The last part of the path, in lower case."""
    folder: str
    foreign: bool
    """It is generated, or somebody else's code, and so is read but seldom edited."""
    holds_rules: bool = False
    """Its name or folder is one that agents take standing rules from."""
    edited: int = NEVER
    """The message of its latest edit."""
    reads: int = 0
    copies: list[Entry] = field(default_factory=list)
    """Its latest reads that no later one covers."""


class Files:
    def __init__(self) -> None:
        self._by_path: dict[str, File] = {}
        self._by_name: dict[str, list[File]] = defaultdict(list)

    def at(self, path: str) -> File:
        """Takes a resolved path. Two spellings that differ are two files."""
        if not (file := self._by_path.get(path)):
            folder, _, name = path.lower().rpartition("/")
            file = self._by_path[path] = File(path, name, folder, _FOREIGN.search(f"/{path}") is not None)
            file.holds_rules = name in RULE_FILES or _RULE_FOLDER.search(f"/{path}") is not None
            file.edited = max((other.edited for other in self.alike(file)), default=NEVER)
            self._by_name[name].append(file)
        return file

    def alike(self, file: File) -> list[File]:
        """Returns the files that may be this one, because the working folder of one of the two is unknown."""
        return [other for other in self._by_name[file.name][-MOST_NAMESAKES:] if may_be_same(other.path, file.path)]
