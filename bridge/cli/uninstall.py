"""Take the shim and opencode's panel away again. Settings and the ledger stay."""

import argparse
from pathlib import Path

from bridge.cli.terminal import say
from bridge.hosts import setups
from bridge.hosts.installing import require_home, uninstall
from bridge.hosts.opencode_panel import PANEL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", choices=setups(), help="every host, unless one is named")
    parser.add_argument("--project", action="store_true", help="the copy in the current folder")


def run(arguments: argparse.Namespace) -> int:
    require_home()
    project = Path.cwd() if arguments.project else None
    chosen = [setup for name, setup in setups().items() if arguments.host in (None, name)]
    # The panel goes last, so that a config which we cannot edit does not keep the shims in place.
    chosen += [PANEL] if arguments.host in (None, "opencode") else []
    removed = False
    for setup in chosen:
        for path in uninstall(setup, project):
            say(f"Removed {path}")
            removed = True
    if not removed:
        say("No shim of ours is installed there.")
    return 0
