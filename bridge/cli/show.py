"""Print the text that the model now sees in place of a cut result, and why it was cut."""

import argparse

import msgspec

from bridge.cli.terminal import open_reports, say, say_text, show_json
from bridge.records.wording import about_cut


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id in a marker, or in `status SESSION`")
    parser.add_argument("--session", help="the session to look in, if several have this id")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    with open_reports() as reports:
        shown = reports.show(arguments.id, arguments.session)
    if arguments.json:
        show_json({**msgspec.to_builtins(shown.cut), "session": shown.session, "text": shown.text})
        return 0
    say(*about_cut(shown))
    if shown.text:
        say_text(f"\n{shown.text}")
    return 0
