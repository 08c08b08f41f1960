"""Reads and changes LangChain's messages.

A reply's blocks are its content, then its calls, then the reasoning that some providers keep in `additional_kwargs`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from jev_transform.formats.blocks import Block, Changes, plain, read_blocks, stand_in
from jev_transform.formats.reader import Format
from jev_transform.formats.responses import read_reasoning
from jev_transform.formats.sizes import tokens_of
from jev_transform.formats.steps import Aside, Row
from jev_transform.formats.usage import cache_life_written
from jev_transform.transcript.messages import Usage

CALL_COPIES = ("tool_use", "tool_call", "function_call", "custom_tool_call")
"""A reply's content repeats its calls, in blocks of these types."""


def _read(number: int, message: Any) -> Row | Aside:
    if not isinstance(message, BaseMessage):
        raise TypeError(f"it is a {type(message).__name__}")
    content = plain(message.content if isinstance(message.content, str) else _blocks(message))
    if isinstance(message, ToolMessage):
        failed = message.status == "error"
        return Row(
            number, "user", [Block("tool_result", tool_use_id=message.tool_call_id, content=content, is_error=failed)]
        )
    if isinstance(message, SystemMessage):
        return Aside(sum(map(tokens_of, read_blocks(content))), is_system=True)
    if not isinstance(message, AIMessage):
        return Row(number, "user", read_blocks(content))
    uses = [
        Block("tool_use", id=call["id"] or "", name=call["name"] or "", input=plain(call["args"]))
        for call in _calls(message)
    ]
    blocks = [*map(_reply_block, plain(_blocks(message))), *uses, *_reasoning_beside(message)]
    return Row(number, "assistant", blocks, usage=_usage(message))


def _blocks(message: BaseMessage) -> list[dict[str, Any]]:
    content = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]


def _calls(message: AIMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls]


def _reply_block(fields: dict[str, Any]) -> Block:
    if fields.get("type") in CALL_COPIES:
        # An empty text holds the copy's place. Only OpenAI's items have an id beside that of their call.
        return Block("text", signature=fields.get("id") if "call_id" in fields else None)
    if fields.get("type") != "reasoning":
        return read_blocks([fields])[0]
    block = read_reasoning(fields)
    block.thinking = block.thinking or str(fields.get("reasoning", ""))
    return block


def _reasoning_beside(message: AIMessage) -> list[Block]:
    beside = message.additional_kwargs
    if any(beside[name] and (name == "reasoning" or "signature" in name) for name in beside):
        # These refer to the calls in ways of their own, so the reply is never taken apart.
        return [Block("reasoning"), Block("signed")]
    return [Block("thinking", thinking=str(beside["reasoning_content"]))] if beside.get("reasoning_content") else []


def _usage(message: AIMessage) -> Usage | None:
    usage = message.usage_metadata
    if not usage or not usage["input_tokens"]:
        return None
    details = usage.get("input_token_details", {})
    cached, life = details.get("cache_read") or 0, cache_life_written(details)
    return Usage(prompt=usage["input_tokens"], cached=cached, output=usage["output_tokens"], cache_life_s=life)


def _rewrite(messages: Sequence[Any], changes: Mapping[int, Changes]) -> list[Any]:
    edited = (_changed(each, changes[at]) if at in changes else each for at, each in enumerate(messages))
    return [message for message in edited if message is not None]


def _changed(message: AIMessage | ToolMessage, changes: Changes) -> BaseMessage | None:
    if isinstance(message, AIMessage):
        return _reply_without(message, changes)
    if changes[0] is None:
        return None
    return message.model_copy(update={"content": stand_in(changes[0], _blocks(message))})


def _reply_without(message: AIMessage, gone: Changes) -> AIMessage | None:
    blocks, calls = _blocks(message), _calls(message)
    kept_calls = [call for at, call in enumerate(calls, len(blocks)) if at not in gone]
    lost_ids = {call["id"] for call in calls} - {call["id"] for call in kept_calls}
    content = [
        block
        for at, block in enumerate(blocks)
        if at not in gone and not (block["type"] in CALL_COPIES and block.get("call_id", block.get("id")) in lost_ids)
    ]
    if not (kept_calls or any(block["type"] != "text" or block["text"] for block in content)):
        return None
    if any(block["type"] == "reasoning" for at, block in enumerate(blocks) if at in gone):
        content = list(map(_without_item_id, content))
    stale = {"tool_calls", "reasoning_content"} if len(blocks) + len(calls) in gone else {"tool_calls"}
    update = {
        "content": message.content if isinstance(message.content, str) else content,
        "tool_calls": [call for call in message.tool_calls if call in kept_calls],
        "invalid_tool_calls": [call for call in message.invalid_tool_calls if call in kept_calls],
        "additional_kwargs": {name: value for name, value in message.additional_kwargs.items() if name not in stale},
    }
    return message.model_copy(update=update)


def _without_item_id(block: dict[str, Any]) -> dict[str, Any]:
    """With its id, OpenAI would demand the reasoning that led to the item."""
    if block["type"] == "text" or "call_id" in block:
        return {name: value for name, value in block.items() if name != "id"}
    if "item_id" in block.get("extras", ()):  # LangChain's own form of a call keeps the id here.
        return {**block, "extras": {name: value for name, value in block["extras"].items() if name != "item_id"}}
    return block


MESSAGES = Format("a LangChain message that we can read", _read, _rewrite)
