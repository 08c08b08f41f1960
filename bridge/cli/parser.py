"""Picks the command, and turns our errors into one line and exit status 1."""

import argparse
from importlib import import_module
from importlib.metadata import version

from bridge.cli.terminal import complain
from jev_transform.errors import CompactionError

COMMANDS = ("prune", "replay", "install", "uninstall", "doctor", "status", "log", "on", "off", "refresh")


def dispatch(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="jev-compaction", description="Leaves old tool output out of a coding agent's requests."
    )
    parser.add_argument("--version", action="version", version=version("jev-compaction"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"bridge.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    commands.add_parser("worker", help="Serve frames on stdin and stdout. The shims start this.")
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:
        return 1
    except (CompactionError, OSError) as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
