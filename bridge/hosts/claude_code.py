"""Claude Code: the steps that its shim sends, and its JSONL transcripts. Both hold Anthropic's content blocks."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from bridge.hosts import Host, Recording, Setup
from bridge.hosts.opencode_model import seconds_in
from jev_transform.conversation.kinds import guessed_kind
from jev_transform.conversation.transcript import Kind, Media, Message, Usage
from jev_transform.library.blocks import Block, as_blocks, changed_blocks
from jev_transform.library.steps import Role, Row, Step, changed_parts, steps_in
from jev_transform.provider.model import Model
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.cuts import Action, Edit

KINDS = {
    **dict.fromkeys(["Read", "NotebookRead"], Kind.READ),
    **dict.fromkeys(["Grep", "Glob", "LS"], Kind.SEARCH),
    **dict.fromkeys(["WebFetch", "WebSearch"], Kind.WEB),
    **dict.fromkeys(["Bash", "PowerShell"], Kind.COMMAND),
    **dict.fromkeys(["Edit", "MultiEdit", "Write", "NotebookEdit"], Kind.EDIT),
    **dict.fromkeys(["TodoWrite", "TaskList"], Kind.TODO),
    **dict.fromkeys(["Agent", "Task", "TaskOutput"], Kind.SUBAGENT),
    **dict.fromkeys(["AskUserQuestion", "ExitPlanMode"], Kind.QUESTION),
    "Skill": Kind.SKILL,
}
PLUGIN_FILES = (".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/register.ts", "hooks/steps.ts")
NO_MODEL = "<synthetic>"
"""Named as the author of notices, such as an API error, that look like replies."""

# How the host begins the messages that it writes in the user's place.
_HOST_NOTE = re.compile(
    r"\s*(?:<(?:task-notification|teammate-message|system-reminder|local-command-\w+|bash-std(?:out|err))\b"
    r"|\[Request interrupted by user|This session is being continued from a previous conversation)"
)


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def usage(self) -> Usage | None:
        cached = self.cache_read_input_tokens or 0
        prompt = self.input_tokens + cached + (self.cache_creation_input_tokens or 0)
        return Usage(prompt=prompt, cached=cached, output=self.output_tokens) if prompt else None


class _Message(Struct):
    role: Role
    content: str | list[Block]
    id: str | None = None
    model: str = ""
    usage: _Usage | None = None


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
    """Its results come with something, such as an image, that neither a rebuilt row nor the archive could hold."""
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
    message = _neutral(steps[0]) if steps else Message(role=sent.role)
    calls = tuple(replace(call, carries_rules=sent.fixed) for call in message.calls)
    return replace(message, calls=calls, media=sent.media, directory=sent.directory)


def read_model(raw: Raw) -> Model:
    model = msgspec.json.decode(raw, type=_Model | None) or _Model()
    limit = model.summary_at or model.context_limit
    return Model(id=model.id, context_limit=limit, window=model.context_limit, cache_life_s=seconds_in(model.cache_ttl))


def read_recording(values: list[Any]) -> Recording | None:
    lines = {at: msgspec.convert(value, _Line) for at, value in enumerate(values) if _is_message(value)}
    if not lines:
        return None
    stretches: list[list[Row]] = [[]]
    for at, line in _first_copies(_results_after_calls(lines)):
        if line.is_compact_summary and stretches[-1]:
            stretches.append([])
        stretches[-1].append(_row(at, line.message))
    steps = [steps_in(rows) for rows in stretches]
    messages = [[_recorded(step, lines) for step in stretch] for stretch in steps]
    return Recording(messages, lambda edits: _rewritten(values, lines, steps[-1], edits))


def _kind_of(use: Block) -> Kind:
    return KINDS.get(use.name) or guessed_kind(use.name, use.input)


def _neutral(step: Step) -> Message:
    message = step.message(_kind_of)
    is_note = message.role == "user" and bool(message.texts) and all(map(_HOST_NOTE.match, message.texts))
    return replace(message, from_host=is_note)


def _row(number: int, message: _Message) -> Row:
    return Row(number, message.role, as_blocks(message.content), message.id)


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in ("user", "assistant") and "uuid" in value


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
    """The main conversation. The rows that a compaction keeps are written again, under new uuids."""
    seen: set[Hashable] = set()
    for at, line in lines:
        if line.is_sidechain or line.message.model == NO_MODEL:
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
    message, begun = _neutral(step), first.timestamp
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


def shim_files(project: Path | None) -> dict[Path, str]:
    """Claude Code loads a plugin that it finds in a skills folder, so its settings need no change."""
    config = project / ".claude" if project else Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return {config / "skills" / "jev-compaction" / name: f"claude-code/{name}" for name in PLUGIN_FILES}


HOST = Host(
    # Taking a row out would take the reminders that follow it too.
    Abilities(
        actions=frozenset({Action.SHAPE, Action.TRUNCATE, Action.DROP_REASONING, Action.RESTORE}),
        stores_cuts=True,
        loses_originals=True,
    ),
    read_message,
    read_model,
    read_recording,
    Setup("claude", shim_files),
    kinds=KINDS,
)
