"""Reads a provider's refusal of a request that is too large."""

import re
from typing import NamedTuple

STATUSES = (400, 413, 422)
LONGEST_ERROR = 5000
_STATUS = re.compile(r"(?:error code|status[ _]code)\W+(\d{3})\b", re.IGNORECASE)
_TOO_MANY_TOKENS = re.compile(
    r"context[ _](?:length|size|window|limit)[ _](?:(?:has been|was|is) )?exceed|maximum (?:context|prompt) length"
    r"|(?:exceed|longer than|larger than|too l\w+ for|overflows)[\w' ]{0,40}context[ _](?:length|size|window|limit)"
    r"|context length of only|(?:prompt|input)[ _](?:is )?too[ _]long|input tokens? (?:count \(\d+\) )?exceed",
    re.IGNORECASE,
)
_TOO_MANY_BYTES = re.compile(r"(?:request|entity|payload|content|body)[ _]too[ _]large", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"rate[ _]?limit|(?:per|a) (?:min|second|hour|day)|quota", re.IGNORECASE)
_NUMBER = r"(\d[\d,]{2,11})"
_TOKENS = re.compile(
    rf"n_prompt_tokens\W+{_NUMBER}|too long: {_NUMBER}|context limit: {_NUMBER}|(?:request|count) \({_NUMBER}"
    rf"|\({_NUMBER} (?:in the messages|of text input)|(?:resulted in|request has|contains at least) {_NUMBER}"
)
_WINDOW = re.compile(
    rf"n_ctx\W+{_NUMBER}|> {_NUMBER}|(?:size|allowed) \({_NUMBER}"
    rf"|(?:length is(?: only)?|limit of|length of(?: only)?) {_NUMBER}"
)


class Overflow(NamedTuple):
    """Zero means that the error does not say."""

    tokens: int = 0
    window: int = 0
    is_for_bytes: bool = False


def overflow_in(error: object, status: int = 0) -> Overflow | None:
    """Returns what an exception or a response's body says of the sizes. None if it is about something else.

    With no `status`, the error's own counts. One that came inside a stream has none, or 200.
    """
    text = error.decode(errors="replace") if isinstance(error, bytes) else f"{error} {getattr(error, 'body', '')}"
    said = _STATUS.search(text := text[:LONGEST_ERROR])
    status = status or getattr(error, "status_code", 0) or (int(said[1]) if said else 200)
    if status not in (200, *STATUSES) or _RATE_LIMIT.search(text):
        return None
    if not _TOO_MANY_TOKENS.search(text):
        return Overflow(is_for_bytes=True) if status == 413 or _TOO_MANY_BYTES.search(text) else None
    found = (pattern.search(text) for pattern in (_TOKENS, _WINDOW))
    tokens, window = (int(match[match.lastindex or 0].replace(",", "")) if match else 0 for match in found)
    return Overflow(tokens, window)
