"""The wording of an answer to `jev_recall`: one page of a result, or the results that have certain words."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from jev_transform.conversation.markers import ID_LENGTH
from jev_transform.store.ledger import Original

MOST_WORDS = 32
MOST_HITS = 10
LINES_A_HIT = 3
LINE_CHARS = 200
NOTE_BYTES = 200


class PageSize(NamedTuple):
    """The most that a tool may return before the host cuts it short."""

    bytes: int = 50_000
    lines: int = 1_990


def page_of(original: Original, number: int, size: PageSize) -> str:
    """A result that fits one page comes back bare. Other pages end with one added line."""
    pages = list(_pages(original.text, size.bytes - NOTE_BYTES, size.lines - 1)) or [""]
    name = original.digest[:ID_LENGTH]
    if not 1 <= number <= len(pages):
        return f"Result {name} has {len(pages)} page(s)."
    if len(pages) == 1:
        return pages[0]
    onward = f'; jev_recall "{name}:{number + 1}" gives the next' if number < len(pages) else ""
    return f"{pages[number - 1]}\n[jev: page {number} of {len(pages)}{onward}]"


def gone(name: str) -> str:
    advice = "Run the tool again only if it changes nothing."
    return f"The original of {name} is not in this session's stored history. {advice}"


def search(query: str, originals: Sequence[Original]) -> str:
    """The newest results that have every word, each with its id and a few matching lines."""
    words = query.strip("\"' ").lower().split()[:MOST_WORDS]
    hits = [o for o in reversed(originals) if _has_all(words, f"{o.title}\n{o.text}".lower())]
    if not hits:
        return f"None of the {len(originals)} cut results that are still stored has all of those words."
    rows = [f"{len(hits)} cut result(s) match. Call jev_recall with an id for the whole result."]
    for hit in hits[:MOST_HITS]:
        rows.append(f"{hit.digest[:ID_LENGTH]}: {hit.title} ({len(hit.text)} chars)")
        rows += [f"    {line}" for line in islice(_matching_lines(words, hit.text), LINES_A_HIT)]
    return "\n".join(rows)


def _matching_lines(words: list[str], text: str) -> Iterator[str]:
    """Of a long line, the part with its first match."""
    for line in text.split("\n"):
        if places := [at for at in map(line.lower().find, words) if at >= 0]:
            start = max(0, min(min(places) - LINE_CHARS // 2, len(line) - LINE_CHARS))
            yield line[start : start + LINE_CHARS]


def _has_all(words: list[str], text: str) -> bool:
    return all(word in text for word in words)


def _pages(text: str, most_bytes: int, most_lines: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        page = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
        if start + len(page) < len(text) or page.count("\n") >= most_lines:
            *whole, _ = page.split("\n", most_lines - 1)
            page = "".join(f"{line}\n" for line in whole) or page
        yield page
        start += len(page)
