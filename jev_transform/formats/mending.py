"""Mends a list of messages after blocks were taken out: cache marks stay, and roles that alternated still do."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from jev_transform.formats.blocks import THINKING, Changes, fields_of, marks_in
from jev_transform.formats.responses import OUTPUTS


def mended(
    messages: Sequence[Any], edited: list[Any], changes: Mapping[int, Changes], removals: Sequence[int]
) -> list[Any]:
    """Returns the messages that are left, with their cache marks in place and their roles in order.

    `edited` has None where a message has gone. `removals` lists, in order, the messages that have lost a block.
    """
    for at in removals:
        for position, marks in _lost_marks(fields_of(messages[at]), changes[at]):
            blocks_before = position - sum(text is None for each, text in changes[at].items() if each < position)
            _move_marks(marks, edited, at, blocks_before, _text_type(messages[at]))
    start = None
    for at in (at for at in removals if edited[at] is None):
        start = at if start is None else start
        if at + 1 < len(edited) and edited[at + 1] is not None:
            _close_gap(messages, edited, start - 1, at + 1)
            start = None
    return [message for message in edited if message is not None]


def _lost_marks(message: dict[str, Any], changes: Changes) -> list[tuple[int, dict[str, Any]]]:
    content = message.get("output", message.get("content"))
    if not isinstance(content, list | tuple):
        return []
    if message.get("role") in ("user", "assistant"):
        gone = [at for at, text in sorted(changes.items()) if text is None and at < len(content)]
        return [(at, marks) for at in gone if (marks := marks_in([content[at]]))]
    return [(0, marks)] if (marks := marks_in(content)) else []


def _text_type(message: Any) -> str:
    return "text" if "role" in fields_of(message) else "input_text"


def _move_marks(marks: dict[str, Any], edited: list[Any], start: int, blocks_before: int, text_type: str) -> None:
    """Puts the marks on the last block that can hold them, among those that stand before the place of the lost one."""
    for at in range(start, -1, -1):
        message = {} if edited[at] is None else fields_of(edited[at])
        field = "output" if message.get("type") in OUTPUTS else "content"
        if text_type == "input_text" and field == "content" and message.get("role") in (None, "assistant"):
            continue  # In the Responses API, only what the program wrote can hold a mark.
        blocks = _blocks(message.get(field), text_type)
        for position in reversed(range(blocks_before if at == start else len(blocks))):
            if (block := fields_of(blocks[position])).get("type") not in THINKING:
                blocks[position] = {**block, **marks, **marks_in([block])}
                edited[at] = {**message, field: blocks}
                return


def _close_gap(messages: Sequence[Any], edited: list[Any], before: int, after: int) -> None:
    """Joins the two messages around a gap into the later one, if the gap has left them side by side in one role."""
    if before < 0:
        return
    first, second = fields_of(edited[before]), fields_of(edited[after])
    if first.get("role") != second.get("role") or first.get("role") not in ("user", "assistant"):
        return
    roles = [fields_of(message).get("role") for message in messages[before : after + 1]]
    alternated = all("assistant" in pair or pair == ("tool", "tool") for pair in pairwise(roles))
    alternated = alternated and None not in roles and ("assistant", "assistant") not in pairwise(roles)
    if alternated and (joined := _joined(first, second)):
        edited[before], edited[after] = None, joined


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any] | None:
    """None if one message cannot say what both do, as when they are from users with different names."""
    if first.get("name") != second.get("name"):
        return None
    texts = [each.get("content") or "" for each in (first, second)]
    # Many chat templates take only a string, so two strings stay one.
    is_plain = all(isinstance(each, str) for each in texts)
    content = "\n\n".join(filter(None, texts)) if is_plain else _blocks(texts[0]) + _blocks(texts[1])
    joined = {**first, **second, "content": content}
    for name in (first.keys() & second.keys()) - {"content", "role", "name", "type", "id"}:
        both = isinstance(first[name], str | list) and type(first[name]) is type(second[name])
        joined[name] = first[name] + second[name] if both else second[name] or first[name]
    return joined


def _blocks(content: Any, text_type: str = "text") -> list[Any]:
    return [{"type": text_type, "text": content}] if content and isinstance(content, str) else list(content or ())
