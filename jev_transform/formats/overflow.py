"""Reads a provider's refusal of a request that is too large."""

import re
from typing import NamedTuple

_IS_ABOUT_SIZE = re.compile(
    r"context[ _](?:length|size|window|limit)|prompt is too long|input is too long|input tokens? (?:count|exceed)",
    re.IGNORECASE,
)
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

    tokens: int
    window: int


def overflow_in(error: object) -> Overflow | None:
    """Returns what an exception or a response's body says of the sizes. None if it is about something else."""
    text = (error.decode(errors="replace") if isinstance(error, bytes) else f"{error} {getattr(error, 'body', '')}")[
        :5000
    ]
    if not _IS_ABOUT_SIZE.search(text):
        return None
    found = (pattern.search(text) for pattern in (_TOKENS, _WINDOW))
    return Overflow(*(int(match[match.lastindex or 0].replace(",", "")) if match else 0 for match in found))
