"""The `status` command."""

import argparse
import re
import time
from pathlib import Path

import msgspec

from bridge.cli.terminal import open_reports, say, show_json, show_table
from bridge.reports import CutReport, SessionCuts, wording
from bridge.reports.slash import switch_state
from jev_transform.errors import InputError
from jev_transform.service.activity import Batch, SessionActivity
from jev_transform.service.switches import Switches

NEWEST = 10
"""So many sessions, batches and cuts are listed, unless the user asks for the details."""
TITLE_WIDTH = 70
NOTHING_YET = "No request has been seen yet. `jev-compaction doctor` checks the set-up."
UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def configure_status(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("session", nargs="?", help="a session's id, or its start; by default, the newest sessions")
    which.add_argument("--last", action="store_true", help="the newest session of this project, or else of any")
    which.add_argument("--since", type=_seconds, metavar="PERIOD", help="the sessions of the last 12h, 1d or 4w, say")
    parser.add_argument("--details", action="store_true", help="list everything, down to each folded call")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def status_command(arguments: argparse.Namespace) -> int:
    """Show the sessions and what they saved, or one session's cuts."""
    with open_reports() as reports:
        if arguments.session or arguments.last:
            name = _last(reports.sessions()) if arguments.last else reports.full_id(arguments.session)
            report = reports.cuts(name, with_folded=arguments.details)
            _show_one(report, reports.batches(name), in_full=arguments.details, as_json=arguments.json)
        else:
            sessions = reports.sessions(time.time() - arguments.since if arguments.since else 0)
            _show_many(sessions, of_period=bool(arguments.since), in_full=arguments.details, as_json=arguments.json)
    return 0


def _last(sessions: list[SessionActivity]) -> str:
    """A subagent's session is passed over, since the user means the one that they typed in."""
    if not sessions:
        raise InputError(NOTHING_YET)
    main = [each for each in sessions if not each.parent] or sessions
    return next((each for each in main if each.project and Path.cwd().is_relative_to(each.project)), main[0]).id


def _seconds(period: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) ?([mhdw])", period.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{period!r} is not a period such as 30m, 12h, 1d or 4w")
    return float(match[1]) * UNITS_S[match[2]]


def _show_many(sessions: list[SessionActivity], *, of_period: bool, in_full: bool, as_json: bool) -> None:
    switches = Switches(Path.cwd())
    priced = [each.dollars for each in sessions if each.dollars is not None]
    unsent, fetched_back = sum(each.unsent for each in sessions), sum(each.fetched_back for each in sessions)
    list_prices = any(each.list_prices for each in sessions)
    if as_json:
        totals = {"unsent": unsent, "dollars": sum(priced) if priced else None, "fetched_back": fetched_back}
        totals["summaries_averted"] = sum(each.summaries_averted for each in sessions)
        show_json({"on": not switches.hold(), **totals, "list_prices": list_prices, "sessions": sessions})
        return
    say(switch_state(switches))
    if not sessions:
        say("No session has made a request in that period." if of_period else NOTHING_YET)
        return
    shown = sessions if of_period or in_full else sessions[:NEWEST]
    for each in shown:
        say("", wording.heading(each), f"  {each.id}, {wording.clock(each.seen)}", f"  {_figures(each)}")
    say("", f"In all: {wording.counted(len(sessions), 'session')}, with {unsent:,} tokens not sent.")
    if priced:
        unpriced = len(sessions) - len(priced)
        label = "" if not list_prices else ", at list prices where the host gave none"
        apart = f" That leaves out {wording.counted(unpriced, 'session')} with no prices." if unpriced else ""
        say(f"Net saving: {wording.dollars(sum(priced))}{label}.{apart}")
    say(wording.fetched(fetched_back, sum(each.requests for each in sessions)))
    if (latest := sessions[0]).report:
        say(f"Latest request: {latest.report}.")
    if latest.assumed and in_full:
        say(wording.assumptions(latest))
    if len(shown) < len(sessions):
        say(f"These are the newest {len(shown)}. `--details` lists all, and `--since 4w` those of a period.")
    say("`jev-compaction status SESSION` lists a session's cuts.")


def _figures(session: SessionActivity) -> str:
    if not session.requests:
        return "There are no figures until its next request."
    left_out = f"{wording.counted(session.requests, 'request')}, {session.hidden:,} tokens left out now"
    left_out += f", {wording.averted(session)}" if session.summaries_averted else ""
    left_out += f", {wording.counted(session.refusals, 'write')} refused" if session.refusals else ""
    is_unpriced = session.dollars is None and session.read_again is None
    return f"{left_out}, {wording.balance_in_a_row(session)}{' (no prices)' if is_unpriced else ''}"


def _show_one(report: SessionCuts, batches: list[Batch], *, in_full: bool, as_json: bool) -> None:
    session, cuts = report
    if as_json:
        restored = [cut for cut in cuts if cut.state == "restored"]
        still_cut = [cut for cut in cuts if cut.state != "restored"]
        show_json({**msgspec.to_builtins(session), "cuts": still_cut, "restored": restored, "batches": batches})
        return
    say(wording.heading(session), "", *wording.summary(report))
    start, results = 0 if in_full else -NEWEST, [cut for cut in cuts if cut.is_result]
    if batches:
        say("")
        show_table(["=cut at", ">request", ">context before", ">after", "why"], map(_batch_row, batches[start:]))
    if results:
        say("")
        show_table(["=id", "file or command", ">tokens", "cut", "why"], map(_cut_row, results[start:]))
    if reasoning := [cut.freed for cut in cuts if not cut.is_result and cut.state == "cut"]:
        say(f"The reasoning of {wording.counted(len(reasoning), 'step')} is left out too ({sum(reasoning):,} tokens).")
    if not in_full and (max(len(results), len(batches)) > NEWEST or any(cut.folded for cut in results)):
        say("`--details` lists every cut, and each call of a fold.")
    if results:
        say("`jev-compaction show ID` prints what the model sees, and `restore ID` brings the original back.")


def _batch_row(batch: Batch) -> list[str]:
    return [wording.clock(batch.at), f"{batch.request:,}", f"{batch.before:,}", f"{batch.after:,}", batch.reason]


def _cut_row(cut: CutReport) -> list[str]:
    title = wording.shortened(cut.title, TITLE_WIDTH)
    return [cut.id, title, f"{cut.freed:,}", wording.what_happened(cut), "" if cut.fold else cut.reason]
