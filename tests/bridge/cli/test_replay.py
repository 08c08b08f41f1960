import gzip
import json
import os
import re
import subprocess
from html.parser import HTMLParser

import pytest

from tests.bridge.samples import SAMPLES
from tests.doubles.jev import JevDouble
from tests.fitting.prediction import errors_by_folder, share_near
from tests.paths import CORPUS, DEMO, WORKER, needs_corpus


def replay(*arguments, **env):
    return subprocess.run([WORKER, "replay", *arguments], capture_output=True, text=True, env=os.environ | env)


def figures(*arguments, **env):
    return json.loads(replay(*arguments, "--json", **env).stdout)["alternatives"]


def test_bundled_session_is_shown_beside_the_alternatives_and_nothing_is_stored(scratch_home):
    done = replay(DEMO, "--compare")
    assert done.returncode == 0
    assert done.stdout.split("\n")[6].split() == ["no", "plugin", "jev-compaction", "eager", "mode", "plain", "masking"]
    for row in (
        "bill",
        "net bill",
        "tokens sent",
        "peak context",
        "names kept",
        "lines kept",
        "cache breaks",
        "Jev requests",
    ):
        assert f"\n{row} " in done.stdout
    assert list(scratch_home.rglob("*")) == []


def test_the_first_line_has_the_period_the_net_saving_the_fetches_and_the_command():
    shown, ours = replay(DEMO).stdout, figures(DEMO)["jev-compaction"]
    first = shown.splitlines()[0]
    assert re.match(r"opencode, 1 session of \d{4}-\d\d-\d\d: net saving \$", first) and "plain masking" not in shown
    assert f"({1 - ours['net_bill']:.1%} of input), {ours['fetches_per_100']:g} fetches" in first
    assert first.endswith("averted. Run `jev-compaction install`.")


def test_bundled_session_costs_less_with_us_and_more_with_masking():
    result = figures(DEMO, "--cache", "breakpoint")
    assert result["jev-compaction"]["bill"] < result["no plugin"]["bill"] == 1 < result["plain masking"]["bill"]
    assert result["jev-compaction"]["peak"] < result["no plugin"]["peak"]


def test_at_a_limit_every_column_covers_the_same_requests_and_pays_for_its_summaries():
    report = json.loads(replay(DEMO, "--json", "--cache", "breakpoint", JEV_CONTEXT_LIMIT="45000").stdout)
    ours, plain = (report["alternatives"][name] for name in ("jev-compaction", "no plugin"))

    assert report["requests"] == json.loads(replay(DEMO, "--json").stdout)["requests"]
    assert ours["overflows"] < plain["overflows"] and 0.5 < ours["bill"] < 1.5
    assert f", {plain['overflows'] - ours['overflows']} summar" in report["verdict"][0]
    assert plain["net_bill"] > 1 and f"({abs(1 - ours['net_bill'] / plain['net_bill']):.1%} of" in report["verdict"][0]


def test_with_no_arguments_the_sessions_of_every_host_are_found(scratch_home):
    assert "No session was found" in replay(PATH=os.defpath).stderr
    places = {
        "claude-code": ".claude/projects/work/a.jsonl",
        "pi": ".pi/agent/sessions/work/b.jsonl",
        "codex": ".codex/sessions/2026/01/02/c.jsonl",
        "dsh": ".dsh/sessions/work/d/session.v4.jsonl",
    }
    for host, place in places.items():
        (scratch_home / place).parent.mkdir(parents=True)
        (scratch_home / place).write_text("".join(f"{json.dumps(each)}\n" for each in SAMPLES[host]))
    (scratch_home / ".pi/agent/sessions/work/broken.jsonl").write_text("not a session")

    for done in (replay("--json", PATH=os.defpath), replay("--json", scratch_home)):
        report = json.loads(done.stdout)
        assert len(report["sessions"]) == 4 and "broken.jsonl" in done.stderr
        assert {line.split()[-1] for line in report["verdict"]} == {"claude`.", "pi`.", "codex`.", "dsh`."}


def test_what_was_needed_after_its_cut_is_paid_for_and_listed_by_file():
    report = json.loads(replay(DEMO, "--json", JEV_MODE="eager", JEV_KEEP_THRESHOLD="1").stdout)
    ours, plain = (report["alternatives"][name] for name in ("jev-compaction", "no plugin"))
    assert ours["net_bill"] > ours["bill"] and plain["net_bill"] == 1
    worst = report["losses"][0]
    assert worst["names"] + worst["lines"] > 0
    assert worst["source"] in replay(DEMO, "--compare", JEV_MODE="eager", JEV_KEEP_THRESHOLD="1").stdout


