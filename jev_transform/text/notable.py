"""The lines of a command's output that a programmer looks for."""

import re

from jev_transform.conversation.shell import shows_content
from jev_transform.conversation.transcript import Call, Kind
from jev_transform.text.lines import last_lines, line_at, lines_with, searches_for, starts_of_lines
from jev_transform.tuning import Tuning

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
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")


def is_log(call: Call) -> bool:
    """Whether the output reports on a run."""
    return call.kind is Kind.COMMAND and not shows_content(call.command)


def uncoloured(line: str) -> str:
    return _COLOUR.sub("", line).rstrip()


def is_failure(line: str) -> bool:
    if _STARTS_AS_PASS.match(line) or _ENDS_AS_PASS.search(line):
        return False
    return bool(_FAILURE_SIGN.search(line) or _FAILURE_WORD.search(line.lower()))


def is_notable(line: str) -> bool:
    return is_failure(line) or _WARNING.search(line) is not None or _SUMMARY.search(line) is not None


def end_and_failures(text: str, first: int, tuning: Tuning) -> set[int]:
    """From `first` on, the last lines and as many different failure lines as fit."""
    chosen, left = set(), tuning.log_tail_chars
    for start, line in last_lines(text, tuning.log_tail_lines):
        if start < first or (left := left - len(line)) < 0:
            break
        chosen.add(start)
    seen, left = set(), tuning.log_failure_chars
    for start in sorted(_suspects(text)):
        line = line_at(text, start)
        if start >= first and len(line) <= left and line not in seen and is_failure(uncoloured(line)):
            chosen.add(start)
            seen.add(line)
            left -= len(line)
    return chosen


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
