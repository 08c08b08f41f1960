"""Anthropic's Messages and OpenAI's chat messages.

A message's blocks are its content, then its `tool_calls`, then its reasoning.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jev_transform.formats.blocks import TEXTS, Block, Changes, fields_of, marks_in, read_blocks, stand_in, unknown_in
from jev_transform.formats.sizes import tokens_of
from jev_transform.formats.steps import Aside, Row

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
"""Where OpenAI-compatible providers and gateways put a reply's reasoning."""


class _Function(Struct):
    name: str
    arguments: Any = None
    input: Any = None


class _ToolCall(Struct):
    id: str
    function: _Function | None = None
    custom: _Function | None = None
    extra_content: Any = None
    """Gemini's signature."""


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Any] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str = ""


def read(number: int, fields: Any) -> Row | Aside:
    message = msgspec.convert(fields, _Message)
    if message.role == "tool":
        return Row(number, "user", [Block("tool_result", tool_use_id=message.tool_call_id, content=message.content)])
    blocks = [*read_blocks(message.content), *map(_use, message.tool_calls or ()), *_reasoning(fields)]
    if message.role == "system" or message.role == "developer":
        return Aside(sum(map(tokens_of, blocks)), is_system=True)
    return Row(number, message.role, blocks, is_item=fields.get("type") == "message")


def changed(message: dict[str, Any], changes: Changes) -> dict[str, Any] | None:
    """Returns a changed copy, or None if nothing is left of the message."""
    content = message.get("content")
    if message["role"] == "tool":
        return None if changes[0] is None else {**message, "content": stand_in(changes[0], content)}
    fields = dict(message)
    if isinstance(content, list | tuple):
        fields["content"] = [
            block if at not in changes else _cut(fields_of(block), changes[at])
            for at, block in enumerate(content)
            if changes.get(at, "") is not None
        ]
        first_call = len(content)
    else:
        first_call = 0 if content is None else 1
        if first_call and 0 in changes:
            fields["content"] = changes[0]
    calls = message.get("tool_calls") or ()
    if kept := [call for at, call in enumerate(calls, first_call) if at not in changes]:
        fields["tool_calls"] = kept
    else:
        fields.pop("tool_calls", None)
    if first_call + len(calls) in changes:
        fields = {name: value for name, value in fields.items() if name not in REASONING_FIELDS}
    return fields if fields.get("content") or kept else None


def parsed(arguments: Any) -> Any:
    """Returns a call's arguments as an object, or else as they were written: models do write broken JSON."""
    try:
        return json.loads(arguments)
    except (TypeError, ValueError, RecursionError):
        return arguments


def _cut(result: dict[str, Any], text: str | None) -> dict[str, Any]:
    if result.get("type") in TEXTS:
        return {**result, "text": text}
    if unknown_in(content := result.get("content")):
        return {**result, "content": stand_in(text or "", content)}
    return {**result, "content": text, **marks_in([result])}


def _use(call: _ToolCall) -> Block:
    function = call.function or call.custom or _Function("")
    arguments = parsed(function.arguments) if function.arguments else function.input
    signature = str(call.extra_content) if call.extra_content else None
    return Block("tool_use", id=call.id, name=function.name, input=arguments, signature=signature)


def _reasoning(fields: Mapping[str, Any]) -> list[Block]:
    given = [fields[name] for name in REASONING_FIELDS if fields.get(name)]
    sealed = "".join(json.dumps(each, sort_keys=True, default=str) for each in given if not isinstance(each, str))
    signature = sealed if '"signature"' in sealed or '"data"' in sealed else None
    return (
        [Block("thinking", thinking=given[0] if isinstance(given[0], str) else "", signature=signature)]
        if given
        else []
    )
