"""The two hosts that store our cuts in their own log, each installed with `jev-compaction install`."""

import base64
import json
import re

import pytest

from bridge.hosts.session_files import read_session_file
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.e2e.dsh import Dsh
from tests.e2e.machine import blocks, cut, results
from tests.e2e.pi import Pi

DONE = Say("Done.")
SMALL = {"JEV_COMPACTION_THRESHOLD": "1000", "JEV_PRESERVE_RECENT": "2"}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"

only_pi = pytest.mark.parametrize("host", [Pi], indirect=True)
only_dsh = pytest.mark.parametrize("host", [Dsh], indirect=True)


@pytest.fixture(params=[Pi, Dsh])
def host(request, scratch_home):
    with ScriptedModel() as model:
        machine = request.param(scratch_home, model)
        machine.cli("install", machine.name)
        yield machine


@pytest.fixture
def jev(host):
    """Has every old result truncated at once."""
    with JevDouble() as double:
        host.env |= {**double.env, **SMALL, "JEV_MODE": "eager"}
        yield double


def recall(nth, page=""):
    def ask(request):
        name = re.search(r'jev_recall "(\w+)"', results(request)[nth])[1]
        return Say(calls=[("jev_recall", {"query": name + page})])

    return ask


def rereads(host, count=8, **more):
    """Each read supersedes the one before, so any judge would cut the older ones."""
    return [host.read("same.dat", **more) for _ in range(count)]


def cut_only_for_room(host):
    host.env |= {**SMALL, "JEV_MODE": "room"}


def test_a_cut_reaches_the_model_survives_a_resume_and_can_be_recalled(host, jev):
    first = host.run("Look around.", [*host.reads(4), DONE])
    original, sent = results(first[1])[0], results(first[-1])
    assert cut(first[-1]) == sent[:2]
    assert len(sent[0]) < 500 < len(original)

    (host.project / "file0.dat").write_text("changed since")
    host.cli("off")
    second = host.run("Go on.", [recall(0), Say(calls=[("jev_recall", {"query": "file1.dat"})]), DONE])
    assert results(second[0]) == sent
    assert results(second[1])[-1] == original
    assert results(second[2])[-1].startswith("1 cut result(s) match")

    [status] = json.loads(host.cli("status", "--json"))["sessions"]
    assert (status["host"], status["commits"], status["requests"]) == (host.name, 2, len(first + second))
    [stretch] = read_session_file(host.session_file)[1].stretches
    assert next(call.result for message in stretch for call in message.calls) == original

    host.env["JEV_WORKER"] = str(host.home / "missing")
    third = host.run("And on.", [recall(0), DONE])
    assert results(third[0]) == results(second[-1])
    assert results(third[1])[-1].startswith("Recall is not available")
    assert host.log.count("The worker cannot be started") == 1


def test_a_result_longer_than_the_hosts_limit_is_recalled_in_pages_and_an_image_comes_back(host, jev):
    (host.project / "dot.png").write_bytes(base64.b64decode(PIXEL))
    (host.project / "long.dat").write_text("".join(f"{number:099}\n" for number in range(700)))
    viewer = "read_image" if host.name == "dsh" else "read"
    old = [("read", {host.path_argument: "long.dat"}), (viewer, {host.path_argument: "dot.png"})]
    if host.name == "pi":
        host.use_model("coder", input=["text", "image"])
    requests = host.run("Look.", [Say(calls=old), *host.reads(2), recall(0), recall(0, ":2"), recall(1), DONE])

    pages = [results(request)[-1].rpartition("\n[jev: page")[0] for request in requests[4:6]]
    assert "".join(pages) == results(requests[1])[0]
    images = [json.dumps(requests[at]["messages"]).count('"type": "image"') for at in (1, 3, 6)]
    assert images == [1, 0, 1]


