"""Reads what a provider reports of a request, and what a request asks of the provider's cache."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from jev_transform.errors import InputError
from jev_transform.formats.blocks import plain
from jev_transform.provider.model import seconds_in
from jev_transform.transcript.messages import Usage

_Count = Annotated[int, Meta(ge=0)] | None


class _Details(Struct):
    cached_tokens: _Count = None


class Reported(Struct):
    """The `usage` of an Anthropic or OpenAI response."""

    type: str | None = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    """Anthropic leaves these two out of `input_tokens`. OpenAI's counts include what was cached."""
    cache_creation: dict[str, object] | None = None
    iterations: "list[Reported] | None" = None
    """The passes of Anthropic's own tool loop, of which the other fields are the sum."""
    input_tokens_details: _Details | None = None
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    prompt_tokens_details: _Details | None = None

    def usage(self) -> Usage | None:
        """Returns the counts of the last pass, or None for a count of 0, as some streams report."""
        last = next((each for each in reversed(self.iterations or ()) if each.type in (None, "message")), self)
        read_apart, written = last.cache_read_input_tokens or 0, last.cache_creation_input_tokens or 0
        prompt = last.prompt_tokens or (last.input_tokens or 0) + read_apart + written
        details = last.input_tokens_details or last.prompt_tokens_details or _Details()
        cached, output = read_apart or details.cached_tokens or 0, last.output_tokens or last.completion_tokens or 0
        life = cache_life_written(last.cache_creation or self.cache_creation or {})
        return Usage(prompt=prompt, cached=cached, output=output, cache_life_s=life) if prompt else None


def read_usage(usage: object) -> Usage | None:
    """Reads a response's usage, given as an object or a dict. Returns None if nothing was reported."""
    if usage is None:
        return None
    try:
        given = msgspec.convert(plain(usage), Reported)
    except msgspec.ValidationError as error:
        raise InputError(f"usage is not the `usage` of an Anthropic or OpenAI response: {error}.") from None
    if given.input_tokens is None and given.prompt_tokens is None:
        raise InputError("usage has neither `input_tokens` nor `prompt_tokens`. Pass the response's `usage` field.")
    return given.usage()


def cache_life_written(counts: Mapping[str, object]) -> int:
    """Returns the life of most of what was cached, from counts named like `ephemeral_1h_input_tokens`, or 0."""
    lives = (
        (count, seconds_in(name.removeprefix("ephemeral_").partition("_")[0]))
        for name, count in counts.items()
        if name.startswith("ephemeral_") and isinstance(count, int) and count > 0
    )
    return max(lives, default=(0, 0))[1]


def cache_life_asked(options: object, is_about_cache: bool = False) -> int:
    """Returns the longest life that is named under a key with "cache" in it, such as a `cache_control`'s, or 0."""
    if isinstance(options, str):
        return seconds_in(options) if is_about_cache else 0
    if isinstance(options, Mapping):
        fields = ((value, is_about_cache or "cache" in str(name)) for name, value in options.items() if name != "input")
        return max((cache_life_asked(*each) for each in fields), default=0)
    items = options if isinstance(options, list | tuple) else ()
    return max((cache_life_asked(each, is_about_cache) for each in items), default=0)
