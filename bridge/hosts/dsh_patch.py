"""Adds our rows to one of DeepSeek Harness's patch lists, and takes them out again.

The file is the user's, with comments and `!!js` tags, so it is edited as text and never parsed and dumped.
The host does not start unless it holds a YAML list.
"""

import re
from pathlib import Path
from typing import NamedTuple

from jev_transform.errors import InputError

HEADER = "# `jev-compaction install dsh` made this file. You may add patches of your own at the end.\n"
EMPTY_LIST = "[]"

_BOM = "\ufeff"
_CONTENT = re.compile(r"^(?!---\s|---\Z)[ \t]*[^\s#].*", re.MULTILINE)
# An item runs from a dash in the first column to its last indented line, across blank lines and comments.
_ITEM = re.compile(
    r"^-(?!--)[^\r\n]*(?:(?:\r?\n[ \t]*(?:#[^\r\n]*)?)*?\r?\n[ \t]+[^\s#][^\r\n]*)*(?:\r?\n)?", re.MULTILINE
)
_NOTATION = re.compile(r"""(?<!\S)(?:-|#.*)(?!\S)|[\s\[\]{},"']""")


class PatchRow(NamedTuple):
    id: str
    module: str

    def __str__(self) -> str:
        """In the form that the host gives it when it saves the file, so that saving changes nothing."""
        return f"- insert:\n    - id: {self.id}\n      name: {self.module}\n"


class PatchList:
    """Nothing is written before `save`, so that an error in one file leaves every file as it was."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Bytes that are not UTF-8 are written back as they were.
        self._before = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
        self._text = self._before.removeprefix(_BOM)

    def names(self, module: str) -> bool:
        """Whether any row loads this module. A patch that only configures such a row does not count."""
        return any(module in item[0] and "insert" in item[0] for item in _ITEM.finditer(self._text))

    def urls(self, module: str) -> list[str]:
        """Every `file:` URL in this list that ends in this module."""
        return re.findall(rf"file:\S*{re.escape(module)}", self._text)

    def rename(self, old: str, new: str) -> None:
        self._text = self._text.replace(old, new)

    def add(self, row: PatchRow) -> None:
        """The row goes first, because a patch that configures it must come after it."""
        text = self._text or HEADER + EMPTY_LIST + "\n"
        written = str(row).replace("\n", "\r\n") if "\r\n" in text else str(row)
        content = list(_CONTENT.finditer(text))
        start = content[0].start() if content else len(text)
        if len(content) == 1 and text.startswith(EMPTY_LIST, start):
            self._text = text[:start] + written.rstrip() + text[start + len(EMPTY_LIST) :]
        elif not content:
            self._text = f"{text.rstrip()}\n{written}"
        elif text.startswith("-", start) and all(line[0].rstrip() != "..." for line in content):
            self._text = text[:start] + written + text[start:]
        else:
            raise InputError(f"{self.path} is not a plain YAML list, so it is left as it is. Add this to it:\n{row}")

    def remove(self, row: PatchRow) -> None:
        """A row that the user has changed is theirs, and stays."""
        text = self._text
        if item := next((each for each in _ITEM.finditer(text) if _bare(each[0]) == _bare(str(row))), None):
            rest = text[: item.start()] + text[item.end() :]
            end = item.start() + len(re.sub(r"(?:\s+#[^\n]*)?\s*\Z", "", item[0]))
            self._text = rest if _CONTENT.search(rest) else text[: item.start()] + EMPTY_LIST + text[end:]

    def save(self) -> None:
        text = _BOM * self._before.startswith(_BOM) + self._text
        if text == self._before:
            return
        if text == HEADER + EMPTY_LIST + "\n":
            self.path.unlink(missing_ok=True)
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(text.encode(errors="surrogateescape"))


def _bare(item: str) -> str:
    """What an item says, whether it is written on one line or on several."""
    return _NOTATION.sub("", item)
