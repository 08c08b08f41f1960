"""What only Pi does: commands, variables, warming, and the removal of calls."""

import json
import re

from tests.doubles.jev import KEY, JevDouble
from tests.doubles.model import Say
from tests.e2e.machine import blocks, cut, results
from tests.e2e.pi_and_dsh.scripts import DONE, SMALL, cut_only_for_room, id_in, only_pi, rereads

pytestmark = only_pi


def test_pi_commands_answer_and_the_footer_shows_the_pruning(host):
    cut_only_for_room(host)
    with host.attached() as type_line:

        def answer(command):
            return type_line(command)[-1]["message"]

        footer = [each.get("statusText") for each in type_line("Look.", [*rereads(host), DONE])]
        assert footer[-2:] == ["jev: pruning…", None]
        assert "room is not short" in answer("/jev-status")
        assert "switched off" in answer("/jev-off")
        answer("/jev-refresh")
        type_line("Go on.", [DONE])
        assert not cut(host.model.requests[-1])
        assert answer("/jev-on") == "Pruning is on."
        type_line("And on.", [DONE])
        assert "Judge: local" in answer("/jev-diagnostics")
        assert " cuts, with " in answer("/jev-status") == answer("/jev-stats")
    assert sum("line 75 " in result for result in results(host.model.requests[-1])) < 8


def idle_for_an_hour(host, *later):
    entries = [json.loads(line) for line in host.session_file.read_text().splitlines()]
    for entry in entries:
        if "message" in entry:
            entry["message"]["timestamp"] -= 3_600_000
    entries += [{**entry, "id": "later", "parentId": entries[-1]["id"]} for entry in later]
    host.session_file.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))


def test_pi_cuts_for_free_after_an_idle_gap_and_drops_the_thinking_bound_to_the_cut(host):
    host.env |= SMALL
    host.use_model("claude-opus-5-1", reasoning=True)
    before = host.run("Look.", [*rereads(host, thinking="Hmm."), DONE])[-1]
    assert not cut(before)
    idle_for_an_hour(host)

    first, second = host.run("Go on.", [host.read("next.dat", thinking="Now."), DONE])
    assert cut(first)
    assert len(blocks(before, "thinking")) == 8
    assert len(blocks(first, "thinking")) == 1
    assert results(second)[:-1] == results(first)
    assert [block["thinking"] for block in blocks(second, "thinking")] == ["Hmm.", "Now."]


def test_an_idle_cache_is_not_taken_for_expired_if_pi_kept_it_warm_or_asked_for_a_long_life(host):
    cut_only_for_room(host)
    host.use_model("claude-opus-4", promptCache={"short": 300, "long": 7200})
    host.run("Look.", [*rereads(host), DONE])
    del host.env["JEV_MODE"]
    stored = host.session_file.read_text()
    last = json.loads(stored.splitlines()[-1])
    warming = {"type": "usage", "kind": "cache_warm", "timestamp": last["timestamp"], "usage": last["message"]["usage"]}

    def report(retention, *later):
        host.session_file.write_text(stored)
        idle_for_an_hour(host, *later)
        host.env["PI_CACHE_RETENTION"] = retention
        host.run("Go on.", [DONE])
        return json.loads(host.cli("status", "--json"))["sessions"][0]["report"]

    assert "expired" in report("short")
    assert "expired" not in report("short", warming) + report("long")


def test_pi_removes_a_call_with_its_result_and_loads_one_of_two_copies(host, jev):
    host.cli("install", "pi", "--project")
    jev.score = lambda question: (0.1, 0.1) if re.search("file[01]", question) else (0.9, 0.9)
    alone, *parallel = host.reads(3)
    both = Say("Two at once.", [call for say in parallel for call in say.calls])
    script = [alone, both, host.read("x.dat"), host.read("y.dat"), DONE]
    last = host.run("Look.", script, "--approve")[-1]
    assert [block["input"]["path"] for block in blocks(last, "tool_use")] == ["file2.dat", "x.dat", "y.dat"]
    assert [result.split()[0] for result in results(last)] == ["file2.dat", "x.dat", "y.dat"]
    assert "Two at once." in json.dumps(last)

    host.cli("uninstall", "pi")
    [resumed] = host.run("Go on.", [DONE], "--approve")
    assert results(resumed) == results(last)
    assert "jev_recall" in [tool["name"] for tool in resumed["tools"]]


