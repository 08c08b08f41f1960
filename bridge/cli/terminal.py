"""The commands' output. Whatever came from a session or a path stays text: no markup, and no control codes."""

import errno
import json
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import msgspec

from jev_transform.config.environment import load_settings
from jev_transform.config.settings import Settings
from jev_transform.log import Level, Log
from jev_transform.privacy.masking import printable

if TYPE_CHECKING:
    from rich.console import Console

    from bridge.reports import Reports

PIPED_WIDTH = 160


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console  # It is slow to load, and most commands draw no table.

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(*lines: str) -> None:
    for line in lines:
        print(_encodable(printable(line), sys.stdout))


def say_text(text: str) -> None:
    """Prints a text, and keeps its newlines and tabs."""
    print(_encodable(printable(text, lines=True), sys.stdout))


def complain(text: str) -> None:
    print(f"jev-compaction: {_encodable(printable(text), sys.stderr)}", file=sys.stderr)


def is_closed_pipe(error: Exception) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid)


def settings_with_complaints() -> Settings:
    """Returns the user's settings, after a line on stderr for each that is wrong."""
    settings, complaints = load_settings()
    for complaint in complaints:
        complain(complaint)
    return settings


def open_reports() -> "Reports":
    from bridge.reports import Reports  # It loads the engine, for which a launch must not wait.

    return Reports(load_settings()[0].secrets)


def logger(debug: bool) -> Log:
    def log(level: Level, text: str) -> None:
        if debug or level == "warn":
            complain(text)

    return log


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table. A column whose name starts with `>` is aligned right, and one with `=` is never wrapped."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name in columns:
        right, whole = name.startswith(">"), name.startswith("=")
        table.add_column(name.lstrip(">="), justify="right" if right else "left", overflow="fold", no_wrap=whole)
    for row in rows:
        table.add_row(*(_encodable(printable(cell), sys.stdout) for cell in row))
    console().print(table)


def show_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def _encodable(text: str, stream: TextIO) -> str:
    """Replaces what the stream's encoding lacks, as a pipe's may on Windows."""
    return text.encode(stream.encoding, "replace").decode(stream.encoding)


OWNER_ONLY = 0o600


def write_private(path: Path, data: bytes) -> None:
    """Writes a file that only its owner can read, since the source may have been hidden by its folder."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as file:
        # A file that was there already keeps its mode, and a device such as /dev/stdout must keep it.
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            path.chmod(OWNER_ONLY)
        file.write(data)
