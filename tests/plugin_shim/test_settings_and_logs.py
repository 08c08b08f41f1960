import json

import pytest

from jev_transform.config.environment import settings_path
from tests.plugin_shim.driver import is_running, wait_until
from tests.plugin_shim.messages import chat, commands, conversation, cut_ids, prompt


def test_with_no_key_and_no_provider_nothing_changes_and_one_warning_gives_both_ways_forward(start, jev):
    host, history = start(dict.fromkeys(jev.env, "")), conversation()
    assert [host.request(history), host.request(history, "other")] == [history, history]
    [warning] = host.warnings
    assert "TYPESAFE_API_KEY" in warning and "JEV_PROVIDER=local" in warning


@pytest.mark.parametrize("variable", ["JEV_PROVIDER", "JEV_BASE_URL"])
def test_a_bad_provider_or_url_means_no_judge_but_earlier_cuts_stay(start, variable):
    history, more = conversation(), [*commands(8, "later"), *chat()]
    sent = start().request(history)
    host = start({variable: "ftp://127.0.0.1"})
    assert host.request(history + more) == sent + more
    [warning] = host.warnings
    assert variable in warning


def test_disabled_in_the_environment_starts_no_worker(start):
    host = start({"JEV_COMPACTION_DISABLED": " Yes "})
    assert (host.call("hooks"), host.workers) == ([], [])


def test_disabled_in_the_settings_file_ends_the_worker_and_stores_nothing(start):
    settings_path().parent.mkdir(parents=True)
    settings_path().write_text("JEV_COMPACTION_DISABLED=1\nJEV_SHAPE=misspelt\n")
    host, history = start(), conversation()
    assert [host.request(history), host.request(history)] == [history, history]
    [worker] = host.workers
    wait_until(lambda: not is_running(worker))
    assert host.logs == [] and not host.ledger.parent.exists()


def test_a_bad_value_is_one_warning_and_its_default_applies(start):
    host, history = start({"JEV_PRESERVE_RECENT": "six"}), conversation()
    assert len(cut_ids(host.request(history))) == 8
    host.kill_worker()
    host.request(history)
    assert sum("JEV_PRESERVE_RECENT accepts a whole number" in warning for warning in host.warnings) == 1


def test_without_debug_only_cuts_are_logged(host):
    host.request([prompt()])
    assert host.logs == []
    host.request(conversation())
    [log] = host.logs
    assert log["message"] == "jev-compaction: Cut 8 old results (18,000 tokens). `jev-compaction status` shows them."


def test_debug_logs_loading_every_skip_and_every_verdict_and_none_as_a_warning(start, jev):
    jev.score = lambda question: (1, 1) if "job0" in question else (0, 0) if "job1" in question else (1, 0)
    host = start({"JEV_COMPACTION_DEBUG": "1"})
    host.request([prompt()], "small")
    host.request([prompt("words " * 20_000), *chat(8)], "prose")
    host.request(conversation())
    said = "\n".join(log["message"] for log in host.logs)
    assert "loaded in opencode 1.19.5: eager mode, judge custom" in said
    assert "is under the threshold of 15,000" in said and "prose: left alone: nothing to cut" in said
    assert [said.count(f"): {verdict}: the judge gives") for verdict in ("keep", "remove", "truncate")] == [1, 1, 6]
    assert host.warnings == []


@pytest.mark.parametrize("variable", ["JEV_MAX_STATE_TOKENS", "JEV_MAX_REQUEST_TOKENS"])
def test_a_budget_that_nothing_fits_is_a_routine_skip(start, jev, variable):
    host, history = start({variable: "1", "JEV_COMPACTION_DEBUG": "1"}), conversation()
    assert (host.request(history), host.warnings, jev.received) == (history, [], [])
    assert any("custom is not asked" in log["message"] for log in host.logs)


def test_what_the_worker_says_is_masked_in_the_hosts_log_and_in_the_event_log(start, tmp_path):
    secret, file = "0f8fad5b-d9cb-469f-a165-70867728950e", tmp_path / "events.jsonl"
    host = start({"JEV_COMPACTION_DEBUG": "1", "JEV_DIAGNOSTICS_FILE": str(file)})
    host.request(conversation(), f"API_KEY={secret} \x1b[2J")
    texts = [json.loads(line)["text"] for line in file.read_text().splitlines()]
    assert texts[0].startswith("loaded in opencode") and texts[-1].startswith("Cut 8 old results")
    for said in ("".join(texts), "".join(log["message"] for log in host.logs)):
        assert "API_KEY=[masked]" in said and secret not in said and "\x1b" not in said
