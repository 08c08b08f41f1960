import json
import re
from contextlib import closing

import pytest
from msgspec.structs import replace

from bridge.cli.status import NEWEST
from jev_transform import Compactor
from jev_transform.outcome import Outcome
from jev_transform.provider.model import Model
from jev_transform.service.activity import Activity
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.transcript.messages import Message, Usage
from tests.bridge.recorded import PRICED, WAITING, change_activity, cut, request
from tests.jev_transform.library import chats

SECRET = "0b9c2f4e-1d3a-4c5b-8e7f-a1b2c3d4e5f6"
NASTY = "[bold]a\x1b[2J\x1b]0;title\x07\u202eb\nc"


def test_sessions_are_shown_by_title_and_project_with_their_totals(said):
    request("one", title="Fix the upload", project="/work/api", fetched_back=2)
    request("two", Model(), title="Write docs", project="/work/site")
    shown = said("status")
    assert shown.index("Write docs (/work/site, opencode)") < shown.index("Fix the upload (/work/api, opencode)")
    assert "net saving 20,000 tokens (no prices)" in shown and "net saving $0.060" in shown
    assert "2 sessions, with 8,000 tokens not sent" in shown and "leaves out 1 session with no prices" in shown
    assert "fetched 2 cut results back" in shown


@pytest.mark.parametrize(
    ("period", "names"),
    [("30m", []), ("12h", ["today"]), ("1.5D", ["today"]), ("4w", ["today", "last week"]), ("9w", None)],
)
def test_a_period_lists_and_totals_its_own_sessions(said, period, names):
    ages = {"today": 3600, "last week": 8 * 86_400, "last month": 40 * 86_400}
    for name, age in ages.items():
        request(name)
        change_activity("UPDATE sessions SET seen = seen - ? WHERE id = ?", age, name)
    names = list(ages) if names is None else names
    report = json.loads(said("status", "--since", period, "--json"))
    assert [each["id"] for each in report["sessions"]] == names
    assert (report["unsent"], report["dollars"] or 0) == (4000 * len(names), pytest.approx(0.06 * len(names)))
    assert [name for name in ages if name in said("status", "--since", period)] == names


@pytest.mark.parametrize("period", ["", "3", "yesterday", "0d", "1y", "9" * 400 + "d"])
def test_a_period_that_is_none_is_wrong_usage(said, period):
    assert "such as 30m, 12h, 1d or 4w" in said("status", "--since", period, status=2)


def test_of_ten_thousand_sessions_the_newest_few_are_shown_and_all_are_totalled(said):
    request("newest")
    change_activity(
        """WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9999)
           INSERT INTO sessions
           (id, host, seen, model, context_limit, tokens, hidden, report, requests, commits, unsent)
           SELECT 'older' || n, 'pi', (SELECT seen FROM sessions) - n, '', 0, 1, 1, '', 1, 0, 1 FROM numbers"""
    )
    shown = said("status")
    assert "  newest, " in shown and shown.count("  older") == NEWEST - 1
    assert "10,000 sessions, with 13,999 tokens not sent" in shown and "--since" in shown


def test_a_cut_is_named_by_its_file_within_the_project_or_its_command(said):
    request(project="/work/api")
    cut("aaaa1111", "read /work/api/src/upload.py")
    cut("bbbb2222", "bash cat /work/api-old/README")
    cuts = json.loads(said("status", "one", "--json"))["cuts"]
    assert [(each["id"], each["title"]) for each in cuts] == [
        ("aaaa1111", "read src/upload.py"),
        ("bbbb2222", "bash cat /work/api-old/README"),
    ]
    assert "aaaa1111  read src/upload.py" in said("status", "one")


@pytest.mark.parametrize("typed", [f"API_KEY_PROD={SECRET} make", f"curl --user=me:{SECRET}", "echo plainword"])
def test_no_report_shows_a_secret_from_a_command_or_a_title(said, monkeypatch, typed):
    monkeypatch.setenv("TYPESAFE_API_KEY", "plainword")
    request(title=f"Run {typed}")
    cut("aaaa1111", f"bash {typed}")
    reports = [["status"], ["status", "one"], ["show", "aaaa1111"]]
    commands = [*reports, *([*each, "--json"] for each in reports), ["panel", "one"], ["restore", "aaaa1111"]]
    for shown in (said(*command) for command in commands):
        assert "[masked]" in shown and SECRET not in shown and "plainword" not in shown


def test_control_and_direction_characters_stay_text(said):
    request(title=NASTY, project=NASTY)
    cut("aaaa1111", f"read {NASTY}", text=NASTY)
    panel = json.loads(said("panel", "one"))["choices"][-1]["title"]
    for shown in (said("status"), said("status", "one"), said("show", "aaaa1111"), said("restore", "aaaa1111"), panel):
        assert r"\u202eb\nc" in shown and not set(shown) & set("\x1b\x07\u202e")


