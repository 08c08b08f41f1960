"""Show recent commits and warnings."""

import argparse

from bridge.cli.terminal import clock, say, show_json
from jev_transform.activity import Activity

RECENT = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every stored event as JSON")


def run(arguments: argparse.Namespace) -> int:
    events = Activity().events()
    if arguments.json:
        show_json(events)
        return 0
    for event in events[-RECENT:]:
        say(" ".join(filter(None, [clock(event.at), event.level, event.session, event.text])))
    if not events:
        say("Nothing has been logged yet.")
    return 0
