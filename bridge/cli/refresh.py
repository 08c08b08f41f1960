"""Force a pass at the next request, whatever it costs in cache. The guards still hold."""

import argparse

from bridge.cli.terminal import say
from bridge.switches import Switches


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", default="", help="by default, whichever sends the next request")


def run(arguments: argparse.Namespace) -> int:
    Switches(None).ask_refresh(arguments.session)
    say("A pass will run at the next request.")
    return 0
