"""Every setting, with its default. A field's name, in capitals after `JEV_`, is its variable."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

Mode = Literal["careful", "room", "eager"]
Strength = Literal["gentle", "normal", "strong"]
Withheld = Literal["user", "assistant", "inputs"]
Role = Literal["reads", "acts", "user", "instructions"]
Roles = tuple[tuple[str, Role], ...]
"""Patterns of tools' names, each with what such a tool is."""

_Switch = Annotated[bool, Meta(description="1 or 0")]
_Count = Annotated[int, Meta(ge=0, le=10**9, description="a whole number, 0 or more")]
_Positive = Annotated[int, Meta(ge=1, le=10**9, description="a whole number, 1 or more")]
_Tokens = Annotated[int, Meta(ge=0, le=10**9, description="a number of tokens, such as 200000 or 200k")]
_Limit = Annotated[int, Meta(ge=1, le=10**9, description="a number of tokens above 0, such as 200000 or 200k")]
_Size = Annotated[int, Meta(ge=0, le=10**15, description="a size, such as 5000, 5k or 500m")]
_Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
_Shape = Annotated[bool | Literal["jev"], Meta(description="1, 0 or jev")]
_Categories = Annotated[
    str,
    Meta(
        pattern=r"\A(?:none|(?:(?:user|assistant|inputs)\b[ ,]*)+)\Z",
        description="a comma-separated list of user, assistant and inputs, or none",
    ),
]
_Roles = Annotated[
    str,
    Meta(
        pattern=rf"\A(?:[^\s,=]+ *= *(?:{'|'.join(get_args(Role))})(?:[ ,]+|\Z))+\Z",
        description="a comma-separated list of TOOL=reads, TOOL=acts, TOOL=user or TOOL=instructions",
    ),
]
_VariableName = Annotated[str, Meta(pattern=r"\A[A-Za-z_]\w*\Z", description="the name of a variable, or none")]

USUALLY_PINNED = 6
SHORTEST_KEY = 8
NONE = "none"
"""Says "nothing" where an empty value would mean "unset"."""
KEY_VARIABLES = ("TYPESAFE_API_KEY", "OPENJEV_API_KEY", "OPENROUTER_API_KEY", "JEFF_API_KEY", "JEV_API_KEY")
_PASSWORD_IN_URL = re.compile(r"(?:://[^:/]*:(?=.*@)|password=)([^@&]+)")
_ROLE = re.compile(r"([^\s,=]+) *= *(\w+)")
_SWITCH_WORDS = {"yes": "1", "on": "1", "no": "0", "off": "0"}
_WHEN_MISTYPED: dict[str, object] = {
    "state_include_text": False,
    "memory": False,
    "withhold": ",".join(get_args(Withheld)),
    "api_key_env": NONE,
}
"""A mistake in one of these must not send more than the user meant to, so it does not give the default."""


