"""Show recent cuts and warnings."""

import argparse

from msgspec.structs import replace

from bridge.cli.terminal import say, show_json
from bridge.records.wording import clock
from jev_transform.activity import Activity
from jev_transform.config.environment import load_settings
from jev_transform.privacy.masking import masked

RECENT = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every stored event as JSON")


def run(arguments: argparse.Namespace) -> int:
    secrets, stored = load_settings()[0].secrets, Activity().events()
    events = [
        replace(each, text=masked(each.text, secrets)) for each in (stored if arguments.json else stored[-RECENT:])
    ]
    if arguments.json:
        show_json(events)
        return 0
    for event in events:
        say(" ".join(filter(None, [clock(event.at), event.level, event.session, event.text])))
    if not events:
        say("Nothing has been logged yet.")
    return 0
