"""Answers the model's `jev_recall`, from the asking session alone: a page or some lines of one text, or a search."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.errors import LedgerError
from jev_transform.sessions.session import Session
from jev_transform.store.archive import Hit, Original
from jev_transform.store.ledger import Ledger
from jev_transform.store.memory import Memory, Place
from jev_transform.store.words import folded, words_asked
from jev_transform.transcript.markers import ID_LENGTH, PageSize, parse_id
from jev_transform.transcript.messages import CHARS_PER_TOKEN, Message, tokens_in

MOST_WORDS = 32
MOST_HITS = 10
MOST_LINES = 200
SMALLEST_PAGE = 1000
PAGE_SHARE = 0.08
WHOLE_SHARE = 0.25
"""A page takes the first share of the limit, in our estimates. A result up to the second needs no pages."""
LINES_A_HIT = 3
AROUND = (12, 4, 2)
"""The lines that are shown on either side of the best match in the first hit, the second, and any other."""
LINE_CHARS = 200
NOTE_BYTES = 200
UNREADABLE = "jev-compaction cannot read its store now, so older parts of this conversation are out of reach."

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


class Recalled(NamedTuple):
    text: str
    message: int | None = None
    call: int | None = None
    """Where the call stands in the messages, so that the caller can add its attachments."""


class Space(NamedTuple):
    """What an answer has to fit."""

    page: PageSize
    used: int = 0
    limit: int = 0


def recall(
    query: str, session: Session, memory: Memory, ledger: Ledger, space: Space, record: Sequence[Message] | None = None
) -> Recalled:
    """Answers a query, which is an id, some words, or both. `record` is the conversation as the host stores it."""
    first, _, rest = query.strip().strip("\"'").partition(" ")
    wanted = parse_id(query) or parse_id(first.rstrip(":"))
    original, place = original_with(wanted[0], session, memory, ledger, record) if wanted else (None, None)
    if wanted and original:
        if not parse_id(query):
            return Recalled(lines_with(rest, original, _page_for(original, space).bytes))
        entry = session.history.by_id.get(wanted[0])
        cut = session.cuts.get(entry.key) if entry else None
        if not entry or (cut and (cut.fold or not cut.text)):  # The call itself has gone.
            original = replace(original, text=original.with_input)
        fits = session.counted(tokens_in(original.text)) <= max(
            WHOLE_SHARE * space.limit, (space.limit - space.used) / 2
        )
        is_whole = fits and wanted[1] == 1 and page_of(original, 1, space.page) == original.text
        text = original.text if is_whole else page_of(original, wanted[1], _page_for(original, space))
        return Recalled(text, *place) if place and place[1] >= 0 and wanted[1] == 1 else Recalled(text)
    # A short commit hash, or a date, looks just like an id.
    hits = memory.search(words_asked(query)[:MOST_WORDS], session, ledger, record, 5 * MOST_HITS)
    is_missing = bool(wanted and parse_id(query) and (not hits or hits[0].tier))
    if is_missing or not hits:
        try:
            ledger.remembered(session.name)
        except LedgerError:
            return Recalled(UNREADABLE)
    return Recalled(gone(wanted[0]) if wanted and is_missing else listing(query, hits, _page_for(None, space).bytes))


def original_with(
    name: str, session: Session, memory: Memory, ledger: Ledger, record: Sequence[Message] | None
) -> tuple[Original | None, Place | None]:
    """Returns the text or the fold's full record with this id, and where it stands."""
    carrier = next((cut for cut in session.records.values() if cut.steps and cut.id == name), None)
    return (
        (Original(name, "folded steps", carrier.steps), None) if carrier else memory.find(name, session, ledger, record)
    )


def _page_for(original: Original | None, space: Space) -> PageSize:
    """A page must be the same at every request, so its size goes by the limit and not by the room that is left."""
    text = original.text if original else ""
    bytes_a_token = len(text.encode()) / tokens_in(text) if tokens_in(text) else CHARS_PER_TOKEN
    size = max(SMALLEST_PAGE, int(PAGE_SHARE * space.limit * bytes_a_token)) if space.limit else space.page.bytes
    return space.page._replace(bytes=min(size, space.page.bytes))


