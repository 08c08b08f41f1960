"""DeepSeek Harness: the messages in its event log, which the shim sends with their time and usage.

A step is a list: one message, then the results of its calls.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from bridge.hosts import Host, Recording, Setup
from bridge.hosts.dsh_patch import set_entry
from bridge.hosts.pairing import results_for
from jev_transform.conversation.calls import make_call
from jev_transform.conversation.transcript import Call, Kind, Message, Status, Usage
from jev_transform.errors import InputError
from jev_transform.provider.model import Model
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.store.recall_text import PageSize

KINDS = {
    **dict.fromkeys(["read", "read_image"], Kind.READ),
    **dict.fromkeys(["grep", "glob"], Kind.SEARCH),
    **dict.fromkeys(["web_fetch", "web_search"], Kind.WEB),
    **dict.fromkeys(["bash", "pwsh"], Kind.COMMAND),
    **dict.fromkeys(["edit", "write", "str_replace_editor"], Kind.EDIT),
    **dict.fromkeys(["subagent", "subagent_fork"], Kind.SUBAGENT),
    "todo_write": Kind.TODO,
    "skill": Kind.SKILL,
    "ask_user_question": Kind.QUESTION,
}
LOG_VERSION = 4
PAGE_BYTES = 48_000
"""The host moves a result of over 12,500 tokens, at four characters each, to a file."""

# A command that fails is not an error to the host: only this last line tells.
_FAILED_COMMAND = re.compile(r"^\[(?:exit code|killed by signal): [^\]\n]+\]\Z", re.MULTILINE)


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: str = ""


class _Source(Struct):
    provider: str = ""
    model: str = ""


class _Message(Struct, rename="camel"):
    role: str
    content: list[_Block]
    id: str = ""
    source: _Source = msgspec.field(default_factory=_Source)
    tool_call_id: str = ""
    is_error: bool = False


class _Usage(Struct, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class _Node(Struct):
    message: _Message
    usage: _Usage | None = None
    time: int | None = None


class _Event(Struct, rename="camel"):
    type: str
    time: int | None = None
    data: Any = None
    surface_op: Any = None


class _Model(Struct, rename="camel"):
    provider: str = ""
    model: str = ""
    context_window: int = 0
    max_tokens: int = 0
    # The host's own defaults for when it summarises.
    threshold_ratio: float = 0.8
    headroom_tokens: int = 65_536


_step_decoder = msgspec.json.Decoder(list[_Node])
_model_decoder = msgspec.json.Decoder[_Model | None](_Model | None)


def read_message(raw: Raw) -> Message:
    return _neutral(_step_decoder.decode(raw))


def read_model(raw: Raw) -> Model:
    model = _model_decoder.decode(raw) or _Model()
    window = model.context_window
    limit = min(int(window * model.threshold_ratio), window - model.max_tokens - model.headroom_tokens)
    return Model(id=f"{model.provider}/{model.model}" if model.model else "", context_limit=max(0, limit))


def _neutral(step: Sequence[_Node]) -> Message:
    message, usage = step[0].message, step[0].usage or _Usage()
    blocks, source = message.content, message.source
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    return Message(
        role="assistant" if message.role == "assistant" else "user",
        texts=tuple(block.text for block in blocks if block.type == "text"),
        reasoning=tuple(block.text for block in blocks if block.type == "reasoning"),
        files=tuple(block.name or block.type for block in blocks if block.type in ("image", "file")),
        calls=tuple(_call(call, result) for call, result in _pairs(step)),
        time=step[0].time,
        model=f"{source.provider}/{source.model}" if source.model else "",
        usage=Usage(prompt=prompt, cached=usage.cache_read_tokens, output=usage.output_tokens) if prompt else None,
    )


def _pairs(step: Sequence[_Node]) -> list[tuple[_Block, _Node | None]]:
    calls = [block for block in step[0].message.content if block.type == "tool-call"]
    results = results_for([call.id for call in calls], [(node.message.tool_call_id, node) for node in step[1:]])
    return list(zip(calls, results, strict=True))


def _call(call: _Block, result: _Node | None) -> Call:
    arguments = _arguments(call.arguments)
    views = call.name == "str_replace_editor" and arguments.get("command") == "view"
    kind = Kind.READ if views else KINDS.get(call.name, Kind.OTHER)
    if not result:
        return make_call(call.name, kind, arguments, Status.RUNNING)
    texts = [block.text for block in result.message.content if block.type == "text"]
    text = "\n".join(texts)
    failed = result.message.is_error or (kind is Kind.COMMAND and _FAILED_COMMAND.search(text))
    attachments = len(result.message.content) - len(texts)
    status = Status.FAILED if failed else Status.OK
    return make_call(call.name, kind, arguments, status, text, attachments=attachments, time=result.time)


def _arguments(written: str) -> dict[str, Any]:
    """The host keeps them as the model wrote them, which need not be JSON."""
    try:
        value = json.loads(written)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"input": written}


def read_recording(values: list[Any]) -> Recording | None:
    """The steps that a summary keeps are listed once, in the stretch before it."""
    match values:
        case [{"type": "session", "version": version, "createdAt": _}, *rest]:
            events = msgspec.convert(rest, list[_Event])
        case _:
            return None
    if version != LOG_VERSION:
        raise InputError(f"This DeepSeek Harness log is not in format {LOG_VERSION}, the only one that we read.")
    stretches: list[list[list[_Node]]] = [[]]
    reply: list[_Node] = []
    for event in events:
        replaces = event.surface_op != "append"
        if event.type == "user/message":
            stretches += [[]] if replaces else []
            stretches[-1].append([_node({"message": event.data}, event)])
        elif event.type == "assistant/message" and not replaces:
            stretches[-1].append(reply := [_node(event.data, event)])
        elif event.type == "tool/result":
            result = _node(event.data, event)
            reply += [] if replaces else [result]
    return Recording(
        [list(map(_neutral, steps)) for steps in stretches], lambda edits: _rewritten(values, stretches[-1], edits)
    )


def _node(data: Any, event: _Event) -> _Node:
    return msgspec.structs.replace(msgspec.convert(data, _Node), time=event.time)


def _rewritten(values: list[Any], steps: list[list[_Node]], edits: Sequence[Edit]) -> list[Any]:
    """A result keeps its id when it is replaced, so every version of it gets the new text."""
    results = [(_pairs(steps[edit.message])[edit.call or 0][1], edit.text) for edit in edits]
    texts = {result.message.id: text for result, text in results if result and result.message.id}

    def edited(event: Any) -> Any:
        message = event["data"]["message"] if event["type"] == "tool/result" else {}
        if message.get("id") not in texts:
            return event
        content = [{"type": "text", "text": texts[message["id"]]}]
        return {**event, "data": {**event["data"], "message": {**message, "content": content}}}

    return list(map(edited, values))


def _home() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser()


def shim_files(project: Path | None) -> dict[Path, str]:
    folder = _home() / "plugins" / "jev-compaction"
    files = {folder / source: source for source in ("jev-compaction.ts", "dsh/index.ts", "dsh/steps.ts")}
    return {} if project else {folder / "package.json": "dsh/manifest.json", **files}


def register(project: Path | None, wanted: bool) -> None:
    if project:
        raise InputError("DeepSeek Harness has no plugins for one project. Install without --project.")
    set_entry(_home() / "cordis.patch.yml", wanted)


HOST = Host(
    Abilities(actions=frozenset({Action.SHAPE, Action.TRUNCATE}), stores_cuts=True),
    read_message,
    read_model,
    read_recording,
    Setup("dsh", shim_files, register),
    PageSize(bytes=PAGE_BYTES, lines=PAGE_BYTES),
)
