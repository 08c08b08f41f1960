"""The sessions that `prune` and `replay` are given: files, opencode session ids, folders, or the recent ones."""

import argparse
import os
import re
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import msgspec

from bridge.cli.programs import find_program, program_environment
from bridge.cli.terminal import complain
from bridge.hosts import NAMES, Host, Recording, host_named
from bridge.hosts.session_files import LARGEST_FILE, read_session, read_session_file
from jev_transform.errors import InputError
from jev_transform.text.notable import uncoloured

RECENT = 10
"""So many of each host's newest sessions count as recent."""
SUFFIXES = (".json", ".jsonl", ".gz", ".zst", ".zstd")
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


def recent_sessions() -> list[str]:
    """Returns the newest sessions of every host on this machine, without those of subagents."""
    saved = ((path for path in host_named(name).session_files() if "subagents" not in path.parts) for name in NAMES)
    files = [path for paths in saved for path in _newest_first(paths)[:RECENT]]
    return [*(_recent_in_opencode() if find_program("opencode") else ()), *map(str, files)]


def sessions_in(folder: Path) -> list[str]:
    return sorted(str(path) for path in folder.rglob("*") if path.suffix in SUFFIXES and path.is_file())


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda path: -path.stat().st_mtime)


def _recent_in_opencode() -> list[str]:
    """Reads the ids from opencode's database, since its own command lists only the current project's."""
    path = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share", "opencode", "opencode.db")
    for table in ("session_v2", "session") if path.is_file() else ():
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            query = f"SELECT id FROM {table} WHERE parent_id IS NULL ORDER BY time_updated DESC LIMIT ?"
            if found := [name for (name,) in db.execute(query, [RECENT])]:
                return found
    return []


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
