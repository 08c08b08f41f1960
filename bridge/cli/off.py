"""Stop new cuts. Those already made stay, so the prompt cache does too."""

import argparse
from pathlib import Path

from bridge.cli.terminal import say
from bridge.records.slash import switch_state
from bridge.records.switches import Switches


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", action="store_true", help="only in the current folder and below it")


def run(arguments: argparse.Namespace, *, on: bool = False) -> int:
    switches = Switches(Path.cwd())
    switches.turn(on=on, project=arguments.project)
    say(switch_state(switches))
    return 0
