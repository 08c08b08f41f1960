"""The settings of pi-fast-jev-compaction and dsh-jev-compaction, name by name."""

import json
import re
from functools import reduce

import pytest

from bridge.hosts.dsh import settings as dsh_settings
from bridge.hosts.pi import settings as pi_settings
from jev_transform.config.environment import load_settings, settings_path
from jev_transform.config.settings import Settings
from jev_transform.errors import SettingsError
from jev_transform.judges.jev.providers import choose_endpoint
from tests.paths import ROOT

# The host's name, a value, and the fields of `Settings` that it must set.
PI = {
    "KEEP_THRESHOLD": ("0.2", {"keep_threshold": 0.2}),
    "PRESERVE_RECENT_MESSAGES": ("0", {"preserve_recent": 0}),
    "TRUNCATE_HEAD_CHARS": ("50", {"truncate_head_chars": 50}),
    "MAX_STATE_TOKENS": ("900", {"max_state_tokens": 900}),
    "MAX_REQUEST_TOKENS": ("950", {"max_request_tokens": 950}),
    "MODEL": ("Jev-2", {"model": "Jev-2"}),
    "BASE_URL": ("https://jev.example", {"base_url": "https://jev.example"}),
    "GOAL": ("Ship it.", {"goal": "Ship it."}),
    "REQUEST_TIMEOUT_MS": ("8000", {"timeout_ms": 8000}),
    "EVALUATION_TIMEOUT_MS": ("12000", {"total_timeout_ms": 12_000}),
    "RETRY_DELAY_MS": ("30000", {"retry_delay_ms": 30_000}),
    "CIRCUIT_BREAKER_FAILURES": ("2", {"pause_after_failures": 2}),
    "CIRCUIT_BREAKER_MS": ("120000", {"pause_ms": 120_000}),
    "DIAGNOSTICS": ("false", {"diagnostics": False}),
    "DIAGNOSTICS_FILE": ("~/jev.jsonl", {"diagnostics_file": "~/jev.jsonl"}),
    "DIAGNOSTICS_STDERR": ("1", {"diagnostics_stderr": True}),
}
ASKING = {
    "provider": ("jeff", {"provider": "jeff"}),
    "timeoutMs": (2500, {"timeout_ms": 2500}),
    "maxConcurrency": (2, {"max_concurrent": 2}),
    "retries": (0, {"retries": 0}),
}
ENDPOINT = {
    "baseUrl": ("https://jev.example", {"provider": "typesafe", "base_url": "https://jev.example"}),
    "apiKeyEnv": ("", {"provider": "typesafe", "api_key_env": "none"}),
    "model": ("Jev-2", {"provider": "typesafe", "model": "Jev-2"}),
}
DSH = {
    "enabled": (False, {"compaction_disabled": True}),
    "mode": ("room", {"mode": "room"}),
    "strength": ("gentle", {"strength": "gentle"}),
    "protect": (["docs/**", "github_*"], {"protect": "docs/**,github_*"}),
    "summaryRatio": (0.5, {}),
    **{f"{block}.{field}": row for block in ("decision", "jev") for field, row in ASKING.items()},
    **{f"{block}.{field}": row for block in ("decision.typesafe", "jev") for field, row in ENDPOINT.items()},
    "trigger.contextRatio": (0.7, {"trigger_ratio": 0.7}),
    "trigger.minSurfaceTokens": (32_000, {"compaction_threshold": 32_000}),
    "preserve.recentMessages": (0, {"preserve_recent": 0}),
    "state.maxStateTokens": (900, {"max_state_tokens": 900}),
    "state.maxRequestTokens": (950, {"max_request_tokens": 950}),
    "pruning.truncateHeadChars": (384, {"truncate_head_chars": 384}),
    "pruning.minSavingsChars": (4000, {"min_cut_tokens": 1000}),
    "decisions.fullThreshold": (0.7, {"keep_threshold": 0.7}),
    "archive.enabled": (False, {"memory": False}),
    "diagnostics.includeCandidateScores": (True, {"diagnostics_scores": True}),
    "resultShaping.enabled": (True, {"shape": True}),
    "resultShaping.includeTools": (["bash", "run_tests"], {"shape_tools": "bash,run_tests"}),
    "resultShaping.excludeTools": (["pwsh"], {"shape_exclude": "pwsh"}),
    "archive.retentionDays": (0, {"retention_days": 0}),
    "archive.maxBytes": (2**30, {"archive_max_bytes": 2**30}),
    "privacy.includeUserText": (False, {"withhold": "user"}),
    "privacy.includeAssistantText": (False, {"withhold": "assistant"}),
    "privacy.includeToolArguments": (False, {"withhold": "inputs"}),
    "privacy.textChars": (1000, {"text_chars": 1000}),
}


def from_dsh(config):
    values, complaints = dsh_settings.read_settings(json.dumps(config))
    settings, more = load_settings(values)
    return settings, complaints + more


def write_settings_file(text):
    settings_path().parent.mkdir(parents=True)
    settings_path().write_text(text)


