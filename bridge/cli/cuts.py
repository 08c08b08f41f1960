"""The commands about single cuts: `show`, `restore` and `log`."""

import argparse

import msgspec
from msgspec.structs import replace

from bridge.cli.terminal import open_reports, say, say_text, show_json
from bridge.reports.wording import about_cut, about_restore, cache_dollars, clock, tokens_to_cache
from jev_transform.config.environment import load_settings
from jev_transform.privacy.masking import masked
from jev_transform.service.activity import Activity


def configure_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id in a marker, or in `status SESSION`")
    parser.add_argument("--session", help="the session to look in, if several have this id")
    parser.add_argument("--original", action="store_true", help="print it as it was, before any cut or summary")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def show_command(arguments: argparse.Namespace) -> int:
    """Print the text that the model now sees in place of a cut result, and why it was cut."""
    if arguments.original:
        from bridge.cli.originals import show_original  # It loads every host, and the panel runs `show` without it.

        show_original(arguments.id, arguments.session, as_json=arguments.json)
        return 0
    with open_reports() as reports:
        shown = reports.show(arguments.id, arguments.session)
    if arguments.json:
        show_json({**msgspec.to_builtins(shown.cut), "session": shown.session, "text": shown.text})
        return 0
    say(*about_cut(shown))
    if shown.text:
        say_text(f"\n{shown.text}")
    return 0


def configure_restore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the id in a marker, or in `status SESSION`")
    parser.add_argument("--session", help="with no ID, restore all of this session; with one, look only there")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(wrong_usage=parser.error)


def restore_command(arguments: argparse.Namespace) -> int:
    """Send the original of a cut result again, from the next request on. It is not cut again."""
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


RECENT = 50


def configure_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every stored event as JSON")


def log_command(arguments: argparse.Namespace) -> int:
    """Show recent cuts and warnings."""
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
