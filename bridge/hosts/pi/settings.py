"""The variables of pi-fast-jev-compaction, under our names."""

import os

from msgspec import Raw

from bridge.hosts.reading import translated

PREFIX = "PI_JEV_"
TABLE = {
    "PI_JEV_KEEP_THRESHOLD": "JEV_KEEP_THRESHOLD",
    "PI_JEV_PRESERVE_RECENT_MESSAGES": "JEV_PRESERVE_RECENT",
    "PI_JEV_TRUNCATE_HEAD_CHARS": "JEV_TRUNCATE_HEAD_CHARS",
    "PI_JEV_MAX_STATE_TOKENS": "JEV_MAX_STATE_TOKENS",
    "PI_JEV_MAX_REQUEST_TOKENS": "JEV_MAX_REQUEST_TOKENS",
    "PI_JEV_MODEL": "JEV_MODEL",
    "PI_JEV_BASE_URL": "JEV_BASE_URL",
    "PI_JEV_GOAL": "JEV_GOAL",
    "PI_JEV_REQUEST_TIMEOUT_MS": "JEV_TIMEOUT_MS",
    "PI_JEV_EVALUATION_TIMEOUT_MS": "JEV_TOTAL_TIMEOUT_MS",
    "PI_JEV_RETRY_DELAY_MS": "JEV_RETRY_DELAY_MS",
    "PI_JEV_CIRCUIT_BREAKER_FAILURES": "JEV_PAUSE_AFTER_FAILURES",
    "PI_JEV_CIRCUIT_BREAKER_MS": "JEV_PAUSE_MS",
    "PI_JEV_DIAGNOSTICS": "JEV_DIAGNOSTICS",
    "PI_JEV_DIAGNOSTICS_FILE": "JEV_DIAGNOSTICS_FILE",
    "PI_JEV_DIAGNOSTICS_STDERR": "JEV_DIAGNOSTICS_STDERR",
}


def read_settings(_: Raw) -> tuple[dict[str, str], list[str]]:
    """Reads the `PI_JEV_*` variables. The worker inherits Pi's environment, so the shim has nothing to send."""
    given = {name: value for name, value in os.environ.items() if name.startswith(PREFIX) and value.strip()}
    return translated(given, TABLE)
