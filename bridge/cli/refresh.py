"""Force a pass at the next request, whatever it costs in cache. The guards still hold."""

import argparse
from pathlib import Path

from bridge.cli.terminal import say
from bridge.records.slash import known_session, refresh
from bridge.records.switches import Switches
from jev_transform.activity import Activity


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", default="", help="by default, whichever sends the next request")


def run(arguments: argparse.Namespace) -> int:
    if arguments.session:
        known_session(Activity(), arguments.session)
    say(refresh(Switches(Path.cwd()), arguments.session))
    return 0
