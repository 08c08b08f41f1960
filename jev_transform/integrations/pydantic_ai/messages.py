"""Reads and changes pydantic-ai's messages.

A response has one block for each part. A request's blocks are its tool results, and then what the user said.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    ERROR_OUTCOMES,
    BinaryContent,
    CachePoint,
    FilePart,
    ModelRequest,
    ModelResponse,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from jev_transform.formats.blocks import Block, Changes, plain, read_blocks
from jev_transform.formats.chat import parsed
from jev_transform.formats.reader import Format
from jev_transform.formats.sizes import tokens_of
from jev_transform.formats.steps import Row
from jev_transform.transcript.messages import Usage


def results_in(request: ModelRequest) -> list[ToolReturnPart[Any, Any]]:
    return [part for part in request.parts if isinstance(part, ToolReturnPart)]


def _read(number: int, message: Any) -> Row:
    if isinstance(message, ModelResponse):
        spent, time = message.usage, int(message.timestamp.timestamp() * 1000)
        usage = Usage(prompt=spent.input_tokens, cached=spent.cache_read_tokens, output=spent.output_tokens)
        return Row(
            number,
            "assistant",
            list(map(_reply_block, message.parts)),
            time=time,
            usage=usage if usage.prompt else None,
        )
    if not isinstance(message, ModelRequest):
        raise TypeError(f"it is a {type(message).__name__}")
    prompts = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
    said = [each for content in prompts for each in ([content] if isinstance(content, str) else content)]
    blocks = read_blocks([_content(each) for each in said if not isinstance(each, CachePoint)])
    others = [_unknown(part) for part in message.parts if not isinstance(part, UserPromptPart | ToolReturnPart)]
    return Row(number, "user", [*map(_result, results_in(message)), *blocks], aside_tokens=sum(map(tokens_of, others)))


def _reply_block(part: object) -> Block:
    if isinstance(part, TextPart):
        return Block("text", text=part.content, signature=part.id)
    if isinstance(part, ToolCallPart):
        signature = part.id or ("signed" if part.provider_details else None)
        return Block(
            "tool_use", id=part.tool_call_id, name=part.tool_name, input=plain(parsed(part.args)), signature=signature
        )
    if isinstance(part, ThinkingPart) and (part.id or "").startswith("rs_"):
        return Block("reasoning", thinking=part.content, signature=part.id, data=part.signature)
    if isinstance(part, ThinkingPart):
        return Block("thinking", thinking=part.content, signature=part.signature)
    return read_blocks([_content(part.content)])[0] if isinstance(part, FilePart) else _unknown(part)


def _unknown(part: object) -> Block:
    return Block("other", source=plain([getattr(part, name, None) for name in ("content", "args")]))


def _result(part: ToolReturnPart[Any, Any]) -> Block:
    content = [_content(part.model_response_str(wrap_if_error=False)), *map(_content, part.files)]
    if part.tool_kind:  # The framework reads such a result back, to know which tools and capabilities are loaded.
        content.append({"type": "tool_reference"})
    return Block("tool_result", tool_use_id=part.tool_call_id, content=content, is_error=part.outcome in ERROR_OUTCOMES)


def _content(item: object) -> dict[str, Any]:
    """A text or a file, as one of Anthropic's blocks."""
    if isinstance(item, str | TextContent):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    if isinstance(item, BinaryContent):
        return {"type": "file", "source": {"media_type": item.media_type, "data": item.data}}
    return {"type": "image" if getattr(item, "kind", "") == "image-url" else "file", "source": {}}


def _rewrite(messages: Sequence[Any], changes: Mapping[int, Changes]) -> list[Any]:
    edited = []
    for at, message in enumerate(messages):
        if at not in changes:
            edited.append(message)
        elif parts := (_reply_parts if isinstance(message, ModelResponse) else _request_parts)(message, changes[at]):
            edited.append(replace(message, parts=parts))
    return edited


def _reply_parts(response: Any, gone: Changes) -> list[Any]:
    parts = [part for at, part in enumerate(response.parts) if at not in gone]
    if not any(isinstance(response.parts[at], ThinkingPart) for at in gone):
        return parts
    # With their ids, OpenAI would demand the reasoning that led to these parts.
    return [replace(part, id=None) if isinstance(part, TextPart | ToolCallPart) else part for part in parts]


def _request_parts(request: Any, changes: Changes) -> list[Any]:
    texts = {id(part): changes[at] for at, part in enumerate(results_in(request)) if at in changes}
    kept = [part for part in request.parts if texts.get(id(part), "") is not None]
    return [replace(part, content=texts[id(part)]) if id(part) in texts else part for part in kept]


MESSAGES = Format("a pydantic-ai message that we can read", _read, _rewrite)
