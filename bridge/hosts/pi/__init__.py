"""Pi: its messages, which the shim sends as they are stored, and its session trees.

A step is a list: one message, then the results of its calls.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from bridge.hosts import Host, Recording
from bridge.hosts.pi.model import read_model
from bridge.hosts.pi.settings import read_settings
from bridge.hosts.pi.setup import SETUP, own_folder
from bridge.hosts.reading import results_for
from jev_transform.errors import InputError
from jev_transform.formats.dialects import PI
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Call, Media, Message, Status, Usage

UNDERSTOOD_BLOCKS = frozenset({"text", "thinking", "toolCall"})


class _Block(Struct, rename="camel"):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    mime_type: str = ""
    data: str = ""
    size: int = 0
    """The length of `data`, which the shim sends in its place."""
    text_signature: str | None = None
    thinking_signature: str | None = None
    thought_signature: str | None = None


class _Usage(Struct, rename="camel"):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _Message(Struct, rename="camel"):
    role: str
    content: str | list[_Block] | None = None
    timestamp: int | None = None
    provider: str = ""
    model: str = ""
    usage: _Usage | None = None
    tool_call_id: str = ""
    is_error: bool = False
    summary: str = ""
    command: str = ""
    output: str = ""
    exclude_from_context: bool = False

    @property
    def blocks(self) -> list[_Block]:
        return [_Block("text", self.content)] if isinstance(self.content, str) else self.content or []


class _Entry(Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = None
    target_id: str | None = None
    """Declared so that `_rewritten` can rely on its type."""
    message: _Message | None = None
    summary: str = ""
    content: Any = None
    timestamp: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    """Format 1 has no ids, and names the line."""


_Step = list[tuple[int, _Message]]
"""A step's messages in a file, each with the number of its line."""

_step_decoder = msgspec.json.Decoder(list[_Message])


def read_message(raw: Raw) -> Message:
    return _neutral(_step_decoder.decode(raw))


def _neutral(step: Sequence[_Message], directory: str = "") -> Message:
    message, blocks = step[0], step[0].blocks
    texts = [*(block.text for block in blocks), message.summary, message.command, message.output]
    calls = [block for block in blocks if block.type == "toolCall"]
    results = results_for([call.id for call in calls], [(each.tool_call_id, each) for each in step[1:]])
    usage = message.usage or _Usage()
    prompt = usage.input + usage.cache_read + usage.cache_write
    return Message(
        role="assistant" if message.role == "assistant" else "user",
        texts=tuple(filter(None, texts)),
        reasoning=tuple(block.thinking for block in blocks if block.type == "thinking"),
        files=tuple(block.type for block in blocks if block.type == "image"),
        media=_media(blocks),
        from_host=message.role not in ("user", "assistant"),
        directory=directory,
        calls=tuple(map(_call, calls, results)),
        signed=any(block.text_signature or block.thinking_signature or block.thought_signature for block in blocks),
        opaque=any(block.type not in UNDERSTOOD_BLOCKS for block in blocks),
        time=message.timestamp,
        model=f"{message.provider}/{message.model}" if message.model else "",
        usage=Usage(prompt=prompt, cached=usage.cache_read, output=usage.output) if prompt else None,
    )


def _media(blocks: list[_Block]) -> tuple[Media, ...]:
    return tuple(Media(block.mime_type, block.size or len(block.data)) for block in blocks if block.type == "image")


def _call(call: _Block, result: _Message | None) -> Call:
    kind = PI.kind_of(call.name, call.arguments)
    if not result:
        return make_call(call.name, kind, call.arguments, Status.RUNNING)
    texts = [block.text for block in result.blocks if block.type == "text"]
    return make_call(
        call.name,
        kind,
        call.arguments,
        Status.FAILED if result.is_error else Status.OK,
        "\n".join(texts),
        attachments=len(result.blocks) - len(texts),
        media=_media(result.blocks),
        time=result.timestamp,
    )


