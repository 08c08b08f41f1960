"""Picks the command, and turns our errors into one line and exit status 1."""

import argparse
import os
import sys
from importlib import import_module

from bridge.cli.terminal import complain, is_closed_pipe
from jev_transform.errors import CompactionError

COMMANDS = {
    "replay": "replay",
    **dict.fromkeys(["install", "uninstall"], "install"),
    **{name: name for name in ("doctor", "status")},
    **dict.fromkeys(["show", "restore", "log"], "cuts"),
    "search": "originals",
    "forget": "forget",
    **dict.fromkeys(["run", "serve"], "proxy"),
    **dict.fromkeys(["on", "off", "refresh"], "switches"),
    **{name: name for name in ("prune", "panel")},
}
"""The module that has each command's `configure_NAME(parser)` and `NAME_command(arguments)`."""
HIDDEN = {"panel"}
"""Only our own programs run these, so `--help` leaves them out."""


def dispatch(argv: list[str]) -> int:
    try:
        try:
            own = 2 if argv[:1] == ["run"] else len(argv)  # All that follows a client's name is the client's.
            arguments = _parser(argv).parse_args(argv[:own])
            arguments.rest = argv[own:]
            return int(arguments.run(arguments))
        finally:
            sys.stdout.flush()
    except (CompactionError, OSError) as error:
        if is_closed_pipe(error):
            # The reader has seen enough, as `head` does. Python flushes once more at exit, and must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    """Loads only the command that is named, if one is: the panel runs one after every reply."""
    parser = argparse.ArgumentParser(
        prog="jev-compaction", description="Leaves old tool output out of a coding agent's requests."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    named = [name for name in argv[:1] if name in COMMANDS]
    for name in named or [name for name in COMMANDS if name not in HIDDEN]:
        module = import_module(f"bridge.cli.{COMMANDS[name]}")
        run = getattr(module, f"{name}_command")
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        getattr(module, f"configure_{name}")(command)
        command.set_defaults(run=run)
    if not named:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("jev-compaction"))
    return parser
