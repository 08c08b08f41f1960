"""The commands that steer running sessions: `on`, `off` and `refresh`."""

import argparse
from pathlib import Path

from bridge.cli.terminal import open_reports, say
from bridge.reports.slash import switch_state
from bridge.reports.wording import about_refresh, price_of_a_cut
from jev_transform.service.switches import Switches


def configure_off(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", action="store_true", help="only in the current folder and below it")


def off_command(arguments: argparse.Namespace, *, on: bool = False) -> int:
    """Stop new cuts. Those already made stay, so the prompt cache does too."""
    switches = Switches(Path.cwd())
    switches.turn(on=on, project=arguments.project)
    say(switch_state(switches))
    return 0


configure_on = configure_off


def on_command(arguments: argparse.Namespace) -> int:
    """Resume new cuts after `off`."""
    return off_command(arguments, on=True)


def configure_refresh(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", default="", help="by default, whichever sends the next request")
    parser.add_argument("--deep", action="store_true", help="also fold the old steps, in place of a summary")


def refresh_command(arguments: argparse.Namespace) -> int:
    """Cut at the next request, whatever it costs in cache. What is protected stays."""
    session = None
    if arguments.session:
        with open_reports() as reports:
            session = reports.session(reports.full_id(arguments.session))
    switches, name = Switches(Path.cwd()), session.id if session else ""
    switches.ask_refresh(name, deep=arguments.deep)
    say(about_refresh(switches.hold(name), deep=arguments.deep))
    if session and session.requests:
        say(f"That {price_of_a_cut(session)}.")
    return 0
