"""The lines that tell the model how to read the lines that an excerpt keeps: headers, wrappers and the tool's notes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from jev_transform.text.lines import (
    last_lines,
    line_at,
    lines_with,
    searches_for,
    start_of_line,
    starts_of_lines,
)
from jev_transform.transcript.messages import UNKNOWN_SPAN, Call, Kind
from jev_transform.transcript.spans import LINE_NUMBER

LONGEST_FRAME_LINE = 500
NOTES_CHARS = 800
CLOSING_LINES = 5
FILES_WITH_SECTIONS = (".diff", ".patch", ".log", ".md", ".txt")

_LINE_NUMBER = re.compile(rf"\n{LINE_NUMBER} ?")

# A header ends the sections of its own level and of all deeper ones.
_HEADERS = re.compile(
    r"""\n(?![\s\d]{2}|\d:)(?:
        (commit\ [0-9a-f]{7} | From\ [0-9a-f]{40} | ==>\ .+\ <== | \$\ \S | \[?(?:Source|URL|Title|File|Path):\ )
      | (diff\ - | Index:\ | [=_*#─━⎯-]{3,}+\ ?[^\s=_*#─━⎯-].{0,200}[=_*#─━⎯-]{3}\s*$ | \ ?FAIL\ | CREATE\ TABLE\b
        | \#\ \S)
      | (\+\+\+\ | \#\#\ \S | [^\s:+-].{0,300}+(?:(?<=:)|(?<=:\r))$
        | (?=[\w.@~\\/:-]{3,300}+\r?\n\ *\d).*[\w-]\.\w{1,8}\r?$)
      | (@@\ | \#{3,6}\ \S)
    )""",
    re.VERBOSE | re.MULTILINE,
)
# A tag opens a wrapper at the start of a line, and closes one at the end. Searching for "<" first is ten times faster.
_STARTS_ITS_LINE = "|".join(rf"(?<=\n[ \t]{{{indent}}}<)" for indent in range(5))
_TAG = re.compile(
    rf"<(?:(?:{_STARTS_ITS_LINE})([A-Za-z][\w:.-]{{0,60}})(?:\s[^<>\n]{{0,400}})?>"
    r"|/([A-Za-z][\w:.-]{0,60})>[ \t\r]*(?=\n|\Z))"
)
_DELIMITER = re.compile(
    r"\n(?:<<<|[-=]{3,20} ?|\[)/?(?:BEGIN|START|END|UNTRUSTED|EXTERNAL)[\w :\"'=-]{0,120}(?:>>>|[-=]{3}|\])"
)
_NOTE_WORDS = (
    "truncat",
    "saved to",
    "written to",
    "offset",
    "more lines",
    "more results",
    "omitted",
    "next page",
    "cursor",
)
_NOTES_ANYWHERE = searches_for("runcated", "saved to")
_NOTE = re.compile(
    r"^\s{0,4}(?:[(\[<.…*_]|note|warning|output|full|results?|content|response"
    r"|showing|use |next|the (?:full|out|tool|res))",
    re.IGNORECASE,
)
_CLOSING_NOTE = re.compile(r"[(\[][A-Za-z\d][^\n]* [^\n]*[)\]]\s*$|(?:Command|Process) exited|Exit code|Shell cwd")


def tool_notes(call: Call) -> set[int]:
    """Returns what the host or the tool says about the result, such as where its full output was saved."""
    text = call.result
    last = last_lines(text, CLOSING_LINES)
    found = {start: line for start, line in last if start and (_CLOSING_NOTE.match(line) or _is_note(line))}
    if call.command or call.kind is not Kind.READ:  # A tool that reads a file leaves out only its end.
        starts = [start for search in _NOTES_ANYWHERE for start in lines_with(search, text)]
        found |= {start: line for start in starts if _is_note(line := line_at(text, start))}
    chosen, left = set(), NOTES_CHARS
    for start, line in found.items():
        if len(line) <= left:
            chosen.add(start)
            left -= len(line)
    return chosen


def frame_of(call: Call, first: int, kept: set[int], *, with_headers: bool) -> tuple[set[int], dict[int, str]]:
    """Returns the lines that the kept ones stand under or inside; and for such a line that is too long, its tag alone.

    All lines before `first` count as kept.
    """
    text = call.result
    frame, tags = {start for start, _ in _around_the_file(_DELIMITER, call)}, {}
    # In source code, a comment or a line that ends with a colon only looks like a header.
    is_one_file = call.kind is Kind.READ and len(call.paths) == 1 and call.span != UNKNOWN_SPAN
    if kept and with_headers and (not is_one_file or call.paths[0].lower().endswith(FILES_WITH_SECTIONS)):
        frame.update(_headers_over(kept, _numbered_headers(text) if is_one_file else _headers(text), text))
    ordered = sorted(kept | frame)
    for (start, opening), (end, closing) in _wrappers(call):
        if start < first or bisect_left(ordered, start) < bisect_right(ordered, end):
            for line, tag in ((start, opening), (end, closing)):
                if _is_short(text, line):
                    frame.add(line)
                else:
                    tags[line] = tag
    return frame, tags


def without_numbers(text: str) -> str:
    """Returns the text without the number, and the space after it, that a host has put before each line."""
    return _LINE_NUMBER.sub("\n", f"\n{text}")[1:]


def _is_short(text: str, start: int) -> bool:
    return len(line_at(text[start : start + LONGEST_FRAME_LINE + 1], 0)) <= LONGEST_FRAME_LINE


def _is_note(line: str) -> bool:
    return _NOTE.match(line) is not None and any(word in line.lower() for word in _NOTE_WORDS)


def _headers(text: str) -> dict[int, int]:
    """The level of each header."""
    return {match.start(): match.lastindex or 0 for match in _HEADERS.finditer(f"\n{text}")}


def _numbered_headers(text: str) -> dict[int, int]:
    """The same, where the host has put a number before each line."""
    bare = without_numbers(text)
    starts = dict(zip(starts_of_lines(bare), starts_of_lines(text), strict=True))
    return {starts[start]: level for start, level in _headers(bare).items()}


def _headers_over(kept: set[int], headers: dict[int, int], text: str) -> Iterator[int]:
    """Without its own header, a line would seem to belong to the last header that happens to be kept."""
    open_sections: dict[int, int] = {}
    for start in sorted(kept | headers.keys()):
        if start in headers and _is_short(text, start):
            level = headers[start]
            open_sections = {outer: at for outer, at in open_sections.items() if outer < level} | {level: start}
        if start in kept:
            yield from open_sections.values()


def _wrappers(call: Call) -> Iterator[tuple[tuple[int, str], tuple[int, str]]]:
    """The line and the tag at both ends of each element that starts a line and ends one."""
    opened: dict[str, list[tuple[int, str]]] = {}
    outermost: dict[str, tuple[int, str]] = {}
    for start, match in _around_the_file(_TAG, call):
        place = (start, match[0].strip())
        if match[1]:
            opened.setdefault(match[1], []).append(place)
            outermost.setdefault(match[1], place)
        elif opened.get(match[2]):
            yield opened[match[2]].pop(), place
        elif match[2] in outermost:  # A page can hold a forged closing tag. The real one, after it, stays too.
            yield outermost[match[2]], place


def _around_the_file(pattern: re.Pattern[str], call: Call) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match with its line. A file's numbered lines are most of a read and wrap nothing, so they are skipped."""
    text, (start, end) = call.result, call.numbered
    for offset, part in ((0, text[:start]), (end, text[end:])):
        for match in pattern.finditer(f"\n{part}"):
            yield start_of_line(text, offset + match.start()), match
