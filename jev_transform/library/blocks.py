"""Anthropic's content blocks. Other chat formats are read into them too."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

THINKING = ("thinking", "redacted_thinking")
FILES = ("image", "document", "image_url", "input_audio", "file")

Changes = Mapping[int, str | None]
"""By a block's position in its message: the text that stands in for a result, or None to leave the block out."""


class Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    """A string or more blocks in a `tool_result`; the provider's own tools put anything here."""
    is_error: bool | None = None

    def result_blocks(self) -> Sequence["Block"]:
        """Raises `msgspec.ValidationError` for a result whose content is not text or blocks."""
        return as_blocks(msgspec.convert(self.content, _Content)) if self.type == "tool_result" else ()


_Content = str | list[Block] | None


def as_blocks(content: str | Sequence[Block] | None) -> Sequence[Block]:
    return [Block("text", text=content)] if isinstance(content, str) else content or ()


def changed_blocks(content: Sequence[Any], changes: Changes) -> list[Any]:
    """The caller's own blocks, with the changes made in copies."""
    return [
        {**block, "content": changes[at]} if at in changes else block
        for at, block in enumerate(content)
        if changes.get(at, "") is not None
    ]
