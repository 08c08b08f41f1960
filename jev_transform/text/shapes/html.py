"""Pages in HTML: the title, the address and the headings, and not the menus or the scripts."""

import re
from html.parser import HTMLParser

from jev_transform.text.lines import starts_of_lines
from jev_transform.text.shapes.pieces import Piece, Rank

_PAGE = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_NOT_CONTENT = ("script", "style", "nav", "footer", "aside", "svg", "noscript")
_BLOCKS = (*_HEADINGS, *_NOT_CONTENT, "title", "link", "meta", "body", "div", "p", "li", "pre", "table", "tr")
_HAS_TEXT = re.compile(r"(?:\A|>)\s*+[^<\s]")
_BANNER = re.compile(r"cookie|consent", re.IGNORECASE)


def pieces(text: str) -> list[Piece] | None:
    """Divides a page at the tags of its blocks."""
    if not _PAGE.search(text, 0, 500):
        return None
    blocks = _Blocks(text)
    try:
        blocks.feed(text)
    except AssertionError:  # That is how the parser rejects a declaration that it does not know.
        return None
    blocks.end_at(len(text))
    return blocks.found


class _Blocks(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.found: list[Piece] = []
        self._text, self._lines = text, starts_of_lines(text)
        self._tag, self._skipped = "", 0
        self._heading: Piece | None = None
        self._header: Piece | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _BLOCKS and (self._tag != "tr" or tag in ("tr", "table")):
            self.end_at(self._offset())
            self._tag = "canonical" if ("rel", "canonical") in attrs else tag
            self._skipped += tag in _NOT_CONTENT
            self._header = None if tag == "table" else self._header

    def handle_endtag(self, tag: str) -> None:
        if tag in (*_HEADINGS, *_NOT_CONTENT, "title", "tr"):
            self.end_at(self._text.find(">", self._offset()) + 1)
            self._tag, self._skipped = "", max(0, self._skipped - (tag in _NOT_CONTENT))

    def end_at(self, end: int) -> None:
        """Ends the current block."""
        start = self.found[-1].end if self.found else 0
        own = self._text[start:end].rstrip()
        if not own:
            return
        piece = Piece(start, start + len(own), own.lstrip(), "element", self._heading, is_prose=self._tag != "tr")
        if self._tag in ("title", "canonical", "h1") and not self._skipped:
            piece.rank = Rank.ESSENTIAL
        elif self._skipped or not _HAS_TEXT.search(own) or (_BANNER.search(own) and not self._heading):
            piece.rank = Rank.NOISE
        elif self._tag in _HEADINGS:
            piece.rank, piece.parent, self._heading = Rank.OVERVIEW, None, piece
        elif self._tag == "tr":
            piece.parent, self._header = self._header or self._heading, self._header or piece
        self.found.append(piece)

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._lines[line - 1] + column
