"""A caller's Anthropic Messages or OpenAI chat messages. The two never clash, so one reader takes both."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from jev_transform.conversation.kinds import guessed_kind
from jev_transform.conversation.transcript import ATTACHMENT_TOKENS, tokens_in
from jev_transform.errors import InputError
from jev_transform.library.blocks import Block, Changes, as_blocks, changed_blocks
from jev_transform.library.steps import Row, changes_by_row, steps_in
from jev_transform.sessions.cuts import Edit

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
    content: str | list[Block] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str = ""


class Chat:
    """Raises `InputError` for messages that it cannot read. It never changes them."""

    def __init__(self, messages: Sequence[Any]) -> None:
        if not isinstance(messages, list | tuple):
            raise InputError(f"messages must be a list of chat messages, not {type(messages).__name__}.")
        self._messages = messages
        read = [_read(number, message) for number, message in enumerate(messages)]
        rows = [Row(at, role, blocks) for at, (role, blocks) in enumerate(read) if role != "system"]
        self.steps = steps_in(rows)
        self._check_results(rows)
        self.transcript = [step.message(lambda use: guessed_kind(use.name, use.input)) for step in self.steps]
        self.ends_with_result = bool(rows) and any(block.type == "tool_result" for block in rows[-1].blocks)
        instructions = sum(tokens_in(block.text) for role, blocks in read if role == "system" for block in blocks)
        self.other_tokens = instructions + ATTACHMENT_TOKENS * sum(len(each.files) for each in self.transcript)
        """System messages and attached files, which the engine does not count."""

    def edited(self, edits: Iterable[Edit]) -> list[Any]:
        changes = changes_by_row(self.steps, edits)
        messages = (_changed(each, changes[at]) if at in changes else each for at, each in enumerate(self._messages))
        return [message for message in messages if message is not None]

    def _check_results(self, rows: list[Row]) -> None:
        results = (exchange.result for step in self.steps for exchange in step.exchanges)
        paired = {(result.row, result.position) for result in results if result}
        for row in rows:
            for position, block in enumerate(row.blocks):
                if block.type == "tool_result" and (row.number, position) not in paired:
                    raise InputError(
                        f"messages[{row.number}] has a result for {block.tool_use_id!r}, "
                        "but no earlier message has an unanswered call with that id."
                    )


def _plain(value: Any) -> Any:
    """The SDKs' replies are pydantic models, which programs append to their history as they are."""
    return value.model_dump(exclude_none=True) if hasattr(value, "model_dump") else value


def _fields(message: Any) -> Any:
    fields = _plain(message)
    if not isinstance(fields, Mapping):
        return fields
    lists = [name for name in ("content", "tool_calls") if isinstance(fields.get(name), list | tuple)]
    return {**fields, **{name: list(map(_plain, fields[name])) for name in lists}}


def _read(number: int, message: Any) -> tuple[Literal["system", "user", "assistant"], list[Block]]:
    """A message's blocks are its content, then its `tool_calls`, then its reasoning."""
    fields = _fields(message)
    try:
        parsed = msgspec.convert(fields, _Message)
        if parsed.role == "tool":
            blocks = [Block("tool_result", tool_use_id=parsed.tool_call_id, content=fields.get("content"))]
        else:
            blocks = [*as_blocks(parsed.content), *map(_use, parsed.tool_calls or ()), *_reasoning(fields)]
        for block in blocks:
            block.result_blocks()
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"messages[{number}] is not an Anthropic or OpenAI chat message: {error}.") from None
    if parsed.role == "system" or parsed.role == "developer":
        return "system", blocks
    return "assistant" if parsed.role == "assistant" else "user", blocks


def _use(call: _ToolCall) -> Block:
    function = call.function or call.custom or _Function("")
    try:
        arguments = json.loads(function.arguments)
    except (TypeError, ValueError, RecursionError):  # models do write broken JSON, and a custom tool takes any text
        arguments = function.arguments or function.input
    signature = str(call.extra_content) if call.extra_content else None
    return Block("tool_use", id=call.id, name=function.name, input=arguments, signature=signature)


def _reasoning(fields: Mapping[str, Any]) -> list[Block]:
    given = [fields[name] for name in REASONING_FIELDS if fields.get(name)]
    return [Block("thinking", thinking=given[0] if isinstance(given[0], str) else "")] if given else []


def _changed(message: Any, changes: Changes) -> dict[str, Any] | None:
    """A changed copy, or None if nothing is left of the message."""
    fields = dict(_fields(message))
    content, calls = fields.get("content"), fields.pop("tool_calls", None) or ()
    if fields["role"] == "tool":
        return None if changes[0] is None else {**fields, "content": changes[0]}
    if isinstance(content, list):
        fields["content"] = changed_blocks(content, changes)
    elif content is not None and 0 in changes:
        fields["content"] = None
    first_call = len(as_blocks(content))
    if kept := [call for at, call in enumerate(calls, first_call) if at not in changes]:
        fields["tool_calls"] = kept
    if first_call + len(calls) in changes:
        fields = {name: value for name, value in fields.items() if name not in REASONING_FIELDS}
    return fields if fields.get("content") or kept else None