def read_recording(values: list[Any]) -> Recording | None:
    """Reads a saved session. The steps that a summary keeps stand before it, and again after it."""
    match values:
        case [{"type": "session", "id": str(), "timestamp": str(), "cwd": str(directory)}, *_]:
            entries = msgspec.convert(values, list[_Entry])
        case _:
            return None
    stretches: list[list[_Step]] = [[]]
    reply: _Step = []
    branch = _active_branch(entries)
    steps: list[_Step] = []
    for line in branch:
        message = _sent(entries[line])
        if message and entries[line].type == "compaction":
            kept = _lines_kept(entries, branch, line)
            stretches.append([[(line, message)], *(step for step in steps if step[0][0] in kept)])
        elif message and message.role == "toolResult":
            reply.append((line, message))
        elif message:
            steps.append([(line, message)])
            stretches[-1].append(steps[-1])
            reply = steps[-1] if message.role == "assistant" else reply
    return Recording(
        [[_neutral([message for _, message in step], directory) for step in stretch] for stretch in stretches],
        lambda edits: _rewritten(values, stretches[-1], edits),
    )


def _active_branch(entries: list[_Entry]) -> list[int]:
    """The lines from the root to the last entry. Format 1 has no ids: it is one branch."""
    if entries[-1].id is None:
        return list(range(1, len(entries)))
    lines = {entry.id: line for line, entry in enumerate(entries) if entry.id}
    branch, line = [], len(entries) - 1
    while line:
        branch.append(line)
        if len(branch) > len(entries):
            raise InputError("This Pi session is damaged: an entry is its own ancestor.")
        line = lines.get(entries[line].parent_id or "", 0)
    return branch[::-1]


def _lines_kept(entries: list[_Entry], branch: list[int], summary: int) -> set[int]:
    """The lines of the branch from the first one that this summary keeps."""
    name, index = entries[summary].first_kept_entry_id, entries[summary].first_kept_entry_index
    firsts = (at for at, line in enumerate(branch) if (entries[line].id == name if name else line == index))
    return set(branch[next(firsts, len(branch)) :])


def _sent(entry: _Entry) -> _Message | None:
    """What an entry adds to the conversation, before any `context_edit`."""
    if entry.type in ("compaction", "branch_summary"):
        time = int(datetime.fromisoformat(entry.timestamp).timestamp() * 1000) if entry.timestamp else None
        return _Message(entry.type, entry.summary, time)
    if entry.type == "custom_message":
        return msgspec.convert({"role": "custom", "content": entry.content}, _Message)
    message = entry.message
    return None if not message or message.role == "system" or message.exclude_from_context else message


def _rewritten(values: list[Any], steps: list[_Step], edits: Sequence[Edit]) -> list[Any]:
    contents: dict[int, list[Any] | None] = {}
    touched = {edit.message for edit in edits}
    for at in touched:
        contents |= _edited(values, steps[at], [edit for edit in edits if edit.message == at])
    # An earlier edit of the same step would override the new content.
    targets = {values[line].get("id") for at in touched for line, _ in steps[at]}
    for line, value in enumerate(values):
        if value["type"] == "context_edit" and value.get("targetId") in targets:
            contents[line] = None
    return [_with_content(value, contents[line]) if line in contents else value for line, value in enumerate(values)]


def _edited(values: list[Any], step: _Step, edits: list[Edit]) -> dict[int, list[Any] | None]:
    """The new content of each line that changes; None takes its message out."""
    (line, reply), *results = step
    if any(edit.action is Action.DROP_MESSAGE for edit in edits):
        return {line: None for line, _ in step}
    calls = [at for at, block in enumerate(reply.blocks) if block.type == "toolCall"]
    lines = results_for([reply.blocks[at].id for at in calls], [(each.tool_call_id, at) for at, each in results])
    contents: dict[int, list[Any] | None] = {}
    gone = set()
    for edit in edits:
        if edit.call is None:
            gone |= {at for at, block in enumerate(reply.blocks) if block.type == "thinking"}
        elif result := lines[edit.call]:
            contents[result] = None if edit.text is None else [{"type": "text", "text": edit.text}]
            gone |= {calls[edit.call]} if edit.text is None else set()
    return contents | {line: [block for at, block in enumerate(values[line]["message"]["content"]) if at not in gone]}


def _with_content(entry: dict[str, Any], content: list[Any] | None) -> dict[str, Any]:
    if content is None:  # other entries point at this one, so one that says nothing takes its place
        place: dict[str, Any] = {name: entry[name] for name in ("id", "parentId", "timestamp") if name in entry}
        return {"type": "custom", "customType": "jev-compaction", **place}
    return {**entry, "message": {**entry["message"], "content": content}}


HOST = Host(
    Abilities(stores_cuts=True),
    read_message,
    read_model,
    read_recording,
    SETUP,
    dialect=PI,
    session_files=lambda: own_folder().glob("sessions/*/*.jsonl"),
    read_settings=read_settings,
)
