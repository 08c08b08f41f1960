"""The lines of a command's output that a programmer looks for."""

import re

from jev_transform.text.lines import last_lines, line_at, lines_with, searches_for, starts_of_lines
from jev_transform.transcript.messages import Call, Kind
from jev_transform.transcript.shell import shows_content

LOG_TAIL_LINES = 5
LOG_TAIL_CHARS = 400
"""A command's output keeps its last lines, within both of these limits."""
LAST_SENTENCE_CHARS = 160
"""Data of no known shape keeps this much of its end."""
LOG_FAILURE_CHARS = 1200
"""A command's output keeps this many characters of lines that report a failure."""
_FAILURE_WORDS = (
    *("error", "fail", "fatal", "panic", "exception", "traceback", "denied", "timed out", "segmentation fault"),
    *("aborted", "killed", "not found", "not ok", "cannot", "unable to"),
)
# Word boundaries keep `test_error_message PASSED` and the crate `thiserror` out.
_FAILURE_WORD = re.compile(rf"\b(?:{'|'.join(_FAILURE_WORDS)}|(?<!-)errors|fail(?:ed|ures?|ing)|panicked)\b")
_FAILURE_SIGN = re.compile(
    r"""Error\b | Exception\b | ERR! | E(?<=^E)[ ]{2} | ✗ | ✘ | ✖ | \u00d7 | ❌
    | \.[FE]{1,200}(?:\.\.|\ {1,200}\[)  # among a test runner's dots
    """,
    re.VERBOSE,
)
_WORD_SEARCHES = searches_for(*_FAILURE_WORDS)
_SIGN_SEARCHES = searches_for("ERR!", "E  ", "✗", "✘", "✖", "\u00d7", "❌", ".F", ".E")
_STARTS_AS_PASS = re.compile(r"\s{0,12}(?:[✓✔√]|\(pass\)|ok \d|--- PASS)")
_ENDS_AS_PASS = re.compile(r"PASSED(?<!\wPASSED)\b[ \[\]\d%]{0,200}$|\.\.\. ok$")
_WARNING = re.compile(r"\b(?i:warn|warnings?|deprecated|skipped|xfail|xpass|vulnerabilit\w{1,3})\b|[a-z]Warning\b")
_SUMMARY = re.compile(r"\b\d{1,9} (?:passed|passing|tests?|packages?)\b|^={3,200} .{1,200} ={3}|^test result:")
_END_OF_SENTENCE = re.compile(r"[.!?] +")
_END_OF_WORD = re.compile(r"(?<!\d) +| +(?!\d)")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")


def is_log(call: Call) -> bool:
    """Tells whether the output reports on a run."""
    return call.kind is Kind.COMMAND and not shows_content(call.command)


def uncoloured(line: str) -> str:
    return _COLOUR.sub("", line).rstrip()


def is_failure(line: str) -> bool:
    if _STARTS_AS_PASS.match(line) or _ENDS_AS_PASS.search(line):
        return False
    return bool(_FAILURE_SIGN.search(line) or _FAILURE_WORD.search(line.lower()))


def is_notable(line: str) -> bool:
    return is_failure(line) or _WARNING.search(line) is not None or _SUMMARY.search(line) is not None


def end_and_failures(text: str, first: int) -> set[int]:
    """Returns the last lines, and as many different failure lines as fit, from `first` on."""
    chosen = last_lines_that_fit(text, first, LOG_TAIL_CHARS)
    seen, left = set(), LOG_FAILURE_CHARS
    for start in sorted(_suspects(text)):
        line = line_at(text, start)
        if start >= first and len(line) <= left and line not in seen and is_failure(uncoloured(line)):
            chosen.add(start)
            seen.add(line)
            left -= len(line)
    return chosen


def last_lines_that_fit(text: str, first: int, left: int) -> set[int]:
    chosen = set()
    for start, line in last_lines(text, LOG_TAIL_LINES):
        if start < first or (left := left - len(line)) < 0:
            break
        chosen.add(start)
    return chosen


def last_sentence(text: str, first: int) -> str:
    """Returns the end of a last line that is too long to stay. A tool often puts the handle of its work there."""
    text = text.rstrip()
    end = text[-LAST_SENTENCE_CHARS:]
    if "\n" in end or len(text) - len(end) <= first:
        return ""
    return end[match.end() :] if (match := _END_OF_SENTENCE.search(end) or _END_OF_WORD.search(end)) else ""


def _suspects(text: str) -> set[int]:
    """All lines that may be failures, found several times faster than by asking of each."""
    plain = _COLOUR.sub("", text)
    # Only a dotted capital I changes its length in lower case, and would move the lines after it.
    lowered = plain.replace("\u0130", "I").lower()
    found = {start for search in _WORD_SEARCHES for start in lines_with(search, lowered)}
    found.update(start for search in _SIGN_SEARCHES for start in lines_with(search, plain))
    if len(plain) == len(text):
        return found
    in_original = dict(zip(starts_of_lines(plain), starts_of_lines(text), strict=True))
    return {in_original[start] for start in found}