def test_hosted_judge_is_asked_only_when_it_is_named():
    with JevDouble() as jev:
        assert figures(DEMO, **jev.env)["eager mode"]["jev_requests"] == 0
        assert jev.received == []
        result = figures(DEMO, "--judge", "custom", **jev.env)
    careful, eager = (result[name]["jev_requests"] for name in ("jev-compaction", "eager mode"))
    assert 0 < careful < eager
    assert careful + eager == len(jev.received)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_page_is_self_contained_and_session_text_stays_text(tmp_path):
    hostile = "<script>alert(1)</script><img src=x>"
    export = json.loads(gzip.decompress(DEMO.read_bytes()))
    for part in (part for message in export["messages"] for part in message["parts"] if part.get("tool") == "bash"):
        part["state"]["input"]["command"] = f"{hostile} \ud83d {part['id']}"
    session = tmp_path / "<b>.json"
    session.write_text(json.dumps(export))
    assert replay(session, "--html", tmp_path / "page.html").returncode == 0
    page = Page((tmp_path / "page.html").read_text())
    names = [tag for tag, _ in page.tags]
    assert hostile in page.text
    assert not {"script", "img", "b", "link"} & set(names)
    assert not any("src" in attributes or "href" in attributes for _, attributes in page.tags)
    assert names.count("polyline") == 4
    assert any(attributes.get("class") == "cut" for tag, attributes in page.tags if tag == "line")


def test_page_is_not_written_over_a_session(tmp_path):
    session = tmp_path / "session.json.gz"
    session.write_bytes(DEMO.read_bytes())
    done = replay("--html", session, DEMO)
    assert (done.returncode, session.read_bytes()) == (1, DEMO.read_bytes())
    assert "ends in .html" in done.stderr


def test_page_opens_on_the_total_and_ranks_the_sessions_with_their_detail_folded(tmp_path):
    (tmp_path / "small.json").write_text(json.dumps(SAMPLES["opencode"][0]))
    replay(tmp_path / "small.json", DEMO, "--html", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())

    assert page.text.index("net saving") < page.text.index(DEMO.name) < page.text.index("small.json")
    assert not any("open" in attributes for tag, attributes in page.tags if tag == "details")


def test_a_session_with_no_request_gets_no_figures(tmp_path):
    (tmp_path / "empty.json").write_text('{"info": {}, "messages": []}')
    done = replay(tmp_path / "empty.json")
    assert (done.returncode, done.stdout) == (1, "") and "no reply" in done.stderr


def test_a_subagents_own_transcript_is_read_like_any_other(tmp_path):
    for name, more in (("main", {}), ("agent", {"isSidechain": True})):
        (tmp_path / name).write_text("".join(f"{json.dumps(each | more)}\n" for each in SAMPLES["claude-code"]))
    assert figures(tmp_path / "agent") == figures(tmp_path / "main")


def test_sessions_that_are_replayed_side_by_side_give_the_figures_of_each_alone(tmp_path):
    (tmp_path / "small.json").write_text(json.dumps(SAMPLES["opencode"][0]))
    both = json.loads(replay(DEMO, tmp_path / "small.json", "--json").stdout)["sessions"]
    assert [each["figures"] for each in both] == [
        figures(each)["jev-compaction"] for each in (DEMO, tmp_path / "small.json")
    ]


@needs_corpus
@pytest.mark.parametrize(
    ("folder", "cache", "bill", "kept"),
    [("opencode", "breakpoint", 0.80, 0.99), ("opencode", "prefix", 0.84, 0.99), ("pi", "breakpoint", 0.85, 0.98)],
)
def test_recorded_sessions_cost_less_and_keep_their_evidence(folder, cache, bill, kept):
    ours = figures(*sorted((CORPUS / folder).iterdir()), "--cache", cache)["jev-compaction"]
    assert ours["bill"] <= bill
    assert ours["worst_bill"] <= 1.10
    assert min(ours["names_kept"], ours["lines_kept"]) >= kept


@needs_corpus
@pytest.mark.parametrize("folder", ["claude-code", "opencode", "pi", "codex"])
@pytest.mark.slow
def test_the_next_requests_size_is_predicted_within_a_twentieth(folder):
    [errors] = errors_by_folder(sorted((CORPUS / folder).iterdir())).values()
    assert share_near(errors) >= 0.95
