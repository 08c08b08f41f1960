"""The config on our row in DeepSeek Harness, under our names. The names are those of dsh-jev-compaction."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from bridge.hosts.reading import translated
from jev_transform.config.environment import load_settings
from jev_transform.config.settings import NONE, names_in
from jev_transform.judges.jev.providers import PROVIDERS, provider_name
from jev_transform.transcript.messages import CHARS_PER_TOKEN

TABLE = {
    "enabled": "JEV_COMPACTION_DISABLED",
    "mode": "JEV_MODE",
    "strength": "JEV_STRENGTH",
    "protect": "JEV_PROTECT",
    "decision.provider": "JEV_PROVIDER",
    "decision.timeoutMs": "JEV_TIMEOUT_MS",
    "decision.maxConcurrency": "JEV_MAX_CONCURRENT",
    "decision.retries": "JEV_RETRIES",
    "jev.provider": "JEV_PROVIDER",
    "jev.timeoutMs": "JEV_TIMEOUT_MS",
    "jev.maxConcurrency": "JEV_MAX_CONCURRENT",
    "jev.retries": "JEV_RETRIES",
    "trigger.contextRatio": "JEV_TRIGGER_RATIO",
    "trigger.minSurfaceTokens": "JEV_COMPACTION_THRESHOLD",
    "preserve.recentMessages": "JEV_PRESERVE_RECENT",
    "decisions.fullThreshold": "JEV_KEEP_THRESHOLD",
    "state.maxStateTokens": "JEV_MAX_STATE_TOKENS",
    "state.maxRequestTokens": "JEV_MAX_REQUEST_TOKENS",
    "pruning.truncateHeadChars": "JEV_TRUNCATE_HEAD_CHARS",
    "pruning.minSavingsChars": "JEV_MIN_CUT_TOKENS",
    "resultShaping.enabled": "JEV_SHAPE",
    "resultShaping.includeTools": "JEV_SHAPE_TOOLS",
    "resultShaping.excludeTools": "JEV_SHAPE_EXCLUDE",
    "archive.enabled": "JEV_MEMORY",
    "archive.retentionDays": "JEV_RETENTION_DAYS",
    "archive.maxBytes": "JEV_ARCHIVE_MAX_BYTES",
    "privacy.textChars": "JEV_TEXT_CHARS",
    "diagnostics.includeCandidateScores": "JEV_DIAGNOSTICS_SCORES",
}
ENDPOINT = {"baseUrl": "JEV_BASE_URL", "apiKeyEnv": "JEV_API_KEY_ENV", "model": "JEV_MODEL"}
"""The fields of `decision.<provider>`, and of the older `jev`, which wins."""
PRIVACY = {
    "privacy.includeUserText": "user",
    "privacy.includeAssistantText": "assistant",
    "privacy.includeToolArguments": "inputs",
}
"""Together they make `JEV_WITHHOLD`."""
SHIMS_OWN = ("summaryRatio",)
UNUSED_DEFAULTS = {
    "trigger": {"minCandidates": 4, "minCandidateChars": 8000, "cooldownTurns": 3},
    "preserve": {"recentTokens": 12_000, "errors": True},
    "decisions": {"truncateThreshold": 0.45},
    "state": {"toolInputChars": 1000, "resultPreviewChars": 300},
    "pruning": {"truncateTailChars": 128, "minSavingsRatio": 0.05},
    "resultShaping": {
        **{"thresholdChars": 12_000, "hardLengthTriggerChars": 32_000, "minLines": 80, "repetitionTriggerRatio": 0.45},
        **{"maxPerTurn": 2, "maxConcurrent": 2, "preserveErrors": True, "minRunLines": 3, "keepHeadLines": 8},
        **{"keepTailLines": 12, "minClassificationConfidence": 0.6, "minSavingsChars": 4000, "minSavingsRatio": 0.3},
        **{"requestTimeoutMs": 2500, "maxInputCharsPerTurn": 50_000},
    },
    "archive": {"deduplicate": True, "onFailure": "keep-original"},
    "diagnostics": {"logLevel": "info"},
}
"""The older plugin's fields that have no counterpart here. A user who left one at this value has chosen nothing."""


def read_settings(raw: Raw) -> tuple[dict[str, str], list[str]]:
    unchosen = set(_flattened(UNUSED_DEFAULTS))
    fields = (each for each in _flattened(msgspec.json.decode(raw)) if each not in unchosen)
    given = {name: text for name, text in fields if name not in SHIMS_OWN}
    if not given:
        return {}, []
    if "enabled" in given:
        given["enabled"] = {"true": "0", "false": "1"}.get(given["enabled"], given["enabled"])
    if (chars := given.get("pruning.minSavingsChars", "")).isdecimal():
        given["pruning.minSavingsChars"] = str(int(chars) // CHARS_PER_TOKEN)
    endpoints = {name: given.pop(name) for name in list(given) if _is_endpoint_field(name)}
    privacy = {kind: given.pop(name) for name, kind in PRIVACY.items() if name in given}
    variables, complaints = translated(given, TABLE)
    if privacy:
        variables["JEV_WITHHOLD"] = _withheld(privacy)
    return variables | _endpoint(endpoints, variables), complaints


def _flattened(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Every value that is set, under its dotted name, and spelt as a variable would be."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{name}.{key}" if name else key)
    elif value == "" and name.endswith(".apiKeyEnv"):
        yield name, NONE
    elif isinstance(value, list) and value:
        yield name, ",".join(map(str, value))
    elif value not in (None, "", []):
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _is_endpoint_field(name: str) -> bool:
    block, _, field = name.rpartition(".")
    return field in ENDPOINT and block in ("jev", *(f"decision.{provider}" for provider in PROVIDERS))


def _withheld(included: dict[str, str]) -> str:
    """A kind that the row does not mention stays as the settings file has it. Only `true` lets a kind through."""
    kinds = {*names_in(load_settings()[0].withhold), *included} - {NONE}
    return ",".join(sorted(kind for kind in kinds if included.get(kind) != "true")) or NONE


def _endpoint(given: dict[str, str], variables: dict[str, str]) -> dict[str, str]:
    """Only the block of the provider that is finally chosen counts, so that no key goes to another provider's URL."""
    implied = {}
    is_open = load_settings(variables)[0].provider.lower() in ("", "auto") and "JEV_PROVIDER" not in variables
    if is_open and any(name.startswith(("jev.", "decision.typesafe.")) for name in given):
        implied = {"JEV_PROVIDER": "typesafe"}
    chosen = provider_name(load_settings(variables | implied)[0])
    own = (variables | implied).get("JEV_PROVIDER", "auto").lower()
    blocks = [f"decision.{chosen}", *(["jev"] if own in (chosen, "auto") else [])]
    fields = ((f"{block}.{field}", variable) for block in blocks for field, variable in ENDPOINT.items())
    return implied | {variable: given[name] for name, variable in fields if name in given}
