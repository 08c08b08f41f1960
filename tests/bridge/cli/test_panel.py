"""What the panel is given. tests/e2e/test_opencode_panel.py looks at it on the screen."""

import json
import re
import time

import pytest

from jev_transform.provider.model import Model
from jev_transform.store.ledger import ledger_path
from tests.bridge.recorded import WAITING, cut, request


@pytest.fixture
def panel(said):
    return lambda *options, session="one": json.loads(said("panel", *options, "--", session))


def row(choices, title):
    return next(each for each in choices if each["title"] == title)


def test_it_has_the_figures_and_what_it_is_waiting_for(panel):
    request(fetched_back=1)
    cut("aaaa1111")
    assert panel()["lines"] == [
        "History: 10,000 tokens",
        "Without cuts: 14,000 tokens",
        "1 cut, 1 fetched back (see /jev)",
        "Net saving: $0.060",
        f"{WAITING}.",
    ]


def test_without_prices_the_saving_is_in_tokens(panel):
    request(model=Model(), saving=-1500)
    assert "Net saving: -1,500 tokens" in panel()["lines"]


@pytest.mark.parametrize("session", ["", "new"])
def test_before_the_first_request_there_is_nothing_to_cut(panel, session):
    shown = panel(session=session)
    assert (shown["lines"], shown["problem"]) == (["Waiting for the first request."], "")
    assert [each["title"] for each in shown["choices"]] == ["Status", "Switch off"]


def test_a_request_that_the_worker_did_not_see_is_a_problem(panel):
    before = f"--asked={time.time() * 1000 - 1}"
    assert "has seen no request" in panel(before)["problem"]
    request()
    assert panel(before)["problem"] == ""
    assert "missed the last request" in panel(f"--asked={time.time() * 1000 + 1}")["problem"]


@pytest.mark.parametrize("options", [[], ["--project"]])
def test_the_switch_undoes_whichever_off_is_in_force(panel, said, options):
    request()
    said("off", *options)
    assert panel()["lines"][-1].startswith("Switched off")
    assert said(*row(panel()["choices"], "Switch on")["run"]) == "Pruning is on.\n"


def test_each_row_runs_a_command_that_does_what_it_says(panel, said):
    request()
    cut("aaaa1111", "read a.py")
    cut("bbbb2222", "read b.py")
    assert "Net saving" in row(panel()["choices"], "Status")["text"]
    why, confirm, deep = row(panel()["choices"], "Cut now")["more"]
    assert why["text"] == f"{WAITING}." and re.fullmatch(
        r"costs up to \$0\.0\d+, .* 10,000 tokens again", confirm["note"]
    )
    assert confirm["note"] in said(*confirm["run"])
    assert "to cut as you asked" in panel()["lines"][-1] and "folded" in said(*deep["run"])
    [confirm] = row(panel()["choices"], "Restore all")["more"]
    said(*confirm["run"])
    assert panel()["lines"][-1] == "Waiting to restore 2 results."
    assert [each["title"] for each in row(panel()["choices"], "read a.py")["more"]] == ["View"]


def test_being_disabled_or_unable_to_read_the_ledger_is_said(panel, monkeypatch):
    request()
    ledger_path().write_text("This is not a database, whatever its name says.")
    assert "cannot be used" in panel()["problem"]
    monkeypatch.setenv("JEV_COMPACTION_DISABLED", "1")
    assert "JEV_COMPACTION_DISABLED" in panel()["problem"]
