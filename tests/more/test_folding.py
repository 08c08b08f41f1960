"""In the real hosts, a session that is mostly words and written files goes on with no summary."""

import json
import re

import pytest

from jev_transform.transcript.markers import RECORD
from tests.doubles.model import Say, ScriptedModel
from tests.e2e import claude_code_scripts as in_claude
from tests.e2e import machine, opencode
from tests.e2e.claude_code import SUMMARY, blocks_in, claude_code
from tests.e2e.opencode import FIRST, SECOND, WINDOW, counting_everything, small_opencode, tokens_in
from tests.e2e.pi import Pi

pytestmark = pytest.mark.timeout(400)

PROMPT = "Write the chapters."
DONE = Say("Done.")


def sentence(number):
    return f"Now I write chapter {number}, which is about the okapi{number}."


def content(number, lines):
    return "".join(f"Chapter {number} has the line {line}, and it is a plain one.\n" for line in range(lines))


def chapters(count, lines, call_for):
    return [Say(sentence(n), [call_for(f"chapter-{n}.txt", content(n, lines))]) for n in range(count)]


def size_of(script):
    return len(json.dumps([[say.text, say.calls] for say in script])) // 4


def pi_write(name, text):
    return "write", {"path": name, "content": text}


@pytest.fixture
def pi(scratch_home):
    with ScriptedModel() as model:
        host = Pi(scratch_home, model)
        host.cli("install", "pi")
        host.summarise_at(WINDOW)
        yield host


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_opencode_runs_to_five_times_its_window(version, scratch_home):
    with ScriptedModel() as model:
        host = small_opencode(version, scratch_home, model, "mock", "coder")
        script = chapters(150, 90, lambda name, text: host.replace(name, text).calls[0])
        requests = host.run(PROMPT, counting_everything([*script, opencode.recall("okapi7"), DONE]))

    assert size_of(script) > 5 * WINDOW > 5 * max(map(tokens_in, requests))
    assert not model.asides and len(list(host.project.glob("chapter-*"))) == len(script)
    assert all(PROMPT in opencode.texts(request)[0] for request in requests)
    assert all(len(opencode.calls(request)) == len(opencode.results(request)) for request in requests)
    assert any(RECORD in result for request in requests for result in opencode.results(request))
    assert sentence(7) in opencode.results(requests[-1])[-1]


def test_pi_runs_to_five_times_its_window(pi):
    script = chapters(600, 20, pi_write)
    requests = pi.run(PROMPT, counting_everything([*script, opencode.recall("okapi7"), DONE]))

    assert size_of(script) > 5 * WINDOW > 5 * max(map(tokens_in, requests))
    assert not pi.model.asides and len(list(pi.project.glob("chapter-*"))) == len(script)
    assert all(PROMPT in json.dumps(request["messages"][0]) for request in requests)
    assert all(len(machine.blocks(each, "tool_use")) == len(machine.results(each)) for each in requests)
    assert any(RECORD in result for request in requests for result in machine.results(request))
    assert sentence(7) in machine.results(requests[-1])[-1]


def test_pi_refuses_to_overwrite_a_folded_file_and_restores_the_fold(pi):
    script = chapters(20, 150, pi_write)
    overwrite = Say(calls=[pi_write("chapter-2.txt", "Shorter.\n")])
    last = pi.run(PROMPT, counting_everything([*script, overwrite, DONE]))[-1]

    assert "jev-compaction refused" in machine.results(last)[-1]
    assert (pi.project / "chapter-2.txt").read_text() == content(2, 150)
    assert sentence(2) not in [block["text"] for block in machine.blocks(last, "text")]

    pi.summarise_at(300_000)
    record = next(result for result in machine.results(last) if RECORD in result)
    pi.type_between_turns("/jev-restore " + re.findall(r'jev_recall "(\w+)"', record)[-1])
    for request in pi.run("Go on.", [overwrite, DONE]):
        assert sentence(2) in [block["text"] for block in machine.blocks(request, "text")]
        assert script[2].calls[0][1] in [block["input"] for block in machine.blocks(request, "tool_use")]
        assert record not in machine.results(request)
    assert (pi.project / "chapter-2.txt").read_text() == "Shorter.\n"


def test_claude_code_folds_at_a_compaction_when_results_alone_are_not_enough(scratch_home, tmp_path):
    with claude_code(scratch_home, tmp_path / "project") as claude:

        def write(name, text):
            return "Write", {"file_path": str(claude.project / name), "content": text}

        before, after, _ = in_claude.compact_after(claude, [*chapters(20, 150, write), DONE])
        listed = re.search(r"chapter-2\.txt.*\((\w{8})\)", "".join(in_claude.results_in(after)))[1]
        claude.model.script = [Say("", [(in_claude.RECALL, {"query": listed})])]
        claude.run("What was in it?")

    assert not claude.model.asides and SUMMARY not in json.dumps(after)
    assert len(json.dumps(after["messages"])) < 0.75 * len(json.dumps(before["messages"]))
    assert len(blocks_in(after, "tool_use")) == len(blocks_in(after, "tool_result")) < 20
    assert any(RECORD in result and sentence(2) in result for result in in_claude.results_in(after))
    assert "Chapter 2 has the line 0" in in_claude.results_in(claude.model.requests[-1])[-1]
