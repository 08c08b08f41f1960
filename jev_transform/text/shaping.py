"""Collapses long runs of same-shaped lines in a command's output, before it is first sent."""

import re
from itertools import groupby

from jev_transform.conversation.markers import with_marker
from jev_transform.conversation.transcript import Call, Status
from jev_transform.text.notable import is_log, is_notable, uncoloured
from jev_transform.tuning import Tuning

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


def shaped(call: Call, recall_id: str | None, tuning: Tuning) -> str | None:
    """The shorter result, or None when there is no real saving."""
    if not is_log(call) or call.status is not Status.OK or call.attachments:
        return None
    lines = call.result.split("\n")
    kept, missing = [], 0
    for is_progress, group in groupby(
        enumerate(lines), lambda item: _may_collapse(item[0], item[1], len(lines), tuning)
    ):
        run = [line for _, line in group]
        if is_progress and len(run) >= tuning.shortest_run:
            kept += [run[0], f"[... {len(run) - 2} similar lines]", run[-1]]
            missing += sum(len(line) + 1 for line in run[1:-1])
        else:
            kept += run
    text = with_marker("\n".join(kept), missing, call, recall_id)
    saved = len(call.result) - len(text)
    return text if saved >= max(tuning.shaping_least_chars, tuning.shaping_least_share * len(call.result)) else None


def _may_collapse(index: int, line: str, count: int, tuning: Tuning) -> bool:
    if index < tuning.shaping_head_lines or index >= count - tuning.shaping_tail_lines:
        return False
    plain = uncoloured(line)
    return _PROGRESS.search(plain) is not None and not is_notable(plain)
