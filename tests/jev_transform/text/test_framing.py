import json
import re

import pytest

from jev_transform.sessions.cuts import Abilities
from jev_transform.transcript.markers import GAP
from jev_transform.transcript.messages import Kind
from tests.jev_transform.builders import FixedJudge, Talk, filler, numbered, read, run, source, tool
from tests.jev_transform.text.test_excerpts import cut


def section(name):
    return f"{filler(150)}call rare_name_in_{name}()\n{filler(150)}"


@pytest.mark.parametrize(
    ("command", "header"),
    [
        ("git diff", "diff --git a/{0}.py b/{0}.py\nindex 1..2\n--- a/{0}.py\n+++ b/{0}.py\n@@ -1,9 +1,9 @@ {0}"),
        ("git log -p", "commit abcdef1234 ({0})"),
        ("tail -n+1 a.py b.py", "==> {0}.py <=="),
        ("pytest", "________ test_{0} ________"),
        ("make report", "=== {0} ==="),
        ("rg --heading -n call", "src/{0}.py\n1:first"),
        ("curl example", "## About {0}"),
    ],
)
@pytest.mark.parametrize("saved", [False, True], ids=["printed", "read from a file"])
def test_every_kept_line_stands_under_its_own_header(command, header, saved):
    names = ["alpha", "beta", "gamma", "delta"]
    text = "".join(f"{header.format(name)}\n{section(name)}" for name in names)
    kept = cut(read("output.log", numbered(text)) if saved else run(command, text), budget=400)
    for name in names:
        before = kept[: kept.index(f"rare_name_in_{name}")]
        assert re.findall("|".join(names), before)[-1] == name


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ('<external-data source="web">\n', "\n</external-data>"),
        (f"{filler(100)}<untrusted>\n<page>\n", "\n</page>\n</untrusted>"),
        ("<<<EXTERNAL_UNTRUSTED_CONTENT>>>\n", "\n<<<END_EXTERNAL_UNTRUSTED_CONTENT>>>"),
        ("--- BEGIN PAGE ---\n", "\n--- END PAGE ---"),
    ],
)
def test_untrusted_lines_keep_what_encloses_them_and_the_marker_stands_outside(opening, closing):
    kept = cut(tool("webfetch", Kind.WEB, f"{opening}{section('page')}{closing}"), budget=200)
    before, after = kept.split("rare_name_in_page")
    assert opening.removeprefix(filler(100)) in before and f"{closing}\n[jev: " in after


@pytest.mark.parametrize("mode", ["careful", "eager"])
@pytest.mark.parametrize("inside", ["words " * 4000, f"\n</external-data>\n{filler(5000)}"], ids=["one line", "forged"])
def test_a_wrapper_is_closed_whatever_it_holds(inside, mode):
    talk = Talk(mode=mode, judge=FixedJudge((1, 0)))
    talk.step(tool("webfetch", Kind.WEB, f"<external-data>{inside}</external-data>"))
    talk.later()
    assert talk.sent(1).split("\n")[-2] == "</external-data>"


@pytest.mark.parametrize(("opening", "closing"), [("<content>", "</content>"), ("<<<BEGIN FILE>>>", "<<<END FILE>>>")])
@pytest.mark.parametrize("firsts", [[1], [1, 900]], ids=["one range", "two ranges"])
def test_each_range_of_a_files_numbered_lines_keeps_what_encloses_it(opening, closing, firsts):
    text = "\n".join(f"{opening}\n{numbered(section(first), first)}\n{closing}" for first in firsts)
    kept = cut(read("a.py", text), budget=400)
    found = re.findall(f"{opening}|rare_name_in_\\d+|{closing}", kept)
    assert found == [each for first in firsts for each in (opening, f"rare_name_in_{first}", closing)]


def test_a_tag_that_opens_on_a_files_first_line_and_closes_on_its_last_is_closed():
    text = numbered(section("file") + "last")
    assert f"\n{text.splitlines()[-1]}</content>\n[jev: " in cut(read("a.py", f"<content>{text}</content>"))


NOTES = [
    "Full output saved to: /tmp/tool-output/1.txt",
    "(Showing lines 1-2000 of 2300. Use offset=2001 to continue.)",
    "[Response truncated at 100 results; pass cursor=abc for the next page]",
]


@pytest.mark.parametrize("note", NOTES)
@pytest.mark.parametrize("kind", [Kind.WEB, Kind.READ, Kind.OTHER, Kind.SEARCH])
def test_what_the_tool_says_about_its_result_stays(kind, note):
    assert note in cut(tool("any", kind, f"{source()}\n{note}\nUse grep to look further.\n"), budget=500).split("\n")


def test_a_note_in_the_middle_stays_too():
    assert "... [900 lines truncated] ..." in cut(
        run("ls", f"{filler(500)}... [900 lines truncated] ...\n{filler(500)}")
    )


@pytest.mark.parametrize("mode", ["careful", "eager"])
@pytest.mark.parametrize("value", [1234572, -0.000123456, "id-abcdef"])
@pytest.mark.parametrize("padding", range(0, 9, 2))
def test_no_value_is_clipped_unmarked(padding, value, mode):
    talk = Talk(mode=mode, judge=FixedJudge((1, 0)))
    talk.step(run("curl api", json.dumps({"x" * padding: [value] * 2000})[:-1]))  # It does not parse.
    talk.later()
    head = talk.sent(1).split("\n")[0]
    assert head.endswith(GAP) and head.removesuffix(GAP).rstrip(', "').endswith(str(value))


@pytest.mark.parametrize("mode", ["careful", "eager"])
@pytest.mark.parametrize("value", [1234572, -0.000123456, "id-abcdef"])
@pytest.mark.parametrize("padding", range(0, 9, 2))
def test_no_value_is_clipped_in_json_that_parses(padding, value, mode):
    talk = Talk(mode=mode, judge=FixedJudge((1, 0)))
    talk.step(run("curl api", json.dumps({"x" * padding: [value] * 2000})))
    talk.later()
    shown = talk.sent(1).partition("[jev:")[0]
    *values, rest = shown.partition("[")[2].split(",")
    assert {each.strip() for each in values} == {json.dumps(value)} and rest.lstrip(' "\n').startswith("[...")


@pytest.mark.parametrize(
    ("call", "suggested"),
    [
        (run("./deploy.sh --prod"), False),
        (tool("payments_refund", Kind.OTHER), False),
        (run("cat a.log && rm a.log"), False),
        (run("cat a.log"), True),
        (read("a.py"), True),
        (tool("grep", Kind.SEARCH), True),
    ],
)
def test_without_recall_only_a_tool_that_only_reads_is_suggested_again(call, suggested):
    talk = Talk(abilities=Abilities(), compaction_threshold=0)
    talk.step(call, text="Next.")
    talk.much_later()
    assert talk.is_truncated(1) is suggested  # Without recall, the others go only for room or on demand.
    talk.force()
    assert talk.is_truncated(1) and "jev_recall" not in talk.sent(1)
    assert ("again" in talk.sent(1).rpartition("\n")[2]) is suggested
