"""The sessions that `prune` and `replay` are given: files, opencode session ids, or `--last`."""

import argparse
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import msgspec

from bridge.cli.programs import find_program, program_environment
from bridge.cli.terminal import complain
from bridge.hosts import Host, Recording
from bridge.hosts.session_files import LARGEST_FILE, read_session, read_session_file
from jev_transform.errors import InputError
from jev_transform.text.notable import uncoloured

OPENCODE_TIMEOUT_S = 120
STANDALONE = "--standalone"
"""Without it, opencode 2 would leave a background service running."""
_SESSION_ID = re.compile(r"ses_\w+")


class _Listed(msgspec.Struct):
    id: str


def add_last(parser: argparse.ArgumentParser | argparse._MutuallyExclusiveGroup) -> None:
    parser.add_argument("--last", action="store_true", help="the newest opencode session of this project")


def load(source: str) -> tuple[Host, Recording]:
    host, recording = _read(source)
    if recording.note:
        complain(recording.note)
    return host, recording


def _read(source: str) -> tuple[Host, Recording]:
    if Path(source).exists() or not _SESSION_ID.fullmatch(source):
        return read_session_file(Path(source))
    export = ["export"] if _is_first_generation() else ["session", "export", STANDALONE]
    return read_session(_opencode(*export, source), f"opencode's export of {source}")


def last_session() -> str:
    options = [] if _is_first_generation() else [STANDALONE]
    listing = _opencode("session", "list", "--format", "json", "--max-count", "1", *options).strip()
    try:
        sessions = msgspec.json.decode(listing or b"[]", type=list[_Listed])
    except msgspec.DecodeError as error:
        raise InputError(f"opencode's session list cannot be read: {error}.") from None
    if not sessions:
        raise InputError("opencode has no session in this project.")
    return sessions[0].id


@cache
def _is_first_generation() -> bool:
    return re.match(rb"\D*[01]\.", _opencode("--version")) is not None


def _opencode(*arguments: str) -> bytes:
    program, command = find_program("opencode"), f"`opencode {' '.join(arguments)}`"
    if not program:
        raise InputError("opencode is not on PATH. Export the session yourself, and pass the file.")
    # Into a file, because opencode can exit before a pipe has taken a long export.
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                env=program_environment(),
                timeout=OPENCODE_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"{command} did not finish within {OPENCODE_TIMEOUT_S} s.") from None
        if done.returncode:
            words = uncoloured(done.stderr.decode(errors="replace")).split()
            raise InputError(f"{command} failed: {' '.join(words)[-200:]}")
        output.seek(0)
        return output.read(LARGEST_FILE + 1)
