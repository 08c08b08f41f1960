import json
import os
import shutil
import sys

import pytest

from bridge.cli.parser import dispatch
from jev_transform.config.environment import settings_path, state_folder
from jev_transform.config.settings import VARIABLES
from jev_transform.outcome import Outcome
from jev_transform.policy.reasons import NoCandidates
from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import ledger_path
from tests.doubles.jev import KEY, JevDouble
from tests.doubles.server import Response
from tests.paths import SHIM, WORKER


@pytest.fixture(autouse=True)
def shim(scratch_home, tmp_path, monkeypatch):
    """A sound installation, on a PATH that has no host and no worker."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in ("CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR", "DSH_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert dispatch(["install"]) == 0
    return scratch_home / ".config" / "opencode" / "plugins" / SHIM.name


@pytest.fixture
def doctor(capsys, monkeypatch):
    """Runs it with these variables, and gives each status's findings as `subject: text fix`."""

    def run(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        capsys.readouterr()
        status = dispatch(["doctor", "--json"])
        report, found = json.loads(capsys.readouterr().out), {"ok": [], "note": [], "problem": []}
        for each in report["findings"]:
            found[each["status"]].append(f"{each['subject']}: {each['text']} {each['fix']}".strip())
        assert status == bool(found["problem"]) == (not report["ok"])
        return found

    return run


def has(lines, *words):
    return any(all(word in line for word in words) for line in lines)


def note_request(model, host="opencode"):
    Activity().note_request("session", host, model, Outcome(edits=[], reason=NoCandidates(), tokens=1, hidden=0))


def test_a_fresh_installation_has_no_problem_and_trying_its_worker_is_not_taken_for_a_host(doctor):
    doctor()
    found = doctor()
    assert found["problem"] == []
    assert has(found["ok"], "program", str(WORKER))
    assert has(found["ok"], "judge: local")
    assert has(found["note"], "requests: none has reached us")


def test_no_shim_is_named_with_its_fix(doctor, shim):
    shim.unlink()
    [problem] = doctor()["problem"]
    assert has([problem], "no plugin", "jev-compaction install")


@pytest.mark.parametrize("way", ["serve", "langchain"])
def test_with_no_plugin_and_no_key_a_proxy_or_a_program_in_use_is_no_problem(doctor, shim, way):
    shim.unlink()
    settings_path().unlink()
    note_request(Model(), way)
    found = doctor()
    assert found["problem"] == [] and has(found["ok"], "in use", way) and not has(found["note"], "none has reached")


def test_a_stale_shim_is_named_and_its_fix_works(doctor, shim):
    shim.write_text(shim.read_text().replace("PROTOCOL = ", "PROTOCOL = -"))
    [problem] = doctor()["problem"]
    assert has([problem], "stale", str(shim), "`jev-compaction install opencode`")
    dispatch(["install", "opencode"])
    assert doctor()["problem"] == []


def test_someone_elses_file_in_the_shims_place_is_named(doctor, shim):
    shim.write_text("export default {}")
    assert has(doctor()["problem"], "is not ours", "Move it")


def test_a_second_copy_in_the_project_is_noted(doctor):
    dispatch(["install", "--project"])
    assert has(doctor()["note"], "both", "uninstall opencode --project")


def test_a_plain_copy_has_no_worker_until_one_is_on_path(doctor, shim):
    shim.write_bytes(SHIM.read_bytes())
    [problem] = doctor()["problem"]
    assert has([problem], "no jev-compaction", "jev-compaction install")
    assert doctor(PATH=WORKER.parent)["problem"] == []


@pytest.mark.parametrize(("worker", "cause"), [("missing", "cannot be started"), (sys.executable, "does not answer")])
def test_a_jev_worker_that_is_no_worker_is_named_with_the_right_path(doctor, worker, cause):
    [problem] = doctor(JEV_WORKER=worker)["problem"]
    assert has([problem], cause, "Unset JEV_WORKER", str(WORKER))


def test_a_host_on_path_without_a_shim_is_only_noted(doctor, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "pi").symlink_to(sys.executable)
    found = doctor()
    assert has(found["ok"], "pi: version Python 3")
    assert has(found["note"], "`jev-compaction install pi`")
    assert found["problem"] == []


def test_no_key_and_no_provider_gives_both_ways_forward(doctor):
    settings_path().unlink()
    [problem] = doctor()["problem"]
    assert has([problem], "No judge", "TYPESAFE_API_KEY", "JEV_PROVIDER=local")


def test_a_provider_without_its_key_names_the_variable(doctor):
    [problem] = doctor(JEV_PROVIDER="openrouter")["problem"]
    assert has([problem], "has no key", "OPENROUTER_API_KEY")


def test_a_hosted_judge_gets_one_small_request(doctor):
    with JevDouble() as jev:
        found = doctor(**jev.env)
    [received] = jev.received
    assert len(json.dumps(received.body)) < 1000
    assert has(found["ok"], "judge: custom answers", jev.url)


def test_a_rejected_key_names_its_variable(doctor):
    with JevDouble() as jev:
        [problem] = doctor(**jev.env | {"JEV_API_KEY": "another-made-up-key"})["problem"]
    assert has([problem], "rejected the key", "Check JEV_API_KEY")


def test_a_server_that_gives_no_scores_is_a_problem(doctor):
    with JevDouble(interfere=lambda received: Response(200, {"answers": {}})) as jev:
        assert has(doctor(**jev.env)["problem"], "did not answer the questions")


def test_a_refused_url_says_what_is_allowed_and_is_not_contacted_or_shown_with_its_password(doctor):
    with JevDouble() as jev:
        found = doctor(**jev.env | {"JEV_BASE_URL": jev.url.replace("//", "//me:hunter2@")})
    assert has(found["problem"], "JEV_BASE_URL is refused", "https, or http on loopback")
    assert jev.received == []
    assert "hunter2" not in json.dumps(found)


def test_a_misspelt_value_says_what_is_accepted_and_where_it_was_set(doctor):
    settings_path().write_text("JEV_MODE=carefull\n")
    found = doctor(JEV_PROVIDER="locl")["problem"]
    assert has(found, "JEV_MODE accepts careful, room or eager", "in the settings file")
    assert has(found, "JEV_PROVIDER accepts auto, local")


def test_names_that_have_no_effect_are_noted(doctor):
    settings_path().write_text("JEV_WORKER=elsewhere\n")
    found = doctor(JEV_PRESERVE_RECNT="2")["note"]
    assert has(found, "JEV_PRESERVE_RECNT", "Did you mean JEV_PRESERVE_RECENT?")
    assert has(found, "JEV_WORKER: is ignored in the settings file")


def test_a_settings_file_in_utf16_is_named(doctor):
    settings_path().write_text("JEV_PROVIDER=local\n", encoding="utf-16")
    assert has(doctor()["problem"], "settings file", "Save it as UTF-8")


def test_every_setting_is_shown_with_its_source_and_no_key_ever_is(doctor, capsys):
    settings_path().write_text(f"JEV_PROVIDER=local\nJEV_MODE=room\nJEV_SHAPE=yes\nJEV_API_KEY={KEY}\n")
    found = doctor(JEV_MODE="eager")["ok"]
    assert {line.partition(":")[0] for line in found} >= set(VARIABLES)
    assert set(found) >= {
        "JEV_MODE: eager (environment)",
        "JEV_SHAPE: 1 (settings file)",
        "JEV_TRUNCATE_HEAD_CHARS: 300 (default)",
        "JEV_API_KEY: set, not shown (settings file)",
    }
    dispatch(["doctor"])
    assert KEY not in capsys.readouterr().out + os.linesep.join(found)


def test_a_host_that_loads_the_shim_but_stops_calling_it_is_noticed(doctor):
    Activity().note_host("opencode", "1.19.5")
    assert has(doctor()["note"], "opencode requests: none has reached us")
    note_request(Model())
    assert has(doctor()["ok"], "opencode requests: the last came")
    Activity().note_host("opencode", "1.20.0")
    assert has(doctor()["note"], "none since version 1.20.0 loaded", "upgrade jev-compaction")


def test_a_model_with_no_known_limit_is_noted_until_one_is_set(doctor):
    note_request(Model(id="ollama/coder"))
    assert has(doctor()["note"], "ollama/coder has no known context limit", "JEV_CONTEXT_LIMIT")
    assert not has(doctor(JEV_CONTEXT_LIMIT=64_000)["note"], "context limit")


def test_being_switched_off_is_noted(doctor):
    dispatch(["off"])
    found = doctor(JEV_COMPACTION_DISABLED="1")["note"]
    assert has(found, "`jev-compaction on`")
    assert has(found, "Unset JEV_COMPACTION_DISABLED")


def test_a_damaged_ledger_is_named(doctor):
    state_folder().mkdir(parents=True)
    ledger_path().write_text("This is not a database, whatever its name says.")
    assert has(doctor()["problem"], str(ledger_path()), "move it away")


def test_the_plain_report_puts_the_fix_under_its_problem(shim, capsys):
    shim.unlink()
    assert dispatch(["doctor"]) == 1
    lines = capsys.readouterr().out.splitlines()
    [at] = [at for at, line in enumerate(lines) if line.startswith("problem")]
    assert lines[at + 1].strip().startswith("Fix: Run `jev-compaction install")
    assert lines[-1] == "1 problem found."


def test_the_panel_is_checked_and_its_fix_works(doctor, shim):
    folder = shim.with_name("jev-compaction-panel")
    assert has(doctor()["ok"], "opencode panel: current")
    (shim.parents[1] / "tui.json").write_text('{"plugin": [/* "./plugins/jev-compaction-panel" */]}')
    [problem] = doctor()["problem"]
    assert has([problem], "tui.json", "shows no panel", "`jev-compaction install opencode`")
    (folder / "panel.tsx").unlink()
    assert has(doctor()["problem"], "opencode panel: stale")
    dispatch(["install"])
    assert doctor()["problem"] == []
    shutil.rmtree(folder)
    found = doctor()
    assert has(found["note"], "no sidebar panel") and found["problem"] == []


def test_what_was_assumed_about_a_model_is_named(doctor):
    note_request(Model(id="local/coder", assumed=("the cache lasts 30 minutes",), list_prices=True))
    found = doctor()
    assert has(found["note"], "Assumed about local/coder: the cache lasts 30 minutes")
    assert has(found["ok"], "local/coder", "list prices")


def test_a_diagnostics_file_that_would_land_in_the_project_is_a_problem(doctor):
    [problem] = doctor(JEV_DIAGNOSTICS_FILE="jev.jsonl")["problem"]
    assert has([problem], "diagnostics", "absolute path")


def test_pis_own_variables_are_shown_and_one_with_no_counterpart_is_noted(doctor):
    found = doctor(PI_JEV_KEEP_THRESHOLD="0.4", PI_JEV_NONSENSE="1")
    assert has(found["ok"], "in Pi, these set JEV_KEEP_THRESHOLD") and has(found["note"], "PI_JEV_NONSENSE")


def test_the_findings_come_first_and_settings_at_their_default_only_when_asked_for(said, monkeypatch, capsys):
    capsys.readouterr()
    monkeypatch.setenv("JEV_MODE", "fast")
    monkeypatch.setenv("JEV_STRENGTH", "gentle")
    printed = said("doctor", status=1)
    assert printed.startswith("problem  JEV_MODE") and "gentle (environment)" in printed
    assert "JEV_RETRIES" not in printed and "JEV_RETRIES" in said("doctor", "--all", status=1)


def test_a_model_whose_prices_are_known_is_not_asked_for_them(doctor):
    model = Model(id="p/m", input_price=1, cache_read_price=0.1, context_limit=1000)
    note_request(with_list_prices(model))
    [note] = [each for each in doctor()["note"] if each.startswith("model")]
    assert "JEV_CACHE_TTL_S" in note and "price" not in note


@pytest.mark.parametrize(
    ("host", "setting"),
    [("pi", '"reserveTokens": 4096'), ("opencode2", '"buffer": 4096'), ("opencode", "output to 4096")],
)
def test_a_reserve_that_wastes_much_of_a_small_window_is_noted_with_the_setting(doctor, host, setting):
    note_request(Model(id="qwen3:8b", window=32_768, context_limit=16_384), host)
    assert has(doctor()["note"], "keeps 16,384 of the 32,768 tokens", setting)

    note_request(Model(id="qwen3:8b", window=32_768, context_limit=28_672), host)
    assert not has(doctor()["note"], "in reserve")


def test_a_client_that_run_cannot_start_is_noted(doctor, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "codex").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin" / "codex").chmod(0o700)
    assert has(doctor()["note"], "run codex: would go without the proxy", "upgrade it")
