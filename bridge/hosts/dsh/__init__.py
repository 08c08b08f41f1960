"""DeepSeek Harness: the messages in its event log, which the shim sends with their time and usage.

A step is a list: one message, then the results of its calls.
"""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from bridge.hosts import Host, Recording
from bridge.hosts.dsh.settings import read_settings
from bridge.hosts.dsh.setup import SETUP, home_folder
from bridge.hosts.reading import results_for
from jev_transform.errors import InputError
from jev_transform.formats.dialects import DSH
from jev_transform.provider.model import Model
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import Call, Kind, Media, Message, Status, Usage

USERS_WORDS = ("", "user", "user-question-reply", "user-approval", "goal", "agent-instructions", "skill-invocation")
"""The sources of a message that holds what the user typed, or their rules. The host wrote any other."""
LOG_VERSION = 4
PAGE_BYTES = 48_000
"""The host moves a result of over 12,500 tokens, at four characters each, to a file."""

# The host does not mark a failed command as an error. Only the last line of its result says so.
_FAILED_COMMAND = re.compile(r"^\[(?:exit code|killed by signal): [^\]\n]+\]\Z", re.MULTILINE)


class _Attachment(Struct, rename="camel"):
    media_type: str = ""
    bytes: int = 0


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    arguments: str = ""
    attachment: _Attachment = msgspec.field(default_factory=_Attachment)


class _Source(Struct):
    kind: str = ""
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
    cwd: str = ""
    seq: int | None = None


class _Folder(Struct):
    cwd: str


class _Replacement(Struct, rename="camel"):
    end_seq: int | None = None


class _Event(Struct, rename="camel"):
    type: str
    seq: int | None = None
    time: int | None = None
    data: Any = None
    surface_op: str | _Replacement | None = None


class _Policy(Struct, rename="camel"):
    """When the compaction engine summarises one model's history."""

    provider: str = ""
    model: str = ""
    threshold_ratio: float | None = None
    headroom_tokens: int | None = None


class _Model(Struct, rename="camel"):
    """The model, and the compaction engine's config. The defaults are the host's own."""

    provider: str = ""
    model: str = ""
    context_window: int = 0
    max_tokens: int = 0
    auto: bool = True
    threshold_ratio: float = 0.8
    headroom_tokens: int = 65_536
    model_policies: list[_Policy] = []


_step_decoder = msgspec.json.Decoder(list[_Node])
_model_decoder = msgspec.json.Decoder[_Model | None](_Model | None)


def read_message(raw: Raw) -> Message:
    return _neutral(_step_decoder.decode(raw))


def read_model(raw: Raw) -> Model:
    model = _model_decoder.decode(raw) or _Model()
    name = f"{model.provider}/{model.model}" if model.model else ""
    return Model(id=name, context_limit=_limit(model), window=model.context_window)


def _limit(model: _Model) -> int:
    """The size at which the host summarises. Where it never would, this is the most that the model takes."""
    is_own = (each for each in model.model_policies if (each.provider, each.model) == (model.provider, model.model))
    own = next(is_own, _Policy())
    most = max(0, model.context_window - model.max_tokens)
    headroom = model.headroom_tokens if own.headroom_tokens is None else own.headroom_tokens
    if not model.auto or most <= headroom:
        return most
    return min(int(model.context_window * (own.threshold_ratio or model.threshold_ratio)), most - headroom)


def _neutral(step: Sequence[_Node]) -> Message:
    message, usage = step[0].message, step[0].usage or _Usage()
    blocks, source = message.content, message.source
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    return Message(
        role="assistant" if message.role == "assistant" else "user",
        texts=tuple(block.text for block in blocks if block.type == "text"),
        reasoning=tuple(block.text for block in blocks if block.type == "reasoning"),
        files=tuple(block.name or block.type for block in blocks if block.type in ("image", "file")),
        media=_media(blocks),
        from_host=message.role != "assistant" and source.kind not in USERS_WORDS,
        directory=step[0].cwd,
        calls=tuple(_call(call, result) for call, result in _pairs(step)),
        time=step[0].time,
        model=f"{source.provider}/{source.model}" if source.model else "",
        usage=Usage(prompt=prompt, cached=usage.cache_read_tokens, output=usage.output_tokens) if prompt else None,
    )


