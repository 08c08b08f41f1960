"""Show the sessions and what they saved, or one session's cuts."""

import argparse
import re
import time
from pathlib import Path

import msgspec

from bridge.cli.terminal import open_reports, say, show_json, show_table
from bridge.records import wording
from bridge.records.reports import SessionCuts
from bridge.records.slash import switch_state
from bridge.records.switches import Switches
from jev_transform.activity import SessionActivity

NEWEST = 10
TITLE_WIDTH = 70
UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("session", nargs="?", help="a session's id; by default, the newest sessions")
    which.add_argument("--since", type=_seconds, metavar="PERIOD", help="the sessions of the last 12h, 1d or 4w, say")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    with open_reports() as reports:
        if arguments.session:
            _show_one(reports.cuts(arguments.session), arguments.json)
        else:
            sessions = reports.sessions(time.time() - arguments.since if arguments.since else 0)
            _show_many(sessions, of_period=bool(arguments.since), as_json=arguments.json)
    return 0


def _seconds(period: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) ?([mhdw])", period.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{period!r} is not a period such as 30m, 12h, 1d or 4w")
    return float(match[1]) * UNITS_S[match[2]]


def _show_many(sessions: list[SessionActivity], *, of_period: bool, as_json: bool) -> None:
    switches = Switches(Path.cwd())
    priced = [each.dollars for each in sessions if each.dollars is not None]
    unsent, fetched_back = sum(each.unsent for each in sessions), sum(each.fetched_back for each in sessions)
    list_prices = any(each.list_prices for each in sessions)
    if as_json:
        totals = {"unsent": unsent, "dollars": sum(priced) if priced else None, "fetched_back": fetched_back}
        show_json({"on": not switches.hold(), **totals, "list_prices": list_prices, "sessions": sessions})
        return
    say(switch_state(switches))
    if not sessions:
        nothing_yet = "No request has been seen yet. `jev-compaction doctor` checks the set-up."
        say("No session has made a request in that period." if of_period else nothing_yet)
        return
    shown = sessions if of_period else sessions[:NEWEST]
    for each in shown:
        say("", _heading(each), f"  {each.id}, {wording.clock(each.seen)}", f"  {_figures(each)}")
    say("", f"In all: {wording.counted(len(sessions), 'session')}, with {unsent:,} tokens not sent.")
    if priced:
        unpriced = len(sessions) - len(priced)
        label = "" if not list_prices else ", at list prices where the host gave none"
        apart = f" That leaves out {wording.counted(unpriced, 'session')} with no prices." if unpriced else ""
        say(f"Net saving: {wording.dollars(sum(priced))}{label}.{apart}")
    say(f"The model fetched {wording.counted(fetched_back, 'cut result')} back.")
    if (latest := sessions[0]).report:
        say(f"Latest request: {latest.report}.")
    if latest.assumed:
        say(wording.assumptions(latest))
    if len(shown) < len(sessions):
        say(f"These are the newest {len(shown)}. `jev-compaction status --since 4w` lists those of a period.")
    say("`jev-compaction status SESSION` lists a session's cuts.")


def _heading(session: SessionActivity) -> str:
    where = ", ".join(filter(None, [session.project, session.host]))
    return f"{session.title or 'Untitled'} ({where})" if where else session.title or "Untitled"


def _figures(session: SessionActivity) -> str:
    if not session.requests:
        return "It has cuts, but no figures until its next request."
    left_out = f"{wording.counted(session.requests, 'request')}, {session.hidden:,} tokens left out now"
    return f"{left_out}, net saving {wording.saving(session)}{' (no prices)' if session.dollars is None else ''}"


def _show_one(report: SessionCuts, as_json: bool) -> None:
    session, cuts = report
    if as_json:
        restored = [cut for cut in cuts if cut.state == "restored"]
        still_cut = [cut for cut in cuts if cut.state != "restored"]
        show_json({**msgspec.to_builtins(session), "cuts": still_cut, "restored": restored})
        return
    say(_heading(session), "")
    if cuts:
        rows = (
            [
                cut.id,
                wording.shortened(cut.title, TITLE_WIDTH),
                f"{cut.freed:,}",
                wording.what_happened(cut),
                cut.reason,
            ]
            for cut in cuts
        )
        show_table(["=id", "file or command", ">tokens", "cut", "why"], rows)
        say("")
    say(*wording.summary(report))
    if cuts:
        say("`jev-compaction show ID` prints what the model sees, and `restore ID` brings the original back.")
