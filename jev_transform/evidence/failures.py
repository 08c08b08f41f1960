"""Which failures are still open: nothing has since shown that the same thing now works."""

import json
import re
from collections import defaultdict
from itertools import islice

from jev_transform.evidence.data import is_data
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Call, Kind, Status
from jev_transform.transcript.paths import joined, resolved
from jev_transform.transcript.shell import programs_run, shows_content

EDGE_CHARS = 2000
"""A run's verdict stands at the end of its output, or at the start if the output was piped into `head`."""
MOST_ATTEMPTS = 30
MOST_OPEN = 5

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_FAILED_RUN = re.compile(
    r"""\n[ \t]{0,8}(?:
        FAIL(?:ED|URES?)?\b | ---\ FAIL | \(fail\) | not\ ok\ \d | npm\ (?:ERR!|error) | Traceback\ \(most
      | panic: | fatal: | error(?:\[\w{1,8}\])?:\  | make(?:\[\d\])?:\ \*\*\*
      | BUILD\ FAIL | Build\ FAILED | Found\ [1-9]\d{0,5}\ errors?
      | (?:[Ee]xit|EXIT)[\w\ ]{0,8}[:=\ ]\ ?[1-9]
    )""",
    re.VERBOSE,
)
# Each pattern starts with a literal, which makes it quick to search for. What comes before is checked by looking back.
_FAILED_IN_A_LINE = [
    re.compile(pattern)
    for pattern in (
        r"fail(?:(?<=[1-9] fail)|(?<=[1-9]0 fail)|(?<=[1-9] tests fail)|(?<=1 test fail))(?:ed|ing|ures?)?\b",
        r"error (?:(?<=: error )[A-Z]{2,4}\d{3}|(?<=- error )TS\d)",
        r"ed with (?:exit )?(?:code|status) [1-9]",
    )
]

_REPORTS_FAILURE = re.compile(
    r"\s*(?:\w{0,40}(?:Error|Exception|ERROR):|Error (?:executing|calling|invoking)|An error occurred|Failed to "
    r"""|\{\s*["'](?:error["']:\s*(?:["']\w|\{\s*["'])|(?:ok|success)["']:\s*[Ff]alse"""
    r"""|status["']:\s*["'](?:error|failed)))"""
)
_HIDES_STATUS = re.compile(r"\||; ?(?:true|echo|exit 0)")
_ERROR_LINE = re.compile(r"\n[ \t]{0,8}(?:[\w.]{0,40}(?:Error|Exception)\b|ERROR\b|E {3}|[✗✘✖\u00d7❌●] )")
_SUCCESS = re.compile(
    r"\b(?:pass(?:ed|ing)?|ok|succe\w{2,9}|done|built|finished|complete\w?|no (?:errors|issues))\b|[✓✔]"
)

_Aim = tuple[str, ...]


def has_failed(call: Call) -> bool:
    """Tells whether a call failed. The output counts too, since a pipe or `|| true` hides the exit status."""
    if is_data(call) and _REPORTS_FAILURE.match(call.result):  # Many formats have no flag for a failure.
        return True
    if call.status is Status.FAILED or call.kind is not Kind.COMMAND:
        return call.status is Status.FAILED
    patterns = [_FAILED_RUN, *_FAILED_IN_A_LINE, *([_ERROR_LINE] if _HIDES_STATUS.search(call.command) else [])]
    edges = _edges(call.result)
    return any(pattern.search(edges) for pattern in patterns) and not shows_content(call.command)


def _has_a_verdict(call: Call) -> bool:
    """The first lines of a run, piped through `head`, show neither a failure nor a success."""
    is_hidden = _HIDES_STATUS.search(call.command) and call.result.strip() not in ("", "(no output)")
    return not is_hidden or shows_content(call.command) or _SUCCESS.search(_edges(call.result).lower()) is not None


def _edges(text: str) -> str:
    edges = text if len(text) < 2 * EDGE_CHARS else f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"
    return _COLOUR.sub("", f"\n{edges}")


class Failures:
    def __init__(self) -> None:
        self._open: dict[Entry, set[_Aim]] = {}
        """For each failure, what it tried that has not been tried again."""
        self._attempts: dict[_Aim, list[tuple[str | None, Entry]]] = defaultdict(list)

    def is_open(self, entry: Entry) -> bool:
        """Older failures than the newest few have been given up, or do not matter."""
        return entry in self._open and entry in islice(reversed(self._open), MOST_OPEN)

    def note(self, entry: Entry) -> None:
        """Notes a call. A new attempt closes the older failure even if it fails too, and takes its place."""
        failed = has_failed(entry.call)
        aims = _aims(entry) if failed or (self._open and _has_a_verdict(entry.call)) else []
        for aim, folder in aims:
            for attempt in list(self._attempts.get(aim, ())):
                if (None in (folder, attempt[0]) and not failed) or folder == attempt[0]:
                    self._attempts[aim].remove(attempt)
                    self._close(attempt[1], aim)
        if failed:
            self._open[entry] = {aim for aim, _ in aims}
            for aim, folder in aims:
                self._attempts[aim] = [*self._attempts[aim][-MOST_ATTEMPTS:], (folder, entry)]

    def _close(self, failure: Entry, aim: _Aim) -> None:
        left = self._open.get(failure, set())
        left.discard(aim)
        if not left:
            self._open.pop(failure, None)


def _aims(entry: Entry) -> list[tuple[_Aim, str | None]]:
    """What a call tried to do, and in which folder. None means that the call leaves the folder to the shell."""
    call = entry.call
    if is_data(call):  # One order's refund says nothing about another's.
        return [((call.tool, json.dumps(call.input, sort_keys=True, default=str)), None)]
    if not call.command:
        return [((call.tool, *entry.paths), None)]
    folders = ((program, joined(call.folder, folder)) for program, folder in programs_run(call.command))
    return [((program,), resolved(folder, entry.directory) if folder else None) for program, folder in folders]
