"""Reads the token usage that a provider reports, in the shapes of the Anthropic and OpenAI SDKs."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jev_transform.conversation.transcript import Usage
from jev_transform.errors import InputError
from jev_transform.library.formats.plain import plain

_Count = Annotated[int, Meta(ge=0)] | None


class _Details(Struct):
    cached_tokens: _Count = None


class _Reported(Struct):
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    """Anthropic leaves these two out of `input_tokens`. OpenAI's counts include what was cached."""
    input_tokens_details: _Details | None = None
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    prompt_tokens_details: _Details | None = None


def read_usage(usage: object) -> Usage | None:
    """None where nothing was reported. Some streams report a count of 0, which means the same."""
    if usage is None:
        return None
    try:
        given = msgspec.convert(plain(usage), _Reported)
    except msgspec.ValidationError as error:
        raise InputError(f"usage is not the `usage` of an Anthropic or OpenAI response: {error}.") from None
    if given.input_tokens is None and given.prompt_tokens is None:
        raise InputError("usage has neither `input_tokens` nor `prompt_tokens`. Pass the response's `usage` field.")
    read_apart, written = given.cache_read_input_tokens or 0, given.cache_creation_input_tokens or 0
    prompt = given.prompt_tokens or (given.input_tokens or 0) + read_apart + written
    details = given.input_tokens_details or given.prompt_tokens_details or _Details()
    cached, output = read_apart or details.cached_tokens or 0, given.output_tokens or given.completion_tokens or 0
    return Usage(prompt=prompt, cached=cached, output=output) if prompt else None
