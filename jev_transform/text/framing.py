"""The lines that tell the model how to read the lines that an excerpt keeps: headers, wrappers and the tool's notes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from jev_transform.conversation.spans import LINE_NUMBER
from jev_transform.conversation.transcript import UNKNOWN_SPAN, Call, Kind
from jev_transform.text.lines import lines_with, matching_lines

LONGEST_FRAME_LINE = 500
NOTES_CHARS = 800
FILES_WITH_SECTIONS = (".diff", ".patch", ".log", ".md", ".txt")

_LINE_NUMBER = re.compile(rf"\n{LINE_NUMBER} ?")

# A header ends the sections of its own level and of all deeper ones.
_HEADERS = re.compile(
    r"""\n(?![\s\d]{2}|\d:)(?:
        (commit\ [0-9a-f]{7} | From\ [0-9a-f]{40} | ==>\ .+\ <== | \$\ \S | \[?(?:Source|URL|Title|File|Path):\ )
      | (diff\ - | Index:\ | [=_*#─━⎯-]{3,}+\ ?[^\s=_*#─━⎯-].{0,200}[=_*#─━⎯-]{3}\s*$ | \ ?FAIL\ | \#\ \S)
      | (\+\+\+\ | \#\#\ \S | [^\s:+-].{0,300}+(?:(?<=:)|(?<=:\r))$
        | (?=[\w.@~\\/:-]{3,300}+\r?\n\ *\d).*[\w-]\.\w{1,8}\r?$)
      | (@@\ | \#{3,6}\ \S)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_TAG = re.compile(
    r"\n[ \t]{0,4}<([A-Za-z][\w:.-]{0,60})(?:\s[^<>\n]{0,400})?>|</([A-Za-z][\w:.-]{0,60})>[ \t\r]*(?=\n|\Z)"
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
_NOTES_ANYWHERE = ("runcated", "saved to")
_NOTE = re.compile(
    r"^\s{0,4}(?:[(\[<.…*_]|note|warning|output|full|results?|content|response"
    r"|showing|use |next|the (?:full|out|tool|res))",
    re.IGNORECASE,
)
_CLOSING_NOTE = re.compile(r"[(\[][A-Za-z\d][^\n]* [^\n]*[)\]]\s*$|(?:Command|Process) exited|Exit code|Shell cwd")


def tool_notes(call: Call, lines: list[str]) -> set[int]:
    """What the host or the tool says about the result, such as where its full output was saved."""
    last = range(len(lines) - 1, max(len(lines) - 6, 0), -1)
    found = [index for index in last if _CLOSING_NOTE.match(lines[index]) or _is_note(lines[index])]
    if call.command or call.kind is not Kind.READ:  # A tool that reads a file leaves out only its end.
        found += [index for index in lines_with(_NOTES_ANYWHERE, call.result) if _is_note(lines[index])]
    chosen, left = set(), NOTES_CHARS
    for index in dict.fromkeys(found):
        if len(lines[index]) <= left:
            chosen.add(index)
            left -= len(lines[index])
    return chosen


def frame_of(call: Call, lines: list[str], kept: set[int], *, with_headers: bool) -> tuple[set[int], dict[int, str]]:
    """The lines that the kept ones stand under or inside; and for such a line that is too long, its tag alone."""
    text = f"\n{call.result}"
    ordered, frame, tags = sorted(kept), set(), {}
    # In source code, a comment or a line that ends with a colon only looks like a header.
    is_one_file = call.kind is Kind.READ and len(call.paths) == 1 and call.span != UNKNOWN_SPAN
    if with_headers and (not is_one_file or call.paths[0].lower().endswith(FILES_WITH_SECTIONS)):
        frame = set(_headers(_LINE_NUMBER.sub("\n", text) if is_one_file else text, lines, ordered))
    frame.update(index for index, _ in matching_lines(_DELIMITER, text))
    ordered = sorted(kept | frame)
    for (start, opening), (end, closing) in _wrappers(text) if "</" in text else ():
        if bisect_left(ordered, start) < bisect_right(ordered, end):
            for index, tag in ((start, opening), (end, closing)):
                if len(lines[index]) <= LONGEST_FRAME_LINE:
                    frame.add(index)
                else:
                    tags[index] = tag
    return frame, tags


def _is_note(line: str) -> bool:
    return _NOTE.match(line) is not None and any(word in line.lower() for word in _NOTE_WORDS)


def _headers(text: str, lines: list[str], kept: list[int]) -> Iterator[int]:
    """Without its own header, a line would seem to belong to the last header that happens to be kept."""
    found = [(index, match.lastindex or 0) for index, match in matching_lines(_HEADERS, text)]
    open_sections: dict[int, int] = {}
    for index, level in sorted([*found, *((index, 99) for index in kept)]):
        if level == 99:
            yield from open_sections.values()
        elif len(lines[index]) <= LONGEST_FRAME_LINE:
            open_sections = {outer: at for outer, at in open_sections.items() if outer < level} | {level: index}


def _wrappers(text: str) -> Iterator[tuple[tuple[int, str], tuple[int, str]]]:
    """The line and the tag at both ends of each element that starts a line and ends one."""
    opened: dict[str, list[tuple[int, str]]] = {}
    outermost: dict[str, tuple[int, str]] = {}
    for index, match in matching_lines(_TAG, text):
        place = (index, match[0].strip())
        if match[1]:
            opened.setdefault(match[1], []).append(place)
            outermost.setdefault(match[1], place)
        elif opened.get(match[2]):
            yield opened[match[2]].pop(), place
        elif match[2] in outermost:  # A page can hold a forged closing tag. The real one, after it, stays too.
            yield outermost[match[2]], place
