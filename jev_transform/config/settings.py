"""Every setting, with its default. A field's name, in capitals after `JEV_`, is its variable."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_type_hints

import msgspec
from msgspec import Meta, Struct

Mode = Literal["careful", "room", "eager"]
Strength = Literal["gentle", "normal", "strong"]

_Switch = Annotated[bool, Meta(description="1 or 0")]
_Count = Annotated[int, Meta(ge=0, le=10**9, description="a whole number, 0 or more")]
_Positive = Annotated[int, Meta(ge=1, le=10**9, description="a whole number, 1 or more")]

USUALLY_PINNED = 6
KEY_VARIABLES = ("TYPESAFE_API_KEY", "OPENJEV_API_KEY", "OPENROUTER_API_KEY", "JEFF_API_KEY", "JEV_API_KEY")
_SWITCH_WORDS = {"yes": "1", "on": "1", "no": "0", "off": "0"}


class Settings(Struct, frozen=True, kw_only=True):
    provider: str = ""
    """Who judges. Checked when the judge is chosen, since a bad one means no judge at all."""
    model: str = ""
    base_url: str = ""
    mode: Annotated[Mode, Meta(description="careful, room or eager")] = "careful"
    strength: Annotated[Strength, Meta(description="gentle, normal or strong")] = "normal"
    compaction_disabled: _Switch = False
    compaction_debug: _Switch = False
    compaction_threshold: _Count = 15_000
    """Estimated context tokens below which nothing is cut."""
    preserve_recent: _Count | None = None
    """Newest messages that are never touched. Unless the user sets it, the last resort may reach into them."""
    keep_threshold: Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")] = 0.5
    """Least probability for a call or result to stay."""
    truncate_head_chars: _Count = 300
    protect: str = ""
    """Comma-separated globs of tool names and paths that are never cut."""
    context_limit: _Positive | None = None
    cache_ttl_s: _Count | None = None
    shape: _Switch = False
    """Shorten repetitive results before they are first sent."""
    timeout_ms: _Positive = 10_000
    total_timeout_ms: _Positive = 30_000
    max_concurrent: _Positive = 4
    state_include_text: _Switch = True
    max_state_tokens: _Positive = 25_000
    max_request_tokens: _Positive = 30_000
    keys: Mapping[str, str] = {}
    """API keys, by the name of their variable."""

    @property
    def pinned(self) -> int:
        return USUALLY_PINNED if self.preserve_recent is None else self.preserve_recent

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in VARIABLES.values())})"


VARIABLES = {f"JEV_{name.upper()}": name for name in Settings.__struct_fields__ if name != "keys"}


def parse_settings(values: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """The settings that these variables give, and one complaint for each bad value."""
    given = {name: value.strip() for name, value in values.items() if value.strip()}
    fields: dict[str, object] = {"keys": {name: given[name] for name in KEY_VARIABLES if name in given}}
    complaints = []
    types = get_type_hints(Settings, include_extras=True)
    for variable, name in VARIABLES.items():
        if variable not in given:
            continue
        try:
            fields[name] = _convert(given[variable], types[name])
        except msgspec.ValidationError:
            # A mistyped privacy switch must not send more than the user meant to.
            fields[name] = False if name == "state_include_text" else getattr(Settings(), name)
            using = "0" if fields[name] is False else fields[name] or "the default"
            complaints.append(f"{variable} accepts {_accepted(types[name])}; using {using}.")
    return msgspec.structs.replace(Settings(), **fields), complaints


def _convert(text: str, annotation: object) -> object:
    if annotation is str:
        return text
    word = f"0{text}" if text.startswith(".") else text.lower()
    word = _SWITCH_WORDS.get(word, word) if annotation is _Switch else word
    return msgspec.convert(word, annotation, strict=False)


def _accepted(annotation: object) -> str:
    schema = msgspec.json.schema(annotation)
    return str(schema.get("anyOf", [schema])[0]["description"])
