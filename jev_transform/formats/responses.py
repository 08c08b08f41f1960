"""The items of OpenAI's Responses API, apart from messages, which `chat` reads. Each item is one block."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from jev_transform.formats.blocks import Block, Changes, fields_of, stand_in
from jev_transform.formats.chat import parsed
from jev_transform.formats.sizes import media_in, tokens_of
from jev_transform.formats.steps import Aside, Row

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
ANSWERS = ("_output", "_response")
"""How the types end of the items that a program sends back to the model."""
NO_ID = "__fake_id__"
"""The Agents SDK gives this id to every item of a model that has none."""


class _Call(Struct):
    call_id: str
    name: str
    arguments: Any = None
    input: Any = None
    id: str | None = None


class _Output(Struct):
    call_id: str
    output: str | list[Any]


class _Text(Struct):
    text: str = ""


class _Reasoning(Struct):
    summary: list[_Text] | None = None
    content: list[_Text] | None = None
    encrypted_content: str | None = None
    id: str | None = None


def is_item(fields: Any) -> bool:
    kind = _type_of(fields) if isinstance(fields, dict) else None
    return isinstance(kind, str) and kind != "message" and not ("role" in fields and "content" in fields)


def _type_of(fields: dict[str, Any]) -> Any:
    """A reference to a stored item may leave its type out."""
    return fields.get("type") or ("item_reference" if fields.keys() <= {"id", "type"} and "id" in fields else None)


def read(number: int, fields: dict[str, Any]) -> Row | Aside:
    kind = _type_of(fields)
    if kind in OUTPUTS and fields.get("call_id"):
        output = msgspec.convert(fields, _Output)
        block = Block("tool_result", tool_use_id=output.call_id, content=output.output, status="repeatable")
        return Row(number, "user", [block])
    if kind in CALLS:
        call = msgspec.convert(fields, _Call)
        given = parsed(call.arguments) if kind == "function_call" else call.input
        signature = None if call.id == NO_ID else call.id
        block = Block("tool_use", id=call.call_id, name=call.name, input=given, signature=signature)
    elif kind == "reasoning":
        block = read_reasoning(fields)
    elif kind.endswith(ANSWERS) or "role" in fields:
        return Aside(tokens_of(Block(kind, source=fields)), tuple(media_in(fields)))
    else:
        # Under a type of its own, since a stray `text` or `tool_use` must not be taken for a block that we know.
        block = Block(kind if kind.endswith("_call") else f"{kind} item", source=fields)
    return Row(number, "assistant", [block], is_item=True)


def read_reasoning(fields: Any) -> Block:
    item = msgspec.convert(fields, _Reasoning)
    text = "\n".join(part.text for part in [*(item.summary or ()), *(item.content or ())])
    return Block("reasoning", thinking=text, signature=item.id, data=item.encrypted_content)


def changed(item: dict[str, Any], changes: Changes) -> dict[str, Any] | None:
    """Returns a changed copy, or None if the item goes."""
    return None if changes[0] is None else {**item, "output": stand_in(changes[0], item["output"], "input_text")}


def detach_from_lost_reasoning(items: Sequence[Any], edited: list[Any], removals: Sequence[int]) -> None:
    """Takes the ids off the rest of a reply whose reasoning has gone. With them, OpenAI would demand it back."""
    for start in removals:
        if fields_of(items[start]).get("type") != "reasoning":
            continue
        for at in range(start + 1, len(items)):
            fields = fields_of(items[at])
            if fields.get("type") not in CALLS and fields.get("role") != "assistant":
                break
            if edited[at] is not None and "id" in fields:
                edited[at] = {name: value for name, value in fields_of(edited[at]).items() if name != "id"}