def page_of(original: Original, number: int, size: PageSize) -> str:
    """Returns one page of a result. A result that fits one page comes back bare, and others end with one added line."""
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


def listing(query: str, hits: Sequence[Hit], most_bytes: int) -> str:
    """Returns the best hits, each with its id and the lines around its matches. Exact matches come first."""
    if not hits:
        return "Nothing that is out of sight in this conversation has those words."
    terms = [query.strip(), *query.split()[:MOST_WORDS]]
    texts = [each.original for each in hits]
    texts = sorted(texts, key=lambda each: -sum(map(f"{each.title}\n{each.with_input}".__contains__, terms)))[
        :MOST_HITS
    ]
    found = "match" if hits[0].tier < 2 else "have some of those words, and none has all"
    rows = [f"{len(texts)} earlier text(s) {found}. Call jev_recall with an id for the whole text, or add words to it."]
    for place, hit in enumerate(texts):
        best, lines = best_lines(query, hit)[:LINES_A_HIT], _lines_of(hit)
        reach = min(AROUND[min(place, 2)], most_bytes // (8 * LINE_CHARS))
        near = range(max(1, best[0][0] - reach), min(len(lines), best[0][0] + reach) + 1) if best else ()
        shown = {number: lines[number - 1][:LINE_CHARS] for number in near} | dict(best)
        parts = (
            "...\n    " * (at and number - 1 not in shown) + shown[number] for at, number in enumerate(sorted(shown))
        )
        rows.append("\n    ".join([f"{hit.id}: {hit.title} ({len(hit.text)} chars)", *parts]).rstrip())
    return _within(rows, most_bytes)


def lines_with(query: str, original: Original, most_bytes: int) -> str:
    """Returns the lines of one text that have most of the words, each with its number."""
    found = best_lines(query, original, only_the_best=True)
    rows = [f"{number}: {line}" for number, line in sorted(found[:MOST_LINES])]
    heading = f"[jev: only the matching lines of {original.id}, by their numbers; {len(found)} match]"
    return _within([heading, *rows], most_bytes)


def _within(rows: list[str], most_bytes: int) -> str:
    sizes = accumulate(len(row.encode()) + 1 for row in rows)
    return "\n".join(
        row for at, (row, size) in enumerate(zip(rows, sizes, strict=True)) if at < 2 or size <= most_bytes
    )


def best_lines(query: str, original: Original, *, only_the_best: bool = False) -> list[tuple[int, str]]:
    """Returns the lines with the most words first. Of a long line, it is the part with its first match."""
    found, lines, words, exact = [], _lines_of(original), words_asked(query)[:MOST_WORDS], query.strip()
    length = LINE_CHARS + min(len(exact), 5 * LINE_CHARS)
    for number, (line, plain) in enumerate(zip(lines, folded("\n".join(lines)).split("\n"), strict=False), 1):
        if places := [at for at in map(plain.find, words) if at >= 0]:
            first = line.find(exact) if exact in line else min(places) * len(line) // len(plain)
            start = max(0, min(first - LINE_CHARS // 2, len(line) - length))
            found.append((-len(places), exact not in line, number, line[start : start + length]))
    found.sort()
    return [(number, line) for count, _, number, line in found if not only_the_best or count == found[0][0]]


def _lines_of(original: Original) -> list[str]:
    return _COLOUR.sub("", f"{original.text}\n{original.input}").split("\n")


def _pages(text: str, most_bytes: int, most_lines: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        page = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
        if start + len(page) < len(text) or page.count("\n") >= most_lines:
            *whole, _ = page.split("\n", most_lines - 1)
            page = "".join(f"{line}\n" for line in whole) or page
        yield page
        start += len(page)
