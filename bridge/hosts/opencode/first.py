"""opencode 1.x: the messages of its transform hook, which `opencode export` also writes."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from bridge.hosts import Host, Recording
from bridge.hosts.opencode.model import CacheFigures, read_first_model
from bridge.hosts.opencode.setup import SETUP
from jev_transform.formats.dialects import OPENCODE
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Call, Media, Message, Status, Usage

UNDERSTOOD_PARTS = frozenset({"text", "reasoning", "tool", "step-start", "step-finish", "patch", "snapshot"})
NOT_MEDIA = ("text/plain", "application/x-directory")
"""The host sends an attached file of these types as text, in a part of its own."""


class _Time(Struct):
    created: float | None = None
    start: float | None = None
    compacted: float | None = None


class _ToolMetadata(Struct):
    """Tools fill this freely, so no field's type can be relied on."""

    exit: Any = None
    loaded: Any = None
    interrupted: Any = None
    output: Any = None


class _Attachment(Struct):
    mime: str | None = None
    url: str = ""
    size: int | None = None
    """The length of `url`, which the shim sends in its place."""

    def media(self) -> Media:
        return Media(self.mime or "", len(self.url) if self.size is None else self.size)


class _State(Struct):
    status: str = "pending"
    input: Any = None
    output: str = ""
    error: str = ""
    attachments: list[_Attachment] | None = None
    metadata: _ToolMetadata | None = None
    time: _Time = msgspec.field(default_factory=_Time)


class _Part(_Attachment, kw_only=True):
    type: str
    text: Any = None
    ignored: bool = False
    synthetic: bool = False
    filename: str | None = None
    tool: str = ""
    state: Any = None
    metadata: Any = None


class Tokens(Struct):
    total: float = 0
    input: float = 0
    output: float = 0
    reasoning: float = 0
    cache: CacheFigures = CacheFigures()

    def usage(self) -> Usage | None:
        prompt = int(self.input + self.cache.read + self.cache.write)
        # Earlier releases of the host count the reasoning in `output` too, which shows in their total.
        output = self.total - prompt if self.total > prompt else self.output + self.reasoning
        return Usage(prompt=prompt, cached=int(self.cache.read), output=int(output)) if prompt else None


class _Path(Struct):
    cwd: str = ""


class _Info(Struct, rename={"provider": "providerID", "model": "modelID"}):
    role: Literal["user", "assistant"]
    time: _Time = msgspec.field(default_factory=_Time)
    provider: str = ""
    model: str = ""
    tokens: Tokens | None = None
    path: _Path | None = None


class _Message(Struct):
    info: _Info
    parts: list[_Part]


_message_decoder = msgspec.json.Decoder(_Message)


def read_message(raw: Raw) -> Message:
    return _neutral(_message_decoder.decode(raw))


def read_recording(values: list[Any]) -> Recording | None:
    match values:
        case [{"info": dict(), "messages": [] | [{"parts": _}, *_] as saved} as export]:
            messages = msgspec.convert(saved, list[_Message])
        case _:
            return None
    starts = [at for at, message in enumerate(messages) if at == 0 or _begins_summary(message)] or [0]
    stretches = [
        [_neutral(message, unclear=True) for message in messages[start:end]]
        for start, end in zip(starts, [*starts[1:], len(messages)], strict=True)
    ]

    def rewrite(edits: Sequence[Edit]) -> list[Any]:
        return [{**export, "messages": saved[: starts[-1]] + _edited(saved[starts[-1] :], edits)}]

    return Recording(stretches, rewrite)


def _begins_summary(message: _Message) -> bool:
    return any(part.type == "compaction" for part in message.parts)


def _neutral(message: _Message, *, unclear: bool = False) -> Message:
    info, parts = message.info, message.parts
    return Message(
        role=info.role,
        texts=tuple(str(p.text) for p in parts if p.type == "text" and p.text and not p.ignored),
        reasoning=tuple(str(part.text or "") for part in parts if part.type == "reasoning"),
        files=tuple(part.filename or "file" for part in parts if part.type == "file"),
        media=tuple(part.media() for part in parts if part.type == "file" and part.mime not in NOT_MEDIA),
        from_host=info.role == "user" and _is_from_host(parts),
        directory=info.path.cwd if info.path else "",
        calls=tuple(_call(part, unclear) for part in parts if part.type == "tool"),
        signed=any(part.metadata for part in parts),
        opaque=any(part.type not in UNDERSTOOD_PARTS for part in parts),
        time=None if info.time.created is None else int(info.time.created),
        model=f"{info.provider}/{info.model}" if info.model else "",
        usage=info.tokens.usage() if info.tokens else None,
    )


def _is_from_host(parts: list[_Part]) -> bool:
    """The request for a summary, or a note such as the report of a background task."""
    notes = [part.synthetic or part.type == "compaction" for part in parts if part.type in ("text", "compaction")]
    return bool(notes) and all(notes) and not any(part.type == "file" for part in parts)


def _call(part: _Part, unclear: bool) -> Call:
    state = msgspec.convert(part.state or {}, _State)
    metadata = state.metadata or _ToolMetadata()
    if state.status == "completed":
        status, result = Status.FAILED if metadata.exit else Status.OK, state.output
    elif state.status == "error":
        partial = metadata.interrupted and isinstance(metadata.output, str)
        status, result = Status.FAILED, metadata.output if partial else state.error
    else:
        status, result = Status.RUNNING, ""
    return make_call(
        part.tool,
        OPENCODE.kind_of(part.tool, state.input),
        state.input,
        status,
        result,
        attachments=len(state.attachments or ()),
        media=tuple(each.media() for each in state.attachments or ()),
        time=None if state.time.start is None else int(state.time.start),
        carries_rules=bool(metadata.loaded),
        cleared=bool(state.time.compacted) and not unclear,
    )


def _edited(messages: list[Any], edits: Sequence[Edit]) -> list[Any]:
    by_place = {(edit.message, edit.call): edit for edit in edits}
    kept = []
    for at, message in enumerate(messages):
        whole = by_place.get((at, None))
        if whole and whole.action is Action.DROP_MESSAGE:
            continue
        parts, number = [], -1
        for part in message["parts"]:
            number += part["type"] == "tool"
            edit = by_place.get((at, number)) if part["type"] == "tool" else None
            if edit and edit.text is not None:
                parts.append({**part, "state": _with_result(part["state"], edit.text)})
            elif not edit and not (whole and part["type"] == "reasoning"):
                parts.append(part)
        kept.append({**message, "parts": parts})
    return kept


def _with_result(state: dict[str, Any], text: str) -> dict[str, Any]:
    state = {name: value for name, value in state.items() if name != "attachments"}
    if state["status"] == "completed":
        return {**state, "output": text}
    metadata = state.get("metadata") or {}
    if metadata.get("interrupted") and isinstance(metadata.get("output"), str):
        return {**state, "metadata": {**metadata, "output": text}}
    return {**state, "error": text}


HOST = Host(Abilities(), read_message, read_first_model, read_recording, SETUP, OPENCODE)
