"""Tells a result that is data from one that is a file or a command's output, and finds which page it shows."""

import re

from jev_transform.transcript.messages import Call, Kind

_PAGE_ADDRESS = re.compile(r"""^[ -]{0,4}(?i:(?:page|current) url): (\S+)|RootWebArea .{0,300}url="([^"]+)""", re.M)
_OPENING_CHARS = 3000


def shows_files(call: Call) -> bool:
    return any("://" not in path for path in call.paths)


def is_data(call: Call) -> bool:
    """Tells whether no edit can quote the result, so that all that matters is whether one of its values is used."""
    return call.kind in (Kind.OTHER, Kind.READ) and not call.command and not shows_files(call)


def page_shown(call: Call) -> str:
    """Returns the address of the page whose state a browser reports, or nothing."""
    match = _PAGE_ADDRESS.search(call.result, 0, _OPENING_CHARS) if call.kind is not Kind.COMMAND else None
    return match[1] or match[2] if match else ""
