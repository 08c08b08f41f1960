"""Codex CLI's rollouts, for `prune` and `replay`. They hold OpenAI Responses items. There is no plugin for Codex."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from bridge.hosts import Host, Recording
from jev_transform.errors import InputError
from jev_transform.formats.dialects import CODEX
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.steps import Row, Step, changes_by_row, steps_in
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.messages import Message, Usage


class _Line(Struct):
    type: str
    payload: dict[str, Any]
    timestamp: datetime | None = None


class _Context(Struct):
    """What `session_meta` and `turn_context` say about the items that follow."""

    cwd: str = ""
    model: str = ""


class _Summary(Struct):
    message: str = ""
    replacement_history: list[dict[str, Any]] | None = None


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _Counts(Struct):
    last_token_usage: _Tokens | None = None


@dataclass
class _Item:
    fields: dict[str, Any]
    line: int
    """Its line's index among the file's values. The items that a summary keeps share the summary's line."""
    time: int | None
    context: _Context
    usage: Usage | None = None
    """The first count that was reported after this item and before the next."""


def read_recording(values: list[Any]) -> Recording | None:
    lines = {at: msgspec.convert(value, _Line) for at, value in enumerate(values) if _has_payload(value)}
    if not any(line.type == "response_item" for line in lines.values()):
        return None
    stretches: list[list[_Item]] = [[]]
    context = _Context()
    for at, line in lines.items():
        time = int(line.timestamp.timestamp() * 1000) if line.timestamp and line.timestamp.tzinfo else None
        items = stretches[-1]
        if line.type in ("session_meta", "turn_context"):
            context = msgspec.convert(line.payload, _Context)
        elif line.type == "response_item":
            items.append(_Item(line.payload, at, time, context))
        elif line.type == "compacted":
            stretches.append([_Item(fields, at, time, context) for fields in _kept(line.payload)])
        elif line.payload.get("type") == "token_count" and items:
            items[-1].usage = items[-1].usage or _usage(line.payload.get("info"))
    return Recording(list(map(_messages, stretches)), lambda edits: _rewritten(values, stretches[-1], edits))


def _has_payload(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("payload"), dict) and "type" in value


def _kept(payload: dict[str, Any]) -> list[dict[str, Any]]:
    """The history that follows a summary. Older releases record only the summary's text."""
    summary = msgspec.convert(payload, _Summary)
    return summary.replacement_history or [{"role": "user", "content": summary.message}]


def _usage(info: object) -> Usage | None:
    tokens = msgspec.convert(info or {}, _Counts).last_token_usage
    if not tokens or not tokens.input_tokens:
        return None
    return Usage(prompt=tokens.input_tokens, cached=tokens.cached_input_tokens, output=tokens.output_tokens)


def _steps(items: list[_Item]) -> list[Step]:
    rows = (PROVIDERS.read(number, item.fields) for number, item in enumerate(items))
    return steps_in(row for row in rows if isinstance(row, Row))


def _messages(items: list[_Item]) -> list[Message]:
    steps = _steps(items)
    ends = [*(step.first.number for step in steps[1:]), len(items)]
    return [_message(step, items[step.first.number : end]) for step, end in zip(steps, ends, strict=False)]


def _message(step: Step, items: list[_Item]) -> Message:
    """`items` are those from the step's first up to the next step."""
    first = items[0]
    message = step.message(CODEX)
    if message.role == "user":
        return replace(message, time=first.time)
    return replace(
        message,
        time=first.time,
        directory=first.context.cwd,
        model=first.context.model,
        usage=next((item.usage for item in items if item.usage), None),
    )


def _rewritten(values: list[Any], items: list[_Item], edits: Sequence[Edit]) -> list[Any]:
    edited = PROVIDERS.rewrite([item.fields for item in items], changes_by_row(_steps(items), edits))
    by_line: dict[int, list[Any]] = {}
    for item, fields in zip(items, edited, strict=True):
        by_line.setdefault(item.line, []).append(fields)
    return [_with_items(value, by_line[at]) if at in by_line else value for at, value in enumerate(values)]


def _with_items(line: dict[str, Any], items: list[Any]) -> dict[str, Any]:
    if line["type"] == "response_item":
        return {**line, "payload": items[0]}
    kept = {"replacement_history": items} if line["payload"].get("replacement_history") else {}
    return {**line, "payload": line["payload"] | kept}


def _no_plugin(raw: Raw) -> NoReturn:
    raise InputError("There is no plugin for Codex. Only its saved sessions can be read.")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


# Nearly every call hangs on a reasoning item, which OpenAI refuses without it, so no call is removed.
HOST = Host(
    Abilities(actions=frozenset({Action.SHAPE, Action.TRUNCATE})),
    _no_plugin,
    _no_plugin,
    read_recording,
    None,
    CODEX,
    runs_behind_proxy=True,
    session_files=lambda: codex_home().glob("sessions/**/*.jsonl"),
)
