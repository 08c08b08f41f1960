"""Claude Code: the steps that its shim sends, and its JSONL transcripts. Both hold Anthropic's content blocks."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from bridge.hosts import Host, Recording, Setup
from jev_transform.formats.blocks import Block, as_blocks, changed_blocks
from jev_transform.formats.dialects import CLAUDE_CODE
from jev_transform.formats.steps import Role, Row, Step, changed_parts, steps_in
from jev_transform.formats.usage import Reported
from jev_transform.provider.model import Model, seconds_in
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.messages import Media, Message

PLUGIN_FILES = (".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/register.ts", "hooks/steps.ts")
NO_MODEL = "<synthetic>"
"""Named as the author of notices, such as an API error, that look like replies."""


class _Message(Struct):
    role: Role
    content: str | list[Block]
    id: str | None = None
    model: str = ""
    usage: Reported | None = None


class _Line(Struct, rename="camel"):
    uuid: str
    message: _Message
    parent_uuid: str | None = None
    timestamp: datetime | None = None
    is_sidechain: bool = False
    is_compact_summary: bool = False
    cwd: str = ""


class _Step(_Message):
    """A reply's results follow its own blocks."""

    fixed: bool = False
    """Its results or its report come with something, such as an image, that a rebuilt row could not hold."""
    reminded: bool = False
    """The host's reminders follow its results, and would be lost with it."""
    media: tuple[Media, ...] = ()
    directory: str = ""


class _Model(Struct):
    id: str = ""
    context_limit: int = 0
    """The whole window."""
    summary_at: int | None = msgspec.field(default=None, name="autoCompactThreshold")
    cache_ttl: str = msgspec.field(default="", name="cacheTtl")


_step_decoder = msgspec.json.Decoder(_Step)


def read_message(raw: Raw) -> Message:
    sent = _step_decoder.decode(raw)
    steps = steps_in([_row(0, sent)])
    message = steps[0].message(CLAUDE_CODE) if steps else Message(role=sent.role)
    calls = tuple(replace(call, carries_rules=sent.fixed) for call in message.calls)
    message = replace(message, calls=calls, reports=() if sent.fixed else message.reports)
    return replace(message, media=sent.media, directory=sent.directory, opaque=message.opaque or sent.reminded)


def read_model(raw: Raw) -> Model:
    model = msgspec.json.decode(raw, type=_Model | None) or _Model()
    limit = model.summary_at or model.context_limit
    return Model(id=model.id, context_limit=limit, window=model.context_limit, cache_life_s=seconds_in(model.cache_ttl))


def read_recording(values: list[Any]) -> Recording | None:
    lines = {at: msgspec.convert(value, _Line) for at, value in enumerate(values) if _is_message(value)}
    if not lines:
        return None
    stretches: list[list[Row]] = [[]]
    # A subagent's own file has nothing but its side chain.
    main = {at: line for at, line in lines.items() if not line.is_sidechain} or lines
    for at, line in _first_copies(_results_after_calls(main)):
        if line.is_compact_summary and stretches[-1]:
            stretches.append([])
        stretches[-1].append(_row(at, line.message))
    steps = [steps_in(rows) for rows in stretches]
    messages = [[_recorded(step, lines) for step in stretch] for stretch in steps]
    return Recording(messages, lambda edits: _rewritten(values, lines, steps[-1], edits))


def _row(number: int, message: _Message) -> Row:
    return Row(number, message.role, as_blocks(message.content), message.id)


def _is_message(value: object) -> bool:
    if not (isinstance(value, dict) and "uuid" in value):
        return False
    return value.get("type") in ("user", "assistant") or (
        isinstance(own := value.get("message"), dict) and "role" in own
    )


def _results_after_calls(lines: dict[int, _Line]) -> Iterator[tuple[int, _Line]]:
    """The host sometimes writes a result's row before its call's. Such a row waits until its call has come."""
    place_of = {line.uuid: at for at, line in lines.items()}
    call_places = defaultdict[str, list[int]](list)
    for at, line in lines.items():
        for block in as_blocks(line.message.content):
            if block.type == "tool_use":
                call_places[block.id].append(at)

    def due(at: int) -> tuple[int, bool]:
        blocks, parent = as_blocks(lines[at].message.content), place_of.get(lines[at].parent_uuid or "")
        answered = [call_places[block.tool_use_id] for block in blocks if block.type == "tool_result"]
        # Where an id is used more than once, the row's parent says which call is meant.
        call = max((parent if parent in places else places[0] for places in answered if places), default=at)
        return max(at, call), call > at

    return ((at, lines[at]) for at in sorted(lines, key=due))


def _first_copies(lines: Iterable[tuple[int, _Line]]) -> Iterator[tuple[int, _Line]]:
    """The rows that a compaction keeps are written again, under new uuids."""
    seen: set[Hashable] = set()
    for at, line in lines:
        if line.message.model == NO_MODEL:
            continue
        names = [_name_of(block, line) for block in as_blocks(line.message.content)]
        if seen.isdisjoint(names):
            yield at, line
        seen.update(names)


def _name_of(block: Block, line: _Line) -> Hashable:
    """What every copy of a block has in common."""
    own = block.id or block.tool_use_id
    return (block.type, own or (line.timestamp or line.uuid, line.message.id, block.text, block.signature))


def _recorded(step: Step, lines: dict[int, _Line]) -> Message:
    first, ended = lines[step.first.number], lines[step.parts[-1].row].message
    message, begun = step.message(CLAUDE_CODE), first.timestamp
    return replace(
        message,
        from_host=message.from_host or first.is_compact_summary,
        directory=first.cwd,
        time=int(begun.timestamp() * 1000) if begun and begun.tzinfo else None,
        model=ended.model,
        usage=ended.usage.usage() if ended.usage else None,
    )


def _rewritten(values: list[Any], lines: dict[int, _Line], steps: list[Step], edits: Sequence[Edit]) -> list[Any]:
    """Every copy of a block changes, since it is the last copy that a resumed session loads."""
    changes = {_name_of(part.block, lines[part.row]): text for part, text in changed_parts(steps, edits)}
    kept = []
    skipped: dict[str, str | None] = {}
    for at, value in enumerate(values):
        if isinstance(value, dict) and isinstance(parent := value.get("parentUuid"), str) and parent in skipped:
            value = {**value, "parentUuid": skipped[parent]}
        line = lines.get(at)
        if line and isinstance(line.message.content, list):
            names = [_name_of(block, line) for block in line.message.content]
            own = {place: changes[name] for place, name in enumerate(names) if name in changes}
            content = changed_blocks(value["message"]["content"], own)
            if own and not content:
                skipped[line.uuid] = value.get("parentUuid")
                continue
            value = {**value, "message": {**value["message"], "content": content}}
        kept.append(value)
    return kept


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def shim_files(project: Path | None) -> dict[Path, str]:
    """Returns the plugin's files. Claude Code loads it from a skills folder, with no change to its settings."""
    config = project / ".claude" if project else config_folder()
    return {config / "skills" / "jev-compaction" / name: f"claude-code/{name}" for name in PLUGIN_FILES}


HOST = Host(
    # Taking a row out would take the reminders that follow it too, so only a whole step with none can go.
    Abilities(
        actions=frozenset(Action) - {Action.REMOVE},
        keeps_record=False,
        stores_cuts=True,
        loses_originals=True,
    ),
    read_message,
    read_model,
    read_recording,
    Setup("claude", shim_files),
    dialect=CLAUDE_CODE,
    runs_behind_proxy=True,
    session_files=lambda: config_folder().glob("projects/*/**/*.jsonl"),
)