def test_removed_calls_come_back_in_their_places_with_their_results(host, jev):
    jev.score = lambda question: (0.1, 0.1) if re.search("file[0-2]", question) else (0.9, 0.9)
    alone, *parallel = host.reads(4)
    three = Say("Three at once.", [call for say in parallel for call in say.calls])
    first = host.run("Look.", [alone, three, host.read("x.dat"), host.read("y.dat"), DONE])
    assert len(results(first[-1])) == 3

    host.type_between_turns("/jev-restore all")
    for request in host.run("Go on.", [host.read("z.dat"), DONE]):
        assert results(request)[:4] == results(first[2])
        assert blocks(request, "tool_use")[:4] == blocks(first[2], "tool_use")


def test_the_variables_of_pi_fast_jev_compaction_are_obeyed(host):
    events = host.home / "events.jsonl"
    own = {"GOAL": "Find the okapi.", "MODEL": "theirs", "PRESERVE_RECENT_MESSAGES": "1", "SUCCESS_FRESH_MS": "9"}
    own |= {"DIAGNOSTICS_FILE": str(events), "DIAGNOSTICS_STDERR": "1"}
    with JevDouble() as jev:
        host.env |= {f"PI_JEV_{name}": value for name, value in (own | {"BASE_URL": jev.url}).items()}
        host.env |= {"TYPESAFE_API_KEY": KEY, "JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": "0", "JEV_MODEL": "ours"}
        last = host.run("Look for a zebra.", [*host.reads(3), DONE])[-1]

    assert len(cut(last)) == 2
    assert {(each.body["model"], each.body["state"].split("\n")[1]) for each in jev.received} == {
        ("ours", "- Find the okapi.")
    }
    assert host.log.count("jev-compaction: PI_JEV_SUCCESS_FRESH_MS has no counterpart") == 1
    lines = events.read_text().splitlines()
    assert any(json.loads(line)["text"].startswith("Cut ") for line in lines)
    assert all(line in host.log and "zebra" not in line and "file0" not in line for line in lines)
    cleared, shown = host.type_between_turns("/jev-diagnostics-clear", "/jev-diagnostics 3")
    assert "Cut " not in events.read_text() + cleared + shown and str(events) in shown


def test_a_session_that_is_switched_off_goes_out_uncut_and_switching_it_on_makes_a_pass(host):
    cut_only_for_room(host)
    with host.attached() as type_line:

        def answer(command):
            return type_line(command)[-1]["message"]

        def sent_next():
            type_line("Go on.", [DONE])
            return host.model.requests[-1]

        type_line("Look.", [*rereads(host), DONE])
        whole = results(host.model.requests[-1])
        answer("/jev-refresh")
        pruned = results(sent_next())
        assert pruned != whole and "Add the word session" in answer("/jev-off now")

        answer("/jev-off session")
        answer("/jev-on session")
        assert results(sent_next()) == pruned

        assert "switched off for this session" in answer("/jev-off session")
        assert "Pruning is on." in host.cli("status")
        assert "has to wait" in answer("/jev-refresh")
        assert results(sent_next()) == whole
    assert results(host.run("After a restart.", [DONE])[0]) == whole
    assert host.type_between_turns("/jev-on session")[0].startswith("Pruning is on.")
    assert results(host.run("And on.", [DONE])[0])[0] == pruned[0] != whole[0]


def test_diagnostics_can_have_the_judges_scores(host, jev):
    jev.score = lambda _: (0.75, 0.25)
    host.env["JEV_DIAGNOSTICS_SCORES"] = "1"
    last = host.run("Look.", [*host.reads(4), DONE])[-1]

    [log] = host.home.rglob("diagnostics.jsonl")
    line = f"Scores of {id_in(results(last)[0])} \\(read, .*\\): keep_call 0.75, keep_result 0.25; truncate"
    assert re.search(line, log.read_text()) and "file0" not in log.read_text()
