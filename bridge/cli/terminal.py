"""Printing. Whatever came from a session or a path stays text: no markup, and no control codes."""

import json
import sys
import time
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table

from jev_transform.config.environment import load_settings
from jev_transform.config.settings import Settings
from jev_transform.log import Level, Log

PIPED_WIDTH = 160


def plain(text: str) -> str:
    """Also leaves out what the output's encoding lacks, as a pipe's may on Windows."""
    printable = "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)
    return printable.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    console().print(plain(text), soft_wrap=True)


def complain(text: str) -> None:
    console(stderr=True).print(f"jev-compaction: {plain(text)}", soft_wrap=True)


def settings_with_complaints() -> Settings:
    """The user's settings, after a line on stderr for each that is wrong."""
    settings, complaints = load_settings()
    for complaint in complaints:
        complain(complaint)
    return settings


def clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def logger(debug: bool) -> Log:
    def log(level: Level, text: str) -> None:
        if debug or level == "warn":
            complain(text)

    return log


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column whose name starts with `>` is aligned to the right."""
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name.lstrip(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)


def show_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))
