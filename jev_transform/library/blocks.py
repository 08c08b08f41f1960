"""Anthropic's content blocks. Every other message format is read into them too."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

TEXTS = ("text", "input_text", "output_text")
THINKING = ("thinking", "redacted_thinking", "reasoning")
"""`reasoning` is an item of OpenAI's Responses API, which must be followed by the item that it led to."""
FILES = ("image", "document", "image_url", "input_audio", "file", "input_image", "input_file", "audio", "video")

Changes = Mapping[int, str | None]
"""By a block's position in its message: the text that stands in for a result, or None to leave the block out."""


class Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    data: Any = None
    """Reasoning that the provider has encrypted."""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    """A string or more blocks in a `tool_result`; the provider's own tools put anything here."""
    is_error: bool | None = None
    status: str | None = None
    """A result that is `running` leaves its call open for more results. `failed` is the same as `is_error`."""
    source: Any = None
    """The JSON of a file, or of a block that we do not understand."""

    def result_blocks(self) -> Sequence["Block"]:
        """Raises `msgspec.ValidationError` for a result whose content is not text or blocks."""
        return read_blocks(self.content) if self.type == "tool_result" else ()


class _Typed(Struct):
    type: str


def as_blocks(content: str | Sequence[Block] | None) -> Sequence[Block]:
    return [Block("text", text=content)] if isinstance(content, str) else content or ()


def read_blocks(content: Any) -> Sequence[Block]:
    """The blocks of a content field that is plain JSON. Raises `msgspec.ValidationError` if it is something else."""
    if content is None or isinstance(content, str):
        return as_blocks(content)
    kinds = msgspec.convert(content, list[_Typed])
    return [_read_block(kind.type, fields) for kind, fields in zip(kinds, content, strict=True)]


def changed_blocks(content: Sequence[Any], changes: Changes) -> list[Any]:
    """The caller's own blocks, with the changes made in copies."""
    return [
        {**block, "content": changes[at]} if at in changes else block
        for at, block in enumerate(content)
        if changes.get(at, "") is not None
    ]


def _read_block(kind: str, fields: Mapping[str, Any]) -> Block:
    if kind in TEXTS:
        return Block("text", text=msgspec.convert(fields.get("text", ""), str))
    if kind in ("tool_use", "tool_result", "thinking", "redacted_thinking"):
        return msgspec.convert(fields, Block)
    return Block(kind, source=fields["source"] if kind in FILES and "source" in fields else fields)
