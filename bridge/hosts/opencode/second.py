"""opencode 2.x: the messages that `opencode session export` writes. The shim sends its steps in the same form."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from bridge.hosts import Host, Recording
from bridge.hosts.opencode import first
from bridge.hosts.opencode.config import complaints_in
from bridge.hosts.opencode.model import read_second_model
from jev_transform.formats.dialects import OPENCODE
from jev_transform.sessions.cuts import Abilities, Action, Edit
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Call, Media, Message, Status

STEPS = frozenset({"user", "assistant", "skill", "shell", "compaction"})
"""The other types are the host's own notes, which the shim passes over too."""
FROM_HOST = ("shell", "compaction")
"""The model gets these as the user's messages, but they hold a command's output or a summary."""

# The hook's messages have no exit status but this last line.
_FAILED_COMMAND = re.compile(r"Exited with code -?[1-9]\d*")


class _Sized(Struct):
    mime: str | None = None
    uri: str = ""
    data: str = ""
    size: int | None = None
    """The length of `uri` or `data`, which the shim sends in their place."""

    def media(self) -> Media:
        return Media(self.mime or "", len(self.uri or self.data) if self.size is None else self.size)


class _Item(_Sized, kw_only=True):
    type: str
    text: str = ""


class _Error(Struct):
    message: str = ""


class _State(Struct):
    status: str
    input: Any = None
    content: list[_Item] = []
    error: _Error | None = None


class _Part(_Sized, kw_only=True):
    type: str
    text: str | None = None
    name: str | None = None
    state: _State | None = None
    native: Any = None
    """The provider's signature or item id."""
    executed: bool = False
    """The provider ran this tool itself, and wants its result back as it was."""


class _File(_Sized):
    name: str = "file"


class _Time(Struct):
    created: float | None = None


class _ModelName(Struct):
    id: str
    provider: str = msgspec.field(name="providerID")


class _Message(Struct):
    type: str
    text: str = ""
    summary: str = ""
    files: list[_File] = []
    content: list[_Part] = []
    time: _Time = msgspec.field(default_factory=_Time)
    model: _ModelName | None = None
    tokens: first.Tokens | None = None


class _Location(Struct, frozen=True):
    directory: str = ""


class _Session(Struct):
    location: _Location = _Location()


_message_decoder = msgspec.json.Decoder(_Message)


def read_message(raw: Raw) -> Message:
    return _neutral(_message_decoder.decode(raw))


def read_recording(values: list[Any]) -> Recording | None:
    match values:
        case [{"info": dict(), "messages": [{"type": _}, *_] as saved} as export]:
            saved = msgspec.convert(saved, list[dict[str, Any]])
        case _:
            return None
    stretches: list[list[int]] = [[]]
    note = ""
    for at, message in enumerate(saved):
        if _is_step(message):
            if message["type"] == "compaction" and stretches[-1]:
                stretches.append([])
            stretches[-1].append(at)
        elif isinstance(message.get("content"), list) and str(message.get("type")) not in STEPS:
            note = f"Message {at + 1} has the type {message.get('type')!r}, which we do not know, so it is left out."

    def rewrite(edits: Sequence[Edit]) -> list[Any]:
        by_message: dict[int, list[Edit]] = {}
        for edit in edits:
            by_message.setdefault(stretches[-1][edit.message], []).append(edit)
        edited = (_edited(each, by_message[at]) if at in by_message else each for at, each in enumerate(saved))
        return [{**export, "messages": list(filter(None, edited))}]

    directory = msgspec.convert(export["info"], _Session).location.directory
    messages = [[_neutral(msgspec.convert(saved[at], _Message), directory) for at in each] for each in stretches]
    return Recording(messages, rewrite, note)


def _is_step(message: dict[str, Any]) -> bool:
    kind = str(message.get("type"))
    return kind in STEPS and (kind != "compaction" or message.get("status") == "completed")


def _neutral(message: _Message, directory: str = "") -> Message:
    parts, is_reply = message.content, message.type == "assistant"
    time = None if message.time.created is None else int(message.time.created)
    calls = tuple(_call(p.name or "", p.state, time) for p in parts if p.type == "tool" and p.state and not p.executed)
    texts = [part.text for part in parts if part.type == "text"]
    reasoning = tuple(part.text or "" for part in parts if part.type == "reasoning")
    attached = [*message.files, *(part for part in parts if part.type == "media")]
    return Message(
        role="assistant" if is_reply else "user",
        texts=tuple(filter(None, [message.text, message.summary, *texts])),
        reasoning=reasoning,
        files=tuple([file.name for file in message.files] + ["file" for part in parts if part.type == "media"]),
        media=tuple(each.media() for each in attached if each.mime not in first.NOT_MEDIA),
        from_host=message.type in FROM_HOST,
        directory=directory,
        calls=calls,
        signed=any(part.native for part in parts),
        opaque=len(parts) > len(calls) + len(texts) + len(reasoning),
        time=time,
        model=f"{message.model.provider}/{message.model.id}" if is_reply and message.model else "",
        usage=message.tokens.usage() if is_reply and message.tokens else None,
    )


def _call(tool: str, state: _State, time: int | None) -> Call:
    texts = [item.text for item in state.content if item.type == "text"]
    if state.status == "completed":
        status = Status.FAILED if texts and _FAILED_COMMAND.fullmatch(texts[-1]) else Status.OK
    else:
        status = Status.FAILED if state.status == "error" else Status.RUNNING
    return make_call(
        tool,
        OPENCODE.kind_of(tool, state.input),
        state.input,
        status,
        "\n".join([state.error.message, *texts] if state.error else texts),
        media=tuple(item.media() for item in state.content if item.type != "text"),
        time=time,
    )


def _edited(message: dict[str, Any], edits: Sequence[Edit]) -> dict[str, Any] | None:
    actions = {edit.action for edit in edits}
    if Action.DROP_MESSAGE in actions:
        return None
    by_call = {edit.call: edit for edit in edits}
    parts, number = [], -1
    for part in message["content"]:
        is_call = part["type"] == "tool" and not part.get("executed")
        number += is_call
        edit = by_call.get(number) if is_call else None
        if edit and edit.text is not None:
            parts.append({**part, "state": _with_result(part["state"], edit.text)})
        elif not edit and not (Action.DROP_REASONING in actions and part["type"] == "reasoning"):
            parts.append(part)
    return {**message, "content": parts}


def _with_result(state: dict[str, Any], text: str) -> dict[str, Any]:
    if not state.get("error"):
        return {**state, "content": [{"type": "text", "text": text}]}
    rest = {name: value for name, value in state.items() if name != "content"}
    return {**rest, "error": {**state["error"], "message": text}}


HOST = Host(
    Abilities(measures_first=True, keeps_record=False),
    read_message,
    read_second_model,
    read_recording,
    None,
    OPENCODE,
    complaints_in=complaints_in,
)
