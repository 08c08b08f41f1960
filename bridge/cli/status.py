"""Show what was cut and why, the room gained, and the saving net of cache rewrites."""

import argparse
from pathlib import Path

import msgspec

from bridge.cli.terminal import clock, say, show_json, show_table
from bridge.records.slash import dollars, known_session, summary
from bridge.records.switches import Switches
from jev_transform.activity import Activity, SessionActivity
from jev_transform.conversation.markers import ID_LENGTH
from jev_transform.store.ledger import Ledger, ledger_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", help="a session's id; by default, all sessions")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    if arguments.session:
        _show_one(known_session(Activity(), arguments.session), arguments.json)
    else:
        _show_all(Activity().sessions(), arguments.json)
    return 0


def _show_all(sessions: list[SessionActivity], as_json: bool) -> None:
    hold = Switches(Path.cwd()).hold()
    priced = [each.dollars for each in sessions if each.dollars is not None]
    unsent = sum(each.unsent for each in sessions)
    if as_json:
        show_json({"on": not hold, "unsent": unsent, "dollars": sum(priced) if priced else None, "sessions": sessions})
        return
    say(f"Pruning is {hold or 'on'}.")
    if not sessions:
        say("No request has been seen yet. `jev-compaction doctor` checks the set-up.")
        return
    columns = ["session", "host", "last request", ">requests", ">commits", ">tokens sent", ">left out", ">net saving"]
    show_table(columns, map(_row, sessions))
    say(f"In all, {unsent:,} tokens were not sent" + (f", for a net {dollars(sum(priced))}." if priced else "."))
    say(f"Latest: {sessions[0].report}. `jev-compaction status SESSION` lists a session's cuts.")


def _row(each: SessionActivity) -> list[str]:
    counts = [f"{count:,}" for count in (each.requests, each.commits, each.tokens, each.hidden)]
    return [
        each.id,
        each.host,
        clock(each.seen),
        *counts,
        "no prices" if each.dollars is None else dollars(each.dollars),
    ]


def _show_one(session: SessionActivity, as_json: bool) -> None:
    cuts = [
        {"id": cut.key[:ID_LENGTH], "tool": cut.tool, "action": cut.action, "freed": cut.freed, "reason": cut.reason}
        for cut in Ledger(ledger_path()).cuts(session.id).values()
    ]
    if as_json:
        show_json({**msgspec.to_builtins(session), "cuts": cuts})
        return
    if cuts:
        show_table(["id", "tool", "cut", ">tokens", "why"], ([str(value) for value in cut.values()] for cut in cuts))
    for line in summary(session).split("\n"):
        say(line)
