"""`show` and `restore`. What they do to a running host is in tests/plugin_shim/test_commands.py."""

import json

import pytest

from jev_transform.config.environment import state_folder
from jev_transform.provider.model import Model
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger, Original, ledger_path
from tests.bridge.recorded import cut, request


def test_show_prints_the_exact_text_and_why(said):
    cut("aaaa1111", text="naïve\n\tline\n[jev: ...]")
    assert json.loads(said("show", "AAAA1111", "--json"))["text"] == "naïve\n\tline\n[jev: ...]"
    assert said("show", "aaaa").endswith("Why: it is old.\nThe model now sees:\n\nnaïve\n\tline\n[jev: ...]\n")


def test_show_says_when_nothing_stands_in(said):
    cut("aaaa1111", text="", action=Action.REMOVE)
    assert "the call and its result are left out" in said("show", "aaaa1111")


def test_restore_says_what_it_costs_and_only_once(said):
    request()
    cut("aaaa1111")
    shown = said("restore", "aaaa1111")
    # 12,000 tokens at $3.75 a million, in place of $0.30.
    assert "adds 2,000 tokens" in shown and "cache up to 12,000 tokens again, once (about $0.041)" in shown
    assert "nothing to restore" in said("restore", "aaaa1111")
    assert "to be restored" in said("status", "one")


@pytest.mark.parametrize(
    ("host", "model", "when"),
    [
        ("pi", "gpt-4.1", "from the next request,"),
        ("claude-code", "claude-sonnet-4-5", "after the next compaction"),
        ("opencode", "anthropic/claude-opus-5-5", "reasoning is bound"),
        ("langchain", "", "from the next request,"),
    ],
)
def test_restore_says_when_the_model_will_see_it(said, host, model, when):
    request(model=Model(id=model), host=host)
    cut("aaaa1111")
    shown = said("restore", "aaaa1111")
    assert when in shown and "$" not in shown


def test_a_whole_session_is_restored_and_no_other(said):
    for marker_id, session in [("aaaa1111", "one"), ("bbbb2222", "one"), ("aaaa1111", "fork")]:
        cut(marker_id, session=session)
    report = json.loads(said("restore", "--session", "one", "--json"))
    assert ([each["id"] for each in report["cuts"]], report["tokens"]) == (["aaaa1111", "bbbb2222"], 4000)
    assert [each["state"] for each in json.loads(said("status", "fork", "--json"))["cuts"]] == ["cut"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["show", "cccc3333"], "No cut has the id"),
        (["restore", "cccc3333"], "No cut has the id"),
        (["restore", "aaaa"], "ambiguous"),
        (["restore", "aaaa1111"], "--session"),
        (["restore", "", "--session", "one"], "not a marker id"),
        (["restore", "\x1b[2J' OR 1"], "not a marker id"),
        (["restore", "--session", "misspelt"], "No session misspelt"),
    ],
)
def test_a_wrong_id_gets_one_line_and_changes_nothing(said, command, cause):
    for marker_id, session in [("aaaa1111", "one"), ("aaaa2222", "one"), ("aaaa1111", "fork")]:
        cut(marker_id, session=session)
    before = ledger_path().read_bytes()
    [line] = said(*command, status=1).splitlines()
    assert cause in line and "\x1b" not in line and ledger_path().read_bytes() == before


def test_restore_with_nothing_named_is_wrong_usage(said):
    assert "give the ID of one cut" in said("restore", status=2)


def test_a_damaged_activity_file_does_not_stand_in_the_way(said):
    cut("aaaa1111")
    (state_folder() / "activity.sqlite").write_text("This is not a database, whatever its name says.")
    assert "The start." in said("show", "aaaa1111")
    assert "the whole history" in said("restore", "aaaa1111")


def test_an_original_that_has_expired_is_named_and_the_others_are_restored(said):
    ledger = Ledger(ledger_path(), archive_bytes=150)
    for digest in ("a" * 32, "b" * 32):
        record = CutRecord(f"{digest}#1", Action.TRUNCATE, "[jev: ...]", "Bash", 20, "it is old")
        ledger.commit("one", [record], [Original(digest, "Bash make", "x" * 100)])
    [line] = said("restore", "aaaaaaaa", status=1).splitlines()
    assert "has expired" in line
    shown = said("restore", "--session", "one")
    assert "Restoring Bash make." in shown and "1 result cannot be restored" in shown