def test_a_saving_at_list_prices_is_labelled_and_assumed_facts_are_named(said):
    request(model=replace(PRICED, list_prices=True, assumed=("the cache lasts 30 minutes",)))
    for shown in (said("status", "--details"), said("status", "one")):
        assert "$0.060 at list prices" in shown and "Assumed about p/m: the cache lasts 30 minutes." in shown
    assert json.loads(said("status", "--json"))["list_prices"] is True


def test_the_hosts_own_prices_get_no_label(said):
    request()
    assert not [word for word in ("list prices", "Assumed") if word in said("status") + said("status", "one")]


def test_a_session_can_be_named_by_the_start_of_its_id(said):
    for name in ("ses_a", "ses_ab1", "ses_ab2", "ses_c9"):
        request(name)
    assert [json.loads(said("status", start, "--json"))["id"] for start in ("ses_a", "ses_c")] == ["ses_a", "ses_c9"]
    assert "2 sessions start with ses_ab" in said("status", "ses_ab", status=1)
    assert "No session ses_x" in said("status", "ses_x", status=1)


def test_last_is_the_newest_session_of_this_project_or_else_of_any(said, tmp_path, monkeypatch):
    assert "No request has been seen" in said("status", "--last", status=1)
    request("here", project=str(tmp_path))
    request("subagent", project=str(tmp_path), parent="here")
    request("elsewhere", project="/work/api")
    assert json.loads(said("status", "--last", "--json"))["id"] == "elsewhere"
    monkeypatch.chdir(tmp_path)
    assert json.loads(said("status", "--last", "--json"))["id"] == "here"


def cut_request(used, freed, hidden, messages=(), **more):
    outcome = Outcome(edits=[], reason=WAITING, tokens=used, used=used, hidden=hidden, freed=freed, **more)
    with closing(Activity()) as activity:
        activity.note_request("one", "serve", PRICED, outcome, messages)


def test_a_batch_takes_the_providers_count_and_then_stays_put(said):
    cut_request(50_000, 30_000, 30_000, [Message(role="assistant", usage=Usage(prompt=79_000))])
    reply = Message(role="assistant", usage=Usage(prompt=40_000))
    cut_request(41_000, 0, 30_000, [reply])
    cut_request(42_000, 0, 45_000, [reply], rate=1.5)
    report = json.loads(said("status", "one", "--json"))

    assert [(each["request"], each["before"], each["after"]) for each in report["batches"]] == [(1, 80_000, 40_000)]
    assert (report["hidden"], report["unsent"], report["token_rate"]) == (40_000, 120_000, 1)
    assert re.search(r"80,000 +40,000", said("status", "one"))


def test_a_new_cut_says_when_it_will_have_paid_and_does_so_then(said):
    # Each request reads 3,000 tokens' worth less, and 20,000 tokens are cached again at 1.15 times the price.
    cut_request(20_000, 30_000, 30_000, saving=3000 - 23_000, read_again=20_000)
    assert all("paid back in about 7 more requests" in said("status", *more) for more in ([], ["one"]))
    for _ in range(7):
        assert "paid back" in said("status")
        cut_request(20_000, 0, 30_000, saving=3000)
    assert "paid back" not in said("status") and "net saving $0.003" in said("status")


def test_hundreds_of_folded_calls_and_their_reasoning_take_a_line_each_and_one_call_can_be_restored(said):
    request()
    keys = [f"{number:04x}{'a' * 28}#1" for number in range(300)]
    folded = [
        CutRecord(key, Action.DROP_MESSAGE, "", "read", 100, "old", f"read {key[:4]}.py", fold=keys[0]) for key in keys
    ]
    folded[0] = replace(folded[0], text='[jev: this call ran; call jev_recall "ffff0000"]')
    reasoning = [CutRecord(f"reasoning-{'b' * 32}#{n}", Action.DROP_REASONING, "", "", 10, "old") for n in range(50)]
    Ledger(ledger_path()).commit("one", folded + reasoning)

    shown = said("status", "one")
    assert len(shown.splitlines()) < 20 and "300 calls" in shown and "50 steps" in shown
    assert "read 0007.py" in said("status", "one", "--details") and "Restoring read 0007.py." in said("restore", "0007")
    states = [(each["folded"], each["state"]) for each in json.loads(said("status", "one", "--json"))["cuts"]]
    assert states[:2] == [(299, "cut"), (0, "restoring")]
    assert "Restoring read 0000.py." in said("restore", "0000aaaa") and "298 calls" in said("status", "one")
    assert "Restoring 298" in said("restore", "ffff0000")


@pytest.mark.parametrize(("memory", "title"), [(1, "Fix the upload"), (0, "")])
def test_with_no_title_from_the_host_the_first_line_typed_serves(said, memory, title):
    history = [chats.user("<context>A note of the host's.</context>"), chats.user("Fix the upload\nIt is slow.")]
    Compactor(session="one", settings={"JEV_MEMORY": memory}).compact(history)
    assert json.loads(said("status", "one", "--json"))["title"] == title
