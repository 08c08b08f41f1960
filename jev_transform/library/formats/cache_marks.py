"""The fields with which a program marks where the provider's cached prefix ends. A cut must not lose them."""

from typing import Any

from jev_transform.library.formats.plain import fields_of

MARKS = ("cache_control", "prompt_cache_breakpoint")


def marks_in(content: Any) -> dict[str, Any]:
    """The last mark on these blocks, or on the blocks inside a result among them."""
    marks: dict[str, Any] = {}
    for block in map(fields_of, content) if isinstance(content, list | tuple) else ():
        if block.get("type") == "tool_result":
            marks |= marks_in(block.get("content"))
        for name in MARKS:
            if block.get(name):
                marks[name] = block[name]
    return marks


def stand_in(text: str, content: Any, block_type: str = "text") -> Any:
    """What replaces a result's content: the text, in a block if it has to carry the content's mark."""
    marks = marks_in(content)
    return [{"type": block_type, "text": text, **marks}] if marks else text
