"""Collapses long runs of same-shaped lines in a command's output, before it is first sent."""

import re
from collections.abc import Callable
from itertools import groupby

from jev_transform.text.notable import is_notable, uncoloured
from jev_transform.transcript.markers import with_marker
from jev_transform.transcript.messages import Call

SHAPING_HEAD_LINES = 5
SHAPING_TAIL_LINES = 10
"""The first and last lines of an output are never collapsed."""
SHORTEST_RUN = 8
"""Fewer similar lines in a row than this are left as they are."""
SHAPING_LEAST_CHARS = 1000
SHAPING_LEAST_SHARE = 0.25
"""A result is shaped only if that saves both this many characters and this share of it."""
# Only lines that report progress may collapse. Listings and search hits are same-shaped too, but are data.
_PROGRESS = re.compile(
    r"""
      ^\s{0,12}(?P<step>Compiling|Checking|Downloading|Downloaded|Fresh|Adding|Unpacking|Setting\ up|Pulling
        |Preparing\ to\ unpack|Selecting\ previously|Get:|go:\ downloading|Building|Fetching|Extracting
        |npm\ (?:http|timing|info|sill|verb))
    | ^\s{0,12}(?P<pip>Collecting|Using\ cached|Requirement\ already\ satisfied|Obtaining\ dependency
        |Processing\ \S{1,300}\.whl|━)
    | (?P<passed>\bPASSED\b|\.\.\.\ ok$|^\s{0,12}(?:[✓✔√]|\(pass\)|PASS\b|ok\s|---\ PASS|===\ RUN))
    | (?P<bar>[=\#█▓━.]{10}|\[\ {0,3}\d{1,3}%\]|\d%\||^\s{0,12}\[\ {0,6}\d{1,6}/\d{1,6}\]
        |^\s{0,12}(?i:progress|step|epoch|processing)\b.{0,40}\d)
    """,
    re.VERBOSE,
)
_VARYING = re.compile(r"(?<!\S)[^\s/\\\d]*+[/\\\d]\S*+")


def progress_runs(result: str) -> list[range]:
    """Returns the runs of lines that our own rules know to report progress."""
    return _runs(result, lambda line: "progress" if _PROGRESS.search(line) else "")


def similar_runs(result: str) -> list[range]:
    """Returns those runs, and runs of lines that differ only in numbers and paths, which only Jev can judge."""
    return _runs(result, lambda line: "progress" if _PROGRESS.search(line) else _VARYING.sub("0", line))


def collapsed(call: Call, runs: list[range], recall_id: str | None) -> str | None:
    """Returns the result with only the first and last line of each run, or None when that saves too little."""
    lines, missing = call.result.split("\n"), 0
    for run in sorted(runs, key=lambda run: -run.start):
        inside = slice(run.start + 1, run.stop - 1)
        missing += sum(len(line) + 1 for line in lines[inside])
        lines[inside] = [f"[... {len(run) - 2} similar lines]"]
    text = with_marker("\n".join(lines), missing, call, recall_id)
    least = max(SHAPING_LEAST_CHARS, SHAPING_LEAST_SHARE * len(call.result))
    return text if len(call.result) - len(text) >= least else None


def _runs(result: str, shape_of: Callable[[str], str]) -> list[range]:
    """A line with no shape belongs to no run, and neither does a failure, a warning or a summary."""
    lines, runs, start = result.split("\n"), [], SHAPING_HEAD_LINES
    middle = map(uncoloured, lines[start : max(start, len(lines) - SHAPING_TAIL_LINES)])
    for shape, group in groupby("" if is_notable(line) else shape_of(line) for line in middle):
        run = range(start, start := start + len(list(group)))
        runs += [run] if shape and len(run) >= SHORTEST_RUN else []
    return runs
