"""Take the shim away again. Settings and the ledger stay."""

import argparse
from pathlib import Path

from bridge.cli.terminal import say
from bridge.hosts import setups
from bridge.hosts.installing import uninstall


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", choices=setups(), help="every host, unless one is named")
    parser.add_argument("--project", action="store_true", help="the copy in the current folder")


def run(arguments: argparse.Namespace) -> int:
    project = Path.cwd() if arguments.project else None
    chosen = [setup for name, setup in setups().items() if arguments.host in (None, name)]
    removed = [path for setup in chosen for path in uninstall(setup, project)]
    for path in removed:
        say(f"Removed {path}")
    if not removed:
        say("No shim of ours is installed there.")
    return 0
