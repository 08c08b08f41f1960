"""Cut at the next request, whatever it costs in cache. What is protected stays."""

import argparse
from pathlib import Path

from bridge.cli.terminal import open_reports, say
from bridge.records.slash import refresh
from bridge.records.switches import Switches


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", default="", help="by default, whichever sends the next request")


def run(arguments: argparse.Namespace) -> int:
    if arguments.session:
        with open_reports() as reports:
            reports.session(arguments.session)
    say(refresh(Switches(Path.cwd()), arguments.session))
    return 0
