"""Anthropic's content blocks. Every other message format is read into them too."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

TEXTS = ("text", "input_text", "output_text")
THINKING = ("thinking", "redacted_thinking", "reasoning")
"""`reasoning` is an item of OpenAI's Responses API, which must be followed by the item that it led to."""
FILES = ("image", "document", "image_url", "input_audio", "file", "input_image", "input_file", "audio", "video")

ATTACHED = (*FILES, "search_result", "tool_reference")
"""What a result may hold beside text and still be cut. Any other block stays as it is."""

Changes = Mapping[int, str | None]
"""By a block's position in its message: the new text of a result or a report, or None to leave the block out."""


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
    """A result that is `running` leaves its call open for more results. `failed` is the same as `is_error`.

    Ours is `repeatable`, for an output of the Responses API, which needs no open call in the list.
    """
    source: Any = None
    """The JSON of a file, or of a block that we do not understand."""

    def result_blocks(self) -> Sequence["Block"]:
        """Returns a result's blocks. Raises `msgspec.ValidationError` if it holds something else."""
        return read_blocks(self.content) if self.type == "tool_result" else ()


class _Typed(Struct):
    type: str


def as_blocks(content: str | Sequence[Block] | None) -> Sequence[Block]:
    return [Block("text", text=content)] if isinstance(content, str) else content or ()


def read_blocks(content: Any) -> Sequence[Block]:
    """Returns the blocks of a content field that is plain JSON.

    Raises `msgspec.ValidationError` if it is something else.
    """
    if content is None or isinstance(content, str):
        return as_blocks(content)
    kinds = msgspec.convert(content, list[_Typed])
    return [_read_block(kind.type, fields) for kind, fields in zip(kinds, content, strict=True)]


def changed_blocks(content: Sequence[Any], changes: Changes) -> list[Any]:
    """Returns the caller's own blocks, with the changes made in copies."""
    return [
        {**block, "text" if block["type"] in TEXTS else "content": changes[at]} if at in changes else block
        for at, block in enumerate(content)
        if changes.get(at, "") is not None
    ]


def _read_block(kind: str, fields: Mapping[str, Any]) -> Block:
    if kind in TEXTS:
        return Block("text", text=msgspec.convert(fields.get("text", ""), str))
    if kind in ("tool_use", "tool_result", "thinking", "redacted_thinking"):
        return msgspec.convert(fields, Block)
    return Block(kind, source=fields["source"] if kind in FILES and "source" in fields else fields)


def plain(value: Any) -> Any:
    """Returns a copy made of dicts and lists, which the caller's later changes do not reach. The strings are shared."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.model_dump(exclude_none=True, by_alias=True) if hasattr(value, "model_dump") else value


def fields_of(value: Any) -> dict[str, Any]:
    """Returns a message or a block as a dict. It may be the caller's own, so it must not be changed."""
    return value if isinstance(value, dict) else plain(value)


MARKS = ("cache_control", "prompt_cache_breakpoint")


def marks_in(content: Any) -> dict[str, Any]:
    """Returns the last mark on these blocks, or on the blocks inside a result among them."""
    marks: dict[str, Any] = {}
    for block in map(fields_of, content) if isinstance(content, list | tuple) else ():
        if block.get("type") == "tool_result":
            marks |= marks_in(block.get("content"))
        for name in MARKS:
            if block.get(name):
                marks[name] = block[name]
    return marks


def stand_in(text: str, content: Any, block_type: str = "text") -> Any:
    """Returns what replaces a result's content: the text, with the content's mark and its unknown blocks."""
    if isinstance(content, str):
        return text
    unknown = unknown_in(content)
    marks = {} if marks_in(unknown) else marks_in(content)
    return [{"type": block_type, "text": text, **marks}, *unknown] if marks or unknown else text


def unknown_in(content: Any) -> list[Any]:
    blocks = content if isinstance(content, list | tuple) else ()
    return [block for block in blocks if fields_of(block).get("type") not in TEXTS + ATTACHED]
