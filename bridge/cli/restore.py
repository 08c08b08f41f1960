"""Send the original of a cut result again, from the next request on. It is not cut again."""

import argparse

from bridge.cli.terminal import open_reports, say, show_json
from bridge.records.wording import about_restore, cache_dollars, tokens_to_cache


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the id in a marker, or in `status SESSION`")
    parser.add_argument("--session", help="with no ID, restore all of this session; with one, look only there")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(wrong_usage=parser.error)


def run(arguments: argparse.Namespace) -> int:
    if arguments.id is None and arguments.session is None:
        arguments.wrong_usage("give the ID of one cut, or --session SESSION for all of them")
    with open_reports() as reports:
        restored = reports.restore(arguments.id, arguments.session)
    if arguments.json:
        tokens = sum(cut.freed for cut in restored.cuts)
        cost = {"tokens": tokens, "cache_tokens": tokens_to_cache(restored), "cache_dollars": cache_dollars(restored)}
        show_json({"session": restored.session.id, "cuts": restored.cuts, "expired": restored.expired, **cost})
    else:
        say(*about_restore(restored))
    return 0