def test_these_tests_and_the_manual_cover_every_name():
    assert {f"PI_JEV_{name}" for name in PI} == pi_settings.TABLE.keys()
    assert DSH.keys() >= {*dsh_settings.TABLE, *dsh_settings.PRIVACY, *dsh_settings.SHIMS_OWN}
    assert ENDPOINT.keys() == dsh_settings.ENDPOINT.keys()
    words = set(re.findall(r"\w+", (ROOT / "docs" / "setup.md").read_text()))
    assert words >= {*PI, *(word for name in DSH for word in name.split("."))} - {"typesafe"}


@pytest.mark.parametrize("name", PI)
def test_each_of_pis_variables_sets_its_counterpart(name, monkeypatch):
    monkeypatch.setenv(f"PI_JEV_{name}", PI[name][0])
    values, complaints = pi_settings.read_settings(b"null")

    assert (load_settings(values), complaints) == ((Settings(**PI[name][1]), []), [])


@pytest.mark.parametrize("name", DSH)
def test_each_field_of_the_rows_config_sets_its_counterpart(name):
    value, fields = DSH[name]
    config = reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), value)

    assert from_dsh(config) == (Settings(**fields), [])


def test_a_bad_value_gets_a_warning_and_the_names_with_no_counterpart_share_one(monkeypatch):
    for name, value in {"KEEP_THRESHOLD": "50", "SUCCESS_FRESH_MS": "1", "GOAL": " "}.items():
        monkeypatch.setenv(f"PI_JEV_{name}", value)

    assert pi_settings.read_settings(b"null") == (
        {},
        [
            "PI_JEV_SUCCESS_FRESH_MS has no counterpart in jev-compaction, so it is ignored.",
            "PI_JEV_KEEP_THRESHOLD accepts a number from 0 to 1, so it is ignored.",
        ],
    )
    settings, complaints = from_dsh({"preserve": {"errors": False}, "jev": {"apiKey": "zebra"}, "mode": "fast"})
    assert complaints[0].startswith("preserve.errors, jev.apiKey have no counterpart")
    assert [complaint.split()[0] for complaint in complaints[1:]] == ["mode"]
    assert settings == Settings() and "zebra" not in str(complaints)


def test_a_field_with_no_counterpart_is_named_only_if_the_user_has_changed_it():
    config = {"trigger": {"cooldownTurns": 3, "minCandidates": 9}, "resultShaping": {"minSavingsRatio": 0.30}}
    config |= {"archive": {"rootPath": "", "deduplicate": True}, "diagnostics": {"logLevel": "info"}}

    assert from_dsh(config)[1] == ["trigger.minCandidates has no counterpart in jev-compaction, so it is ignored."]


@pytest.mark.parametrize("config", [None, {}, {"protect": [], "decision": {"typesafe": {}}, "mode": None}])
def test_what_the_row_leaves_unset_comes_from_the_settings_file(config):
    write_settings_file("JEV_MODE=room\nJEV_PROTECT=docs\n")

    assert from_dsh(config) == (Settings(mode="room", protect="docs"), [])


def test_a_variable_wins_over_the_row_and_the_row_over_the_file_kind_by_kind(monkeypatch):
    write_settings_file("JEV_WITHHOLD=user,assistant\nJEV_MODE=room\nJEV_STRENGTH=gentle\n")
    monkeypatch.setenv("JEV_STRENGTH", "strong")
    privacy = {"includeAssistantText": True, "includeToolArguments": "flase"}
    settings, _ = from_dsh({"privacy": privacy, "mode": "eager", "strength": "normal"})

    assert (settings.withheld, settings.mode, settings.strength) == ({"user", "inputs"}, "eager", "strong")


def test_the_older_block_wins_and_only_the_chosen_providers_block_counts():
    decision = {"provider": "jeff", "retries": 1, "jeff": {"model": "a"}, "custom": {"baseUrl": "https://b.example"}}

    assert from_dsh({"decision": decision, "jev": {"retries": 0}})[0] == Settings(provider="jeff", retries=0, model="a")
    assert from_dsh({"decision": decision, "jev": {"model": "b"}})[0].model == "b"


@pytest.mark.parametrize(
    "config", [{"jev": {"baseUrl": "https://a.example"}}, {"decision": {"typesafe": {"baseUrl": "https://a.example"}}}]
)
def test_a_key_never_goes_to_the_url_that_the_row_gives_another_provider(config, monkeypatch):
    monkeypatch.setenv("JEV_PROVIDER", "openrouter")
    monkeypatch.setenv("OPENROUTER_API_KEY", "made-up")
    config = {**config, "decision": {**config.get("decision", {}), "provider": "typesafe"}}

    assert choose_endpoint(from_dsh(config)[0]).url.startswith("https://openrouter.ai/")


def test_a_url_from_a_host_obeys_the_https_rule():
    settings, _ = from_dsh({"decision": {"provider": "custom", "custom": {"baseUrl": "http://example.com"}}})
    with pytest.raises(SettingsError, match=r"must be https.*To reach a sidecar"):
        choose_endpoint(settings)
