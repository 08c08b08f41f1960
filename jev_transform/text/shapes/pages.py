"""Pages in Markdown or plain text: the title, the address and the headings, and not the menus."""

import re

from jev_transform.text.shapes.pieces import Piece, Rank, in_sentences, is_heading, lines_of, nest

FIRST_LINES = 12
LONGEST_LABEL = 300
SHORTEST_PROSE = 60
"""Before the first heading, a shorter line is taken for part of a menu."""

_SIGN_OF_PAGE = re.compile(r"^#{2,6} \S|^# \S.*\n\r?\n|^(?i:(?:page )?(?:title|url)): ", re.MULTILINE)
_LABEL = re.compile(r"(?i:(?:- )?(?:page )?(?:title|url(?: source)?|source|address)): |https?://\S+\Z")
_LINKS = re.compile(r"(?:[-*+|·•> ]*+\[?!?\[[^\]]*+\]\([^)]*+\)(?:\]\([^)]*+\))?)++[ |]*+\Z")
_BANNER = re.compile(
    r"\b(?:uses?|accept|reject|manage)(?: all| our)? cookies|cookie (?:policy|settings|preferences)"
    r"|skip to (?:main )?content|all rights reserved",
    re.IGNORECASE,
)


def pieces(text: str) -> list[Piece] | None:
    """Divides a text that has headings, a title or a site's banner."""
    if "\n@@ -" in text or not (_SIGN_OF_PAGE.search(text) or _BANNER.search(text, 0, 2000)):
        return None
    lines = nest(lines_of(text), text)
    headings = [at for at, line in enumerate(lines) if is_heading(line)]
    title = next((at for at in headings if lines[at].text.startswith("# ")), headings[0] if headings else 0)
    for at, line in enumerate(lines):
        if at < FIRST_LINES and _LABEL.match(line.text) and len(line.text) <= LONGEST_LABEL:
            line.rank = Rank.ESSENTIAL
        elif _LINKS.match(line.text) or _BANNER.search(line.text, 0, LONGEST_LABEL):
            line.rank = Rank.NOISE
        elif at in (0, title) and len(line.text) <= LONGEST_LABEL and line.text != "---":
            line.rank = Rank.ESSENTIAL if at == title else Rank.OVERVIEW
        elif at < title and len(line.text) < SHORTEST_PROSE and line.text.replace(" ", "").strip("-*").isalpha():
            line.rank = Rank.NOISE
    return list(in_sentences(lines))