def test_repetitive_output_is_shaped_before_it_is_first_sent(host):
    host.env["JEV_SHAPE"] = "1"
    output = "".join(f"   Compiling crate{number} v1.0.{number}\n" for number in range(300))
    requests = host.run("Build.", [host.command_printing(output), recall(0), DONE])
    [shaped] = results(requests[1])
    assert "similar lines]" in shaped
    assert results(requests[2]) == [shaped, output]


def test_a_cut_puts_off_the_summary_that_the_host_was_about_to_write(host):
    cut_only_for_room(host)
    host.summarise_at(60_000)
    before = host.run("Look.", [*rereads(host, 18), Say("Done.", prompt_tokens=61_000)])[-1]
    [after] = host.run("Go on.", [DONE])
    assert not cut(before)
    assert cut(after)
    assert results(after)[-1] == results(before)[-1]
    assert len(read_session_file(host.session_file)[1].stretches) == 1


def test_the_summary_goes_ahead_when_a_cut_cannot_free_enough(host):
    host.env |= SMALL
    host.summarise_at(30_000)
    talk = [host.read("same.dat", lines=20, text="Some prose. " * 1500) for _ in range(8)]
    requests = host.run("Talk.", [*talk, DONE])
    assert "A summary written by the model." in json.dumps(requests[-1]["messages"])
    assert not any(map(cut, requests))
    stretches = read_session_file(host.session_file)[1].stretches
    assert len(stretches) > 1
    assert sum(len(message.calls) for stretch in stretches for message in stretch) == 8


def test_disabled_and_uninstalled_hosts_are_left_as_they_were(host, jev):
    host.env["JEV_COMPACTION_DISABLED"] = "yes"
    disabled = host.run("Look.", [*host.reads(4), DONE])
    del host.env["JEV_COMPACTION_DISABLED"]
    host.cli("uninstall", host.name)
    uninstalled = host.run("Go on.", [DONE])
    assert "jev_recall" not in json.dumps(disabled + uninstalled)
    assert not jev.received
    assert not list(host.folder.glob("*/jev-compaction"))


@only_pi
def test_pi_commands_answer_and_the_footer_shows_a_pass(host):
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
        assert "by 1 commit(s)" in answer("/jev-status")
    assert sum("line 75 " in result for result in results(host.model.requests[-1])) < 8


def idle_for_an_hour(host, *later):
    entries = [json.loads(line) for line in host.session_file.read_text().splitlines()]
    for entry in entries:
        if "message" in entry:
            entry["message"]["timestamp"] -= 3_600_000
    entries += [{**entry, "id": "later", "parentId": entries[-1]["id"]} for entry in later]
    host.session_file.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))


@only_pi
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
    assert "it is free" in host.log


@only_pi
def test_a_cache_that_pi_kept_warm_is_not_taken_for_expired(host):
    cut_only_for_room(host)
    host.run("Look.", [*rereads(host), DONE])
    last = json.loads(host.session_file.read_text().splitlines()[-1])
    warming = {"type": "usage", "kind": "cache_warm", "timestamp": last["timestamp"], "usage": last["message"]["usage"]}
    idle_for_an_hour(host, warming)
    del host.env["JEV_MODE"]
    host.run("Go on.", [DONE])
    [status] = json.loads(host.cli("status", "--json"))["sessions"]
    assert "expired" not in status["report"]


@only_pi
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


@only_dsh
def test_jev_compact_cuts_at_the_next_request_and_its_dry_run_does_not(host):
    cut_only_for_room(host)
    dry, wrong = host.run_then_type("Look.", [*rereads(host), DONE], "/jev-compact --dry-run", "/jev-compact now")
    assert dry["text"].startswith("Dry run: a pass would free about")
    assert wrong == {"kind": "error", "text": "Usage: /jev-compact [--dry-run]"}

    [real] = host.run_then_type("Go on.", [DONE], "/jev-compact")
    assert not cut(host.model.requests[-1])
    assert real["text"].startswith("The next request will free about")
    assert cut(host.run("And on.", [DONE])[0])
