"""Measures the blocks that are not plain text: files, encrypted reasoning, and whatever we do not understand."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jev_transform.formats.blocks import FILES, MARKS, Block
from jev_transform.transcript.messages import ATTACHMENT_TOKENS, CHARS_PER_TOKEN, Media, strings_in, tokens_in

ENCRYPTION_OVERHEAD_CHARS = 800
ENCRYPTED_CHARS_PER_TOKEN = 6
"""Both are fitted to the reasoning tokens that OpenAI reported in the recorded sessions."""

_DATA_URL = re.compile(r"data:([\w.+-]{1,50}/[\w.+-]{1,100})[^,]{0,100},")
_DATA_FIELDS = ("data", "base64", "file_data")


def media_of(block: Block) -> Media:
    """Returns the type, the size and a hash of a block that is attached to a message or a result."""
    content = (
        {name: value for name, value in block.source.items() if name not in MARKS}
        if isinstance(block.source, dict)
        else {}
    )
    encoded = json.dumps(content, sort_keys=True, default=repr).encode()
    return replace(_measured(block), digest=hashlib.sha256(encoded).hexdigest()[:16])


def _measured(block: Block) -> Media:
    source = block.source if isinstance(block.source, Mapping) else {}
    if block.type not in FILES or source.get("type") in ("text", "content"):
        return Media("text/plain", tokens_of(block) * CHARS_PER_TOKEN)
    # OpenAI's chat format nests the fields under the block's own type.
    fields = nested if isinstance(nested := source.get(block.type), Mapping) else source
    if inline := media_in(fields):
        return inline[0]
    mime = fields.get("media_type") or fields.get("mime_type") or ("image/*" if "image" in block.type else "")
    data = next((fields[name] for name in _DATA_FIELDS if isinstance(fields.get(name), str | bytes)), "")
    return Media(str(mime), len(data) if isinstance(data, str) else len(data) * 4 // 3)


def media_in(fields: Mapping[str, Any]) -> list[Media]:
    """Returns the files that stand anywhere in an item as `data:` URLs."""
    return [Media(url[1], len(text) - url.end()) for text in strings_in(dict(fields)) if (url := _DATA_URL.match(text))]


def tokens_of(block: Block) -> int:
    """Returns the size of a block that we do not understand, such as the result of a tool that the provider ran."""
    if block.type == "image_generation_call":
        return ATTACHMENT_TOKENS
    tokens, pending = 0, [block.text, block.input, block.content, block.source]
    while pending:
        value: Any = pending.pop()
        if isinstance(value, str):
            tokens += ATTACHMENT_TOKENS if _DATA_URL.match(value) else tokens_in(value)
        elif isinstance(value, Mapping) and value.get("type") == "base64":
            tokens += ATTACHMENT_TOKENS
        elif isinstance(value, Mapping | list):
            pending.extend(value.values() if isinstance(value, Mapping) else value)
    return tokens


def encrypted_tokens(block: Block) -> int:
    size = len(block.data) if isinstance(block.data, str) else 0
    return max(0, size - ENCRYPTION_OVERHEAD_CHARS) // ENCRYPTED_CHARS_PER_TOKEN