class Settings(Struct, frozen=True, kw_only=True):
    provider: str = ""
    """Who judges. Checked when the judge is chosen, since a bad one means no judge at all."""
    model: str = ""
    base_url: str = ""
    typesafe_base_url: str = ""
    """The official SDK's variable, which has no `JEV_` before it."""
    api_key_env: _VariableName = ""
    """The variable that holds the key, in place of the provider's usual one. `none` sends no key."""
    mode: Annotated[Mode, Meta(description="careful, room or eager")] = "careful"
    strength: Annotated[Strength, Meta(description="gentle, normal or strong")] = "normal"
    compaction_disabled: _Switch = False
    compaction_debug: _Switch = False
    compaction_threshold: _Tokens = 15_000
    """Estimated context tokens below which nothing is cut."""
    min_cut_tokens: _Tokens = 2000
    """A cut that is made to save money must free this much."""
    trigger_ratio: _Share | None = None
    """The share of the model's window at which cutting starts. Unset, a cut is made whenever it pays."""
    preserve_recent: _Count | None = None
    """Newest messages that are never touched. Unless the user sets it, a deep cut may reach into them."""
    keep_threshold: _Share = 0.5
    """Least probability for a call or result to stay."""
    truncate_head_chars: _Size = 300
    protect: str = ""
    """Comma-separated globs of tool names and paths that are never cut."""
    tools: _Roles = ""
    """What the user says that some tools are. Read it through `roles`."""
    context_limit: _Limit | None = None
    budget: _Tokens = 0
    """The size that the user wants the context to stay under, however large the window. Zero means none."""
    fold: _Switch = True
    """Fold old steps into a record, where the host would otherwise summarise or the budget be passed."""
    memory: _Switch = True
    """Store the text that a summary would put out of reach, so that it can still be recalled."""
    cache_ttl_s: _Count | None = None
    shape: _Shape = False
    """Shorten repetitive results before they are first sent: by our own rules, or by asking Jev."""
    shape_tools: str = ""
    """Comma-separated names of the tools whose results may be shaped. Unset, they are those that run commands."""
    shape_exclude: str = ""
    """Comma-separated names of tools whose results are never shaped."""
    store: str = ""
    """A `redis://` or `rediss://` URL, where named conversations keep their state in place of the ledger."""
    retention_days: _Count = 90
    """A session that has been idle for this long leaves the ledger. Zero keeps it for ever."""
    archive_max_bytes: _Size = 0
    """Above this size, the sessions that have been idle longest leave the ledger. Zero means no limit."""
    timeout_ms: _Positive = 10_000
    total_timeout_ms: _Positive = 30_000
    max_concurrent: _Positive = 4
    retries: _Count = 2
    """Further tries of one request, after a busy answer or a connection error."""
    retry_delay_ms: _Count = 0
    """How long Jev is left alone after it gave no answer at all."""
    pause_after_failures: _Positive = 3
    pause_ms: _Count = 300_000
    """How long Jev is left alone after that many failures in a row."""
    state_include_text: _Switch = True
    withhold: _Categories = ""
    """What never goes to Jev. Read it through `withheld`."""
    goal: str = ""
    """Told to Jev in place of the newest prompts."""
    text_chars: _Size = 900
    """How much of each text Jev sees: two thirds from its start, and one third from its end."""
    max_state_tokens: _Limit = 25_000
    max_request_tokens: _Limit = 30_000
    diagnostics: _Switch | None = None
    """Write the event log to a file, as JSON lines. Unset, it is written if a file is named."""
    diagnostics_file: str = ""
    diagnostics_stderr: _Switch = False
    diagnostics_scores: _Switch = False
    """Add the judge's scores for each result to the event log."""
    keys: Mapping[str, str] = {}
    """API keys, by the name of their variable."""

    @property
    def pinned(self) -> int:
        return USUALLY_PINNED if self.preserve_recent is None else self.preserve_recent

    @property
    def withheld(self) -> frozenset[str]:
        texts = () if self.state_include_text else ("user", "assistant")
        return frozenset((*names_in(self.withhold), *texts)) - {NONE}

    @property
    def roles(self) -> Roles:
        return tuple(_ROLE.findall(self.tools))

    @property
    def secrets(self) -> tuple[str, ...]:
        """The keys to mask. A very short one is a placeholder, and masking it would garble ordinary words."""
        passwords = _PASSWORD_IN_URL.findall(self.store)
        return tuple(key for key in (*self.keys.values(), *passwords) if len(key) >= SHORTEST_KEY)

    def may_shape(self, tool: str, *, by_default: bool) -> bool:
        """Tells whether this tool's results may be shaped. `by_default` answers if the user has listed none."""
        wanted = tool in names_in(self.shape_tools) if self.shape_tools else by_default
        return bool(self.shape) and wanted and tool not in names_in(self.shape_exclude)

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in VARIABLES.values()} | {"store": self.store and "(set)"}
        return f"Settings({', '.join(f'{name}={value!r}' for name, value in values.items())})"


VARIABLES = {
    name.upper() if name == "typesafe_base_url" else f"JEV_{name.upper()}": name
    for name in Settings.__struct_fields__
    if name != "keys"
}


def names_in(listed: str) -> list[str]:
    return listed.replace(",", " ").split()


def parse_settings(values: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """Returns the settings that these variables give, and one complaint for each bad value."""
    given = {name: value.strip() for name, value in values.items() if value.strip()}
    fields: dict[str, object] = {}
    complaints = []
    types = get_type_hints(Settings, include_extras=True)
    for variable, name in VARIABLES.items():
        if variable not in given:
            continue
        try:
            fields[name] = _convert(given[variable], types[name])
        except msgspec.ValidationError:
            fields[name] = _WHEN_MISTYPED.get(name, getattr(Settings(), name))
            using = "the default" if fields[name] in (None, "") else fields[name] or 0
            complaints.append(f"{variable} accepts {_accepted(types[name])}; using {using}.")
    key_variables = (*KEY_VARIABLES, str(fields.get("api_key_env")))
    keys = {name: given[name] for name in key_variables if name in given}
    return msgspec.structs.replace(Settings(), **fields, keys=keys), complaints


def _convert(text: str, annotation: object) -> object:
    if annotation is str or annotation is _VariableName:
        return msgspec.convert(text, annotation)
    word = f"0{text}" if text.startswith(".") else text.lower()
    is_size = annotation in (_Tokens, _Size, _Limit, _Limit | None)
    if is_size and (short := re.fullmatch(r"(\d{1,9}(?:\.\d{1,6})?) ?([km])", word)):
        word = str(round(float(short[1]) * {"k": 10**3, "m": 10**6}[short[2]]))
    if annotation in (_Switch, _Switch | None, _Shape) and word != "jev":
        return msgspec.convert(_SWITCH_WORDS.get(word, word), bool, strict=False)
    return msgspec.convert(word, annotation, strict=False)


def _accepted(annotation: object) -> str:
    schema = msgspec.json.schema(annotation)
    return str(schema.get("description") or schema["anyOf"][0]["description"])
