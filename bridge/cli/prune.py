"""Show what would be cut from a saved session now. Nothing is changed or stored."""

import argparse
import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
import msgspec
import zstandard

from bridge.cli import sources
from bridge.cli.output_files import write_private
from bridge.cli.terminal import logger, say, settings_with_complaints, show_json, show_table
from bridge.records.wording import shortened
from jev_transform.config.settings import Settings
from jev_transform.conversation.history import Entry, title_of
from jev_transform.conversation.transcript import Status
from jev_transform.engine import Engine
from jev_transform.errors import InputError
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.policy.answers import CallVerdict
from jev_transform.privacy.masking import masked
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Verdict
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger

TITLE_WIDTH = 56
PACKERS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".zstd": zstandard.compress}


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("session", nargs="?", metavar="FILE", help="a session file, or an opencode session id")
    sources.add_last(source)
    parser.add_argument("--output", type=Path, help="write the pruned copy to this file")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_with_complaints()
    source = sources.last_session() if arguments.last else arguments.session
    host, recording = sources.load(source)
    session = Session("prune", host.abilities)
    session.update(recording.stretches[-1])
    judge, outcome = anyio.run(_cut_once, session, settings)
    if arguments.output:
        _write(recording.rewrite(outcome.edits), arguments.output, Path(source))

    decided = {(each.message, each.call): each for each in outcome.verdicts}
    rows = [
        (
            masked(title_of(entry.call), settings.secrets),
            decided.get((entry.message, entry.place)) or _undecided(entry, session, settings),
        )
        for entry in session.history.entries
    ]
    before = session.history.tokens
    if arguments.json:
        calls = [
            {**msgspec.structs.asdict(decision), "reason": str(decision.reason), "title": title}
            for title, decision in rows
        ]
        sizes = {"tokens_before": before, "tokens_after": outcome.tokens, "tokens_saved": outcome.freed}
        show_json({"judge": judge, "mode": settings.mode, **sizes, "report": outcome.report, "calls": calls})
        return 0
    show_table(
        [">message", "call", ">tokens", ">saved", "verdict", "reason"],
        (
            [str(d.message), shortened(title, TITLE_WIDTH), f"{d.tokens:,}", f"{d.freed:,}", d.verdict, str(d.reason)]
            for title, d in rows
        ),
    )
    if len(recording.stretches) > 1:
        say("Only what follows the host's last summary is still sent, so only that is shown.")
    say(f"Judge: {judge}. Mode: {settings.mode}. Result: {outcome.report}.")
    say(f"Tokens: {before:,} before, {outcome.tokens:,} after, {outcome.freed / max(before, 1):.0%} saved.")
    return 0


async def _cut_once(session: Session, settings: Settings) -> tuple[str, Outcome]:
    log = logger(settings.compaction_debug)
    judge = choose_judge(settings, log)
    outcome = await Engine(settings, judge, Ledger(), log).step(session, Request(now=0, trigger=Trigger.FORCED))
    if judge:
        await judge.aclose()
    return name_of(judge), outcome


def _undecided(entry: Entry, session: Session, settings: Settings) -> CallVerdict:
    reason: reasons.Reason
    if entry.untouchable:
        reason = reasons.StillRunning() if entry.call.status is Status.RUNNING else reasons.AlreadyCut()
    elif entry.message in session.history.unpinned(settings.pinned):
        reason = reasons.NotLookedAt()
    else:
        reason = reasons.Pinned()
    return CallVerdict(entry.message, entry.place, entry.call.tool, Verdict.KEEP, reason, entry.tokens)


def _write(values: list[Any], output: Path, source: Path) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output} is the session itself. Give --output another name, so that nothing is lost.")
    data = "".join(f"{json.dumps(value)}\n" for value in values).encode()
    write_private(output, PACKERS.get(output.suffix, bytes)(data))