def _media(blocks: list[_Block]) -> tuple[Media, ...]:
    """The log has an image's own size. In base64, every three bytes take four."""
    images = (block.attachment for block in blocks if block.type == "image")
    return tuple(Media(image.media_type, math.ceil(image.bytes / 3) * 4) for image in images)


def _pairs(step: Sequence[_Node]) -> list[tuple[_Block, _Node | None]]:
    calls = [block for block in step[0].message.content if block.type == "tool-call"]
    results = results_for([call.id for call in calls], [(node.message.tool_call_id, node) for node in step[1:]])
    return list(zip(calls, results, strict=True))


def _call(call: _Block, result: _Node | None) -> Call:
    arguments = _arguments(call.arguments)
    kind = DSH.kind_of(call.name, arguments)
    if not result:
        return make_call(call.name, kind, arguments, Status.RUNNING)
    texts = [block.text for block in result.message.content if block.type == "text"]
    text = "\n".join(texts)
    failed = result.message.is_error or (kind is Kind.COMMAND and _FAILED_COMMAND.search(text))
    attachments = len(result.message.content) - len(texts)
    status = Status.FAILED if failed else Status.OK
    media = _media(result.message.content)
    return make_call(call.name, kind, arguments, status, text, attachments=attachments, media=media, time=result.time)


def _arguments(written: str) -> dict[str, Any]:
    """The host keeps them as the model wrote them, which need not be JSON."""
    try:
        value = json.loads(written)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"input": written}


def read_recording(values: list[Any]) -> Recording | None:
    """Reads a saved session. The steps that a summary keeps stand before it, and again after it."""
    match values:
        case [{"type": "session", "version": version, "createdAt": _}, *rest]:
            events = msgspec.convert(rest, list[_Event])
        case _:
            return None
    if version != LOG_VERSION:
        raise InputError(f"This DeepSeek Harness log is not in format {LOG_VERSION}, the only one that we read.")
    stretches: list[list[list[_Node]]] = [[]]
    reply: list[_Node] = []
    originals: dict[str, _Node] = {}
    cwd = values[0].get("cwd") or ""
    for event in events:
        replaces = event.surface_op != "append"
        if event.type == "working-directory/change":
            cwd = msgspec.convert(event.data, _Folder).cwd
        elif event.type == "user/message":
            step = [_node({"message": event.data}, event, cwd)]
            if replaces:
                stretches.append([step, *_kept(stretches[-1], event)])
            else:
                stretches[-1].append(step)
        elif event.type == "assistant/message" and not replaces:
            stretches[-1].append(reply := [_node(event.data, event, cwd)])
        elif event.type == "tool/result":
            result = _node(event.data, event, cwd)
            original = originals.setdefault(result.message.id, result)
            if replaces:  # A later summary names the replacement, which has taken the original's place.
                original.seq = result.seq
            else:
                reply.append(result)
    return Recording(
        [list(map(_neutral, steps)) for steps in stretches], lambda edits: _rewritten(values, stretches[-1], edits)
    )


def _node(data: Any, event: _Event, cwd: object) -> _Node:
    node = msgspec.convert(data, _Node)
    return msgspec.structs.replace(node, time=event.time, seq=event.seq, cwd=msgspec.convert(cwd, str))


def _kept(steps: list[list[_Node]], summary: _Event) -> list[list[_Node]]:
    """The steps after the last event that the summary stands for."""
    end = summary.surface_op.end_seq if isinstance(summary.surface_op, _Replacement) else None
    places = (at for at, step in enumerate(steps) if end is not None and any(node.seq == end for node in step))
    return steps[next(places, len(steps)) + 1 :]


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


HOST = Host(
    Abilities(actions=frozenset({Action.SHAPE, Action.TRUNCATE, Action.RESTORE}), stores_cuts=True),
    read_message,
    read_model,
    read_recording,
    SETUP,
    page=PageSize(bytes=PAGE_BYTES, lines=PAGE_BYTES),
    dialect=DSH,
    session_files=lambda: home_folder().glob("sessions/*/*/session.v4.jsonl*"),
    read_settings=read_settings,
)
