"""The `prune` command."""

import argparse
import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import zstandard

from bridge.cli import sources
from bridge.cli.terminal import logger, say, settings_with_complaints, show_json, show_table, write_private
from bridge.hosts import Host, Recording
from bridge.reports.wording import counted, shortened
from jev_transform.config.settings import Settings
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
from jev_transform.transcript.history import Entry, title_of
from jev_transform.transcript.messages import Status

TITLE_WIDTH = 56
PACKERS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".zstd": zstandard.compress}


class _Pruned(NamedTuple):
    outcome: Outcome
    rows: list[tuple[str, CallVerdict]]
    """Each call's title and verdict."""


def configure_prune(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "session", nargs="?", metavar="FILE", help="a session file, a list of messages, or an opencode session id"
    )
    sources.add_last(source)
    parser.add_argument("--deep", action="store_true", help="also fold the old steps, in place of a summary")
    parser.add_argument("--output", type=Path, help="write the pruned copy to this file")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def prune_command(arguments: argparse.Namespace) -> int:
    """Show what would be cut from a saved session now. Nothing is changed or stored."""
    settings = settings_with_complaints()
    source = sources.last_session() if arguments.last else arguments.session
    host, recording = sources.load(source)
    if not any(recording.stretches):
        raise InputError(f"{source} has no message that would be sent to a model.")
    log = logger(settings.compaction_debug)
    judge, parts = choose_judge(settings, log), recording.conversations or (recording,)
    trigger = Trigger.DEEP if arguments.deep else Trigger.FORCED
    pruned = [_cut_once(Engine(settings, judge, Ledger(), log), host, part, trigger) for part in parts]
    if arguments.output:
        values = [value for part, each in zip(parts, pruned, strict=True) for value in part.rewrite(each.outcome.edits)]
        _write([values] if recording.conversations else values, arguments.output, Path(source))

    after, saved = sum(each.outcome.tokens for each in pruned), sum(each.outcome.freed for each in pruned)
    if arguments.json:
        details = list(map(_as_json, pruned))
        several = {**_sizes(after, saved), "conversations": details}
        show_json(
            {"judge": name_of(judge), "mode": settings.mode, **(several if recording.conversations else details[0])}
        )
        return 0
    for number, each in enumerate(pruned, 1):
        if recording.conversations:
            say(f"Conversation {number}: {each.outcome.report}.")
        _show(each.rows)
    if len(parts[-1].stretches) > 1:
        say("Only what follows the host's last summary is still sent, so only that is shown.")
    report = counted(len(parts), "conversation") if recording.conversations else pruned[0].outcome.report
    say(f"Judge: {name_of(judge)}. Mode: {settings.mode}. Result: {report}.")
    say(f"Tokens: {after + saved:,} before, {after:,} after, {saved / max(after + saved, 1):.0%} saved.")
    return 0


def _cut_once(engine: Engine, host: Host, recording: Recording, trigger: Trigger) -> _Pruned:
    settings, session = engine.tuning.settings, Session("prune", host.abilities)
    session.update(recording.stretches[-1], settings.roles)
    outcome = engine.step(session, Request(now=0, trigger=trigger))
    decided = {(each.message, each.call): each for each in outcome.verdicts}
    rows = [
        (
            masked(title_of(entry.call), settings.secrets),
            decided.get((entry.message, entry.place)) or _undecided(entry, session, settings),
        )
        for entry in session.history.entries
    ]
    return _Pruned(outcome, rows)


def _sizes(after: int, saved: int) -> dict[str, int]:
    return {"tokens_before": after + saved, "tokens_after": after, "tokens_saved": saved}


def _as_json(pruned: _Pruned) -> dict[str, object]:
    outcome, rows = pruned
    calls = [{**msgspec.structs.asdict(each), "reason": str(each.reason), "title": title} for title, each in rows]
    return {**_sizes(outcome.tokens, outcome.freed), "report": outcome.report, "calls": calls}


def _show(rows: list[tuple[str, CallVerdict]]) -> None:
    show_table(
        [">message", "call", ">tokens", ">saved", "verdict", "reason"],
        (
            [str(d.message), shortened(title, TITLE_WIDTH), f"{d.tokens:,}", f"{d.freed:,}", d.verdict, str(d.reason)]
            for title, d in rows
        ),
    )


def _undecided(entry: Entry, session: Session, settings: Settings) -> CallVerdict:
    reason: reasons.Reason
    if entry.untouchable:
        reason = reasons.StillRunning() if entry.call.status is Status.RUNNING else reasons.AlreadyCut()
    elif entry.message in session.history.unpinned(settings.pinned):
        reason = reasons.NotLookedAt()
    else:
        reason = reasons.Pinned()
    return CallVerdict(entry.message, entry.place, entry.call.tool, Verdict.KEEP, reason, session.counted(entry.tokens))


def _write(values: list[Any], output: Path, source: Path) -> None:
    if output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output} is the session itself. Give --output another name, so that nothing is lost.")
    data = "".join(f"{json.dumps(value)}\n" for value in values).encode()
    write_private(output, PACKERS.get(output.suffix, bytes)(data))
