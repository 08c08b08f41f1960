"""Picks the command, and turns our errors into one line and exit status 1."""

import argparse
import os
import sys
from importlib import import_module

from bridge.cli.terminal import complain
from jev_transform.errors import CompactionError

COMMANDS = (
    *("install", "uninstall", "doctor"),
    *("status", "show", "restore", "log", "on", "off", "refresh"),
    *("prune", "replay", "panel"),
)


def dispatch(argv: list[str]) -> int:
    try:
        try:
            arguments = _parser(argv).parse_args(argv)
            return int(arguments.run(arguments))
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python flushes once more at exit, and must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CompactionError, OSError) as error:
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
    for name in named or COMMANDS:
        module = import_module(f"bridge.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    if not named:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("jev-compaction"))
        commands.add_parser("worker", help="Serve frames on stdin and stdout. The shims start this.")
    return parser
