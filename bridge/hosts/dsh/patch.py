"""Adds our rows to one of DeepSeek Harness's patch lists, and takes them out again.

The file is the user's, with comments and `!!js` tags, so it is edited as text and never parsed and dumped.
The host does not start unless it holds a YAML list.
"""

import re
from pathlib import Path
from typing import NamedTuple

from bridge.hosts.user_files import line_end_of, read_text, write_text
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

    @property
    def on_one_line(self) -> str:
        return f'{{insert: [{{id: {self.id}, name: "{self.module}"}}]}}'


class PatchList:
    """One patch file. Nothing is written before `save`, which replaces the whole file or raises `InputError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._before = read_text(path) if path.exists() else ""
        self._is_new = not (path.exists() or path.is_symlink())
        self._added: list[PatchRow] = []
        self._text = self._before.removeprefix(_BOM)

    def names(self, module: str) -> bool:
        """Tells whether any row loads this module. A patch that only configures such a row does not count."""
        items = _ITEM.findall(self._text) or ["".join(_CONTENT.findall(self._text))]  # The list may be in brackets.
        return any(module in item and "insert" in item for item in items)

    def urls(self, module: str) -> list[str]:
        """Returns every `file:` URL in this list that ends in this module."""
        return re.findall(rf"file:\S*{re.escape(module)}", self._text)

    def rename(self, old: str, new: str) -> None:
        self._text = self._text.replace(old, new)

    def add(self, row: PatchRow) -> None:
        """Adds a row at the start, because a patch that configures it must come after it."""
        text = self._text or (HEADER + EMPTY_LIST + "\n") * self._is_new
        written = str(row).replace("\n", line_end_of(text))
        self._added.append(row)
        content = list(_CONTENT.finditer(text))
        start = content[0].start() if content else len(text)
        if re.search(r"\0|\r(?!\n)", text):
            raise self._left_alone("it is not UTF-8 with lines that end in LF or CRLF")
        if len(content) == 1 and text.startswith(EMPTY_LIST, start):
            self._text = text[:start] + written.rstrip() + text[start + len(EMPTY_LIST) :]
        elif not content:
            self._text = f"{text.rstrip()}{line_end_of(text)}{written}".lstrip("\r\n")
        elif text.startswith("-", start) and all(line[0].rstrip() != "..." for line in content):
            self._text = text[:start] + written + text[start:]
        else:
            raise self._left_alone("it is not a plain YAML list")

    def remove(self, row: PatchRow) -> None:
        """Removes a row, unless the user has changed it."""
        text = self._text
        if item := next((each for each in _ITEM.finditer(text) if _bare(each[0]) == _bare(str(row))), None):
            rest = text[: item.start()] + text[item.end() :]
            end = item.start() + len(re.sub(r"(?:\s+#[^\n]*)?\s*\Z", "", item[0]))
            self._text = rest if _CONTENT.search(rest) else text[: item.start()] + EMPTY_LIST + text[end:]

    def save(self) -> None:
        text = _BOM * self._before.startswith(_BOM) + self._text
        if text == self._before:
            return
        try:
            if text == HEADER + EMPTY_LIST + "\n" and not self.path.is_symlink():
                self.path.unlink(missing_ok=True)
            else:
                write_text(self.path, text)
        except OSError as error:
            raise self._left_alone(str(error.strerror)) from None

    def _left_alone(self, cause: str) -> InputError:
        rows = " and ".join(row.on_one_line for row in self._added)
        by_hand = f"Add this item to the start of its list: {rows}" if rows else "Mend that, and try again."
        return InputError(f"{self.path} is left as it is: {cause}. {by_hand}")


def _bare(item: str) -> str:
    """What an item says, whether it is written on one line or on several."""
    return _NOTATION.sub("", item)
