"""`status`, `show`, `restore`, `log`, `on`, `off` and `refresh`, beside a running host."""

import json
import shutil

import pytest

from jev_transform.service.activity import LONGEST_EVENT, MOST_EVENTS, Activity
from jev_transform.service.switches import Switches
from jev_transform.store.ledger import ledger_path
from tests.paths import ROOT
from tests.plugin_shim.driver import wait_until
from tests.plugin_shim.messages import SECRET, chat, command, commands, conversation, cut_ids, prompt, texts


def test_status_shows_each_cut_and_a_saving_that_is_negative_until_the_rewrite_has_paid_off(start, said):
    host = start()
    history = conversation(command("small", "x" * 2000), prompt("words " * 10_000))
    sent = host.request(history)
    wait_until(Activity().sessions)
    own = json.loads(said("status", "one", "--json"))
    assert [cut["id"] for cut in own["cuts"]] == cut_ids(sent) and own["commits"] == 1 and own["dollars"] < 0
    assert own["hidden"] == sum(cut["freed"] for cut in own["cuts"])
    shown = said("status", "one")
    assert "Net saving: -$0." in shown and "bash ./job0" in shown and "without cuts" in shown
    assert "Net saving: -$0." in said("status")
    for _ in range(20):
        host.request(history)
    assert json.loads(said("status", "--json"))["dollars"] > 0


def test_show_gives_what_the_model_sees_and_restore_sends_that_one_original_for_good(start, said):
    host, history = start(), conversation()
    sent = host.request(history)
    marker_id = cut_ids(sent)[2]
    assert json.loads(said("show", marker_id, "--json"))["text"] == texts(sent)[2]
    said("restore", marker_id)
    wanted = [*texts(sent)[:2], texts(history)[2], *texts(sent)[3:]]
    assert texts(unchecked_request(host, history)) == wanted
    host.restart()
    assert texts(unchecked_request(host, [*history, *chat()])) == wanted
    assert [cut["id"] for cut in json.loads(said("status", "one", "--json"))["restored"]] == [marker_id]
    assert "sees the original" in said("show", marker_id)


def test_the_cuts_in_a_ledger_of_the_first_release_are_listed_shown_and_restored(start, said):
    release = ROOT / "tests" / "fixtures" / "0.1.0"
    ledger_path().parent.mkdir(parents=True)
    shutil.copyfile(release / "ledger.sqlite", ledger_path())
    session = json.loads((release / "session.json").read_bytes())
    assert "  one, " in said("status")
    cuts = json.loads(said("status", "one", "--json"))["cuts"]
    shown = [json.loads(said("show", cut["id"], "--json"))["text"] for cut in cuts if cut["action"] != "remove"]
    assert len(cuts) == 5 and shown == [text for text in texts(session["sent"]) if "[jev: " in text]

    said("restore", "--session", "one")
    assert texts(unchecked_request(start(), session["history"])) == texts(session["history"])
    restored = json.loads(said("status", "one", "--json"))["restored"]
    assert len(restored) == 5 and all(cut["title"].startswith(f"{cut['tool']} ") for cut in restored)


def unchecked_request(host, history):
    """A restore breaks the rule that a request extends the last one, which `Host.request` checks."""
    messages = [{**message, "info": {**message["info"], "sessionID": "one"}} for message in history]
    return host.call("request", session="one", messages=messages)


def test_a_model_without_prices_is_given_no_saving_in_dollars(start, said):
    host = start(model={})
    host.request(conversation())
    wait_until(Activity().sessions)
    assert "no prices" in said("status") and "$" not in said("status", "one")


def test_the_log_has_cuts_and_warnings_and_its_file_has_no_conversation_text(start, said):
    host = start({"JEV_SHAPE": "perhaps", "JEV_COMPACTION_DEBUG": "1"})
    host.request(conversation(prompt("confidential"), command("confidential")))
    assert [event["level"] for event in json.loads(said("log", "--json"))] == ["warn", "info"]
    stored = b"".join(path.read_bytes() for path in host.ledger.parent.glob("activity.*"))
    assert b" tokens" in stored and b"confidential" not in stored and SECRET.encode() not in stored


def test_off_stops_new_cuts_in_a_running_host_and_keeps_those_already_made(start, said, monkeypatch):
    host, history, more = start(), conversation(), [*commands(8, "later"), *chat()]
    sent = host.request(history)
    monkeypatch.chdir(host.project)
    said("off", "--project")
    assert host.request(history + more) == sent + more
    wait_until(lambda: "switched off for this project" in said("status", "one"))
    said("on", "--project")
    assert len(cut_ids(host.request(history + more))) == 16


def test_refresh_forces_one_cut_in_the_session_that_it_names(start, said):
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
