import json

import pytest
from msgspec.structs import replace

from bridge.cli.status import NEWEST
from jev_transform.provider.model import Model
from tests.bridge.recorded import PRICED, change_activity, cut, request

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
