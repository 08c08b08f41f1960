import json

import pytest

from bridge.hosts.opencode.config import config_folder
from bridge.hosts.opencode.model import read_first_model, read_second_model

LIMIT = {"context": 200_000, "input": 160_000, "output": 64_000}
PRICES = {"input": 2, "cache": {"read": 0.2, "write": 0}}
DEARER = {"input": 4, "tier": {"type": "context", "size": 272_000}}


def first(**record):
    return read_first_model(json.dumps(record))


def second(**record):
    return read_second_model(json.dumps(record))


@pytest.mark.parametrize(
    ("limit", "compaction", "expected"),
    [
        (LIMIT, {}, 140_000),
        (LIMIT, {"reserved": 100_000}, 60_000),
        (LIMIT, {"reserved": 0}, 160_000),
        (LIMIT, {"reserved": 100_000, "auto": False}, 160_000),
        (LIMIT | {"input": 0}, {"reserved": 100_000}, 168_000),
    ],
)
def test_in_the_first_generation_the_users_reserve_counts_for_a_model_with_an_input_limit(limit, compaction, expected):
    assert first(limit=limit, compaction=compaction).context_limit == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"compaction": {"buffer": 100000}}', 60_000),
        ('{"compaction": {"buffer": "25%", "reserved": 5}}', 120_000),
        ('{"compaction": {"reserved": 60000}}', 100_000),
        ('{"compaction": {"auto": false}}', 160_000),
        ('\ufeff// mine\r\n{"$schema": "https://a/b", /* why */ "compaction": {"buffer": 100000,},}', 60_000),
        ('{"compaction": {"buffer": 900000}}', 136_000),
        ('{"compaction": {"buffer": "much"}}', 136_000),
        ('{"compaction": {"buffer": 1', 136_000),
        ('["compaction"]', 136_000),
        ('{"experimental": {"background_compaction": true}}', 115_600),
        ('{"experimental": {"background_compaction": true}, "compaction": {"buffer": 90000}}', 64_000),
    ],
)
def test_in_the_second_generation_the_buffer_comes_from_the_config_file(tmp_path, text, expected):
    (tmp_path / "opencode.jsonc").write_bytes(text.encode())
    assert second(limit=LIMIT, directory=str(tmp_path)).context_limit == expected


def test_a_nearer_config_file_overrides_a_further_one(tmp_path, monkeypatch):
    project = tmp_path / "project"
    folders = [config_folder(), tmp_path, project, project / ".opencode"]
    for number, folder in enumerate(folders, 1):
        (folder / f"below{number}").mkdir(parents=True, exist_ok=True)
        (folder / "opencode.json").write_text(json.dumps({"compaction": {"buffer": number}}))
        assert second(limit=LIMIT, directory=str(project / f"below{number}")).context_limit == 160_000 - number
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"compaction": {"buffer": 9}}')
    assert second(limit=LIMIT, directory=str(project)).context_limit == 160_000 - 9


@pytest.mark.parametrize(
    ("cost", "tier"),
    [
        (PRICES, (0, 0)),
        (PRICES | {"tiers": [DEARER]}, (272_000, 2)),
        (PRICES | {"experimentalOver200K": {"input": 3}}, (200_000, 1.5)),
        ([DEARER, PRICES], (272_000, 2)),
    ],
)
def test_the_first_dearer_price_tier_is_read_in_each_form(cost, tier):
    model = first(cost=cost)
    assert (model.input_price, model.tier_start, model.tier_factor) == (2, *tier)


@pytest.mark.parametrize(
    ("record", "drops"),
    [
        ({"sdk": "@ai-sdk/anthropic", "version": "1.19.5"}, True),
        ({"sdk": "@ai-sdk/google-vertex/anthropic", "version": "1.100.0"}, True),
        ({"sdk": "@opencode/ai/providers/amazon-bedrock", "version": "2.2.5"}, True),
        ({"sdk": "@ai-sdk/anthropic", "version": "1.3.2"}, False),
        ({"sdk": "@ai-sdk/anthropic", "version": "local"}, False),
        ({"sdk": "@openrouter/ai-sdk-provider", "version": "1.19.5"}, False),
    ],
)
def test_stale_thinking_is_dropped_only_on_the_routes_where_the_host_asks_for_that(record, drops):
    assert first(**record).drops_stale_thinking is drops


@pytest.mark.parametrize(("ttl", "seconds"), [("1h", 3600), ("5m", 300), ("90000ms", 90), ("", 0), ("soon", 0)])
def test_the_caches_life_and_its_last_warming_are_the_hosts(ttl, seconds):
    model = second(cacheTtl=ttl, warmedAt=77)
    assert (model.cache_life_s, model.warm_until) == (seconds, 77)
