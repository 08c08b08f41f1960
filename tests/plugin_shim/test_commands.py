"""`status`, `log`, `on`, `off` and `refresh`, beside a running host."""

import json

import pytest

from bridge.cli.parser import dispatch
from bridge.records.switches import Switches
from jev_transform.activity import LONGEST_EVENT, MOST_EVENTS, Activity
from tests.plugin_shim.driver import wait_until
from tests.plugin_shim.messages import SECRET, chat, command, commands, conversation, cut_ids, prompt


@pytest.fixture
def said(capsys):
    def run_here(*arguments, status=0):
        assert dispatch(list(arguments)) == status
        return "".join(capsys.readouterr())

    return run_here


def test_status_shows_each_cut_and_a_saving_that_is_negative_until_the_rewrite_has_paid_off(start, said):
    host = start()
    history = conversation(command("small", "x" * 2000), prompt("words " * 10_000))
    sent = host.request(history)
    wait_until(Activity().sessions)
    own = json.loads(said("status", "one", "--json"))
    assert [cut["id"] for cut in own["cuts"]] == cut_ids(sent) and own["commits"] == 1 and own["dollars"] < 0
    assert own["hidden"] == sum(cut["freed"] for cut in own["cuts"])
    shown = said("status", "one")
    assert "net of cache rewrites: -$0." in shown and "keep_result 0.10" in shown and "Room gained: 1%" in shown
    assert "for a net -$0." in said("status")
    for _ in range(20):
        host.request(history)
    assert json.loads(said("status", "--json"))["dollars"] > 0


def test_a_model_without_prices_is_given_no_saving(start, said):
    host = start(model={})
    host.request(conversation())
    wait_until(Activity().sessions)
    assert "no prices" in said("status") and "$" not in said("status", "one")


def test_the_log_has_commits_and_warnings_and_its_file_has_no_conversation_text(start, said):
    host = start({"JEV_SHAPE": "perhaps", "JEV_COMPACTION_DEBUG": "1"})
    host.request(conversation(prompt("confidential"), command("confidential")))
    assert [event["level"] for event in json.loads(said("log", "--json"))] == ["warn", "info"]
    stored = b"".join(path.read_bytes() for path in host.ledger.parent.glob("activity.*"))
    assert b"Freed" in stored and b"confidential" not in stored and SECRET.encode() not in stored


def test_off_stops_new_cuts_in_a_running_host_and_keeps_those_already_made(start, said, monkeypatch):
    host, history, more = start(), conversation(), [*commands(8, "later"), *chat()]
    sent = host.request(history)
    monkeypatch.chdir(host.project)
    said("off", "--project")
    assert host.request(history + more) == sent + more
    wait_until(lambda: "left alone: switched off for this project" in said("status"))
    said("on", "--project")
    assert len(cut_ids(host.request(history + more))) == 16


def test_refresh_forces_one_pass_in_the_session_that_it_names(start, said):
    host = start({"JEV_MODE": "room"})
    history, other = ([prompt(), *(command("same") for _ in range(10)), *chat(30)] for _ in range(2))
    assert host.request(history) == history
    wait_until(Activity().sessions)
    said("refresh", "one")
    assert host.request(other, "other") == other
    sent, more = host.request(history), [*(command("same") for _ in range(10)), *chat(30)]
    assert sent != history and host.request(history + more) == sent + more


def test_the_log_is_bounded_and_control_codes_in_it_stay_text(said):
    activity = Activity()
    for number in range(MOST_EVENTS + 5):
        activity.note_event("[bold]", "warn", f"event {number} \x1b[2J{'word ' * 200}")
    events = json.loads(said("log", "--json"))
    assert (len(events), len(events[0]["text"])) == (MOST_EVENTS, LONGEST_EVENT)
    assert events[0]["text"].startswith("event 5 ")
    shown = said("log")
    assert shown.count("\n") == shown.count("[bold]") == 50 and "\x1b" not in shown


def test_before_any_request_the_commands_say_so(said):
    assert "No request has been seen" in said("status") and "Nothing has been logged" in said("log")


@pytest.mark.parametrize("name", ["status", "refresh"])
def test_a_session_that_was_never_seen_is_a_failure(said, name):
    assert "No session misspelt has been seen" in said(name, "misspelt", status=1)


def test_a_projects_switch_covers_its_subfolders_and_no_other_project(said, tmp_path, monkeypatch):
    (tmp_path / "project" / "src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    said("off", "--project")
    assert not Switches(tmp_path / "project2").hold()
    monkeypatch.chdir("src")
    assert "off for this project" in said("on")
    assert "has to wait" in said("refresh")
    assert said("on", "--project") == "Pruning is on.\n"
