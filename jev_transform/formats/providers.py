"""The message formats of the providers' APIs. They never clash, so each message is read by its own shape."""

from collections.abc import Mapping, Sequence
from typing import Any

from jev_transform.formats import chat, responses
from jev_transform.formats.blocks import Changes, fields_of, plain
from jev_transform.formats.mending import mended
from jev_transform.formats.reader import Format
from jev_transform.formats.steps import Aside, Row


def _read(number: int, message: Any) -> Row | Aside:
    fields = plain(message)
    return responses.read(number, fields) if responses.is_item(fields) else chat.read(number, fields)


def _rewrite(messages: Sequence[Any], changes: Mapping[int, Changes]) -> list[Any]:
    edited = list(messages)
    removals = []
    for at, own in changes.items():
        fields = fields_of(messages[at])
        if responses.is_item(fields):
            edited[at] = responses.changed(fields, own)
        else:
            edited[at] = chat.changed(fields, own)
        if None in own.values():
            removals.append(at)
    if not removals:
        return edited
    removals.sort()
    responses.detach_from_lost_reasoning(messages, edited, removals)
    return mended(messages, edited, changes, removals)


PROVIDERS = Format("an Anthropic or OpenAI message", _read, _rewrite, cuts_reports=True)
