"""After a real host's summary, the model and the user still find a result that was never cut, and the user's words."""

import json
import re

import pytest

from tests.doubles.model import Say, ScriptedModel
from tests.e2e import claude_code_scripts as in_claude
from tests.e2e import machine, opencode
from tests.e2e.claude_code import SUMMARY, claude_code
from tests.e2e.dsh import Dsh
from tests.e2e.opencode import FIRST, SECOND, Opencode
from tests.e2e.pi import Pi
from tests.paths import WORKER

pytestmark = pytest.mark.timeout(400)

PROMPT = "The password of the staging wiki is not to be changed before Walpurgis night."
LINE = "first.txt says that line 3 is as plain as any other"
NOTE = "jev_recall tool can search"
DONE = Say("Done.")
PROSE = "Some prose. " * 1500


def questions(tool, results):
    """The model looks for the user's words, then for the result, and then asks for all of that result."""

    def ask(query):
        return Say("", [(tool, {"query": query})])

    def whole(request):
        return ask(re.search(r"^(\w{8}): .*first\.txt", results(request)[-1], re.MULTILINE)[1])

    return [ask("walpurgis"), ask("first.txt plain"), whole, DONE]


def check_answers(requests, results, original):
    start = json.dumps(requests[0]["messages"])
    assert SUMMARY in start and LINE not in start
    assert "what the user said" in results(requests[1])[-1] and PROMPT in results(requests[1])[-1]
    assert original in results(requests[3])[-1]


def check_commands(run, original):
    [said] = json.loads(run("search", "walpurgis", "--json"))
    [read] = json.loads(run("search", "first.txt", "plain", "--json"))
    assert run("show", "--original", said["id"]).strip() == PROMPT
    assert json.loads(run("show", "--original", read["id"], "--json"))["text"] == original
    assert json.loads(run("search", "nowhere", "--json")) == []


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_opencode_forgets_nothing(version, scratch_home):
    with ScriptedModel() as model:
        host = Opencode(version, scratch_home, model)
        host.copy_shim(JEV_PROVIDER="local", JEV_FOLD="0")
        host.write("first.txt", lines=5)
        original = opencode.results(host.run(PROMPT, [host.read("first.txt"), DONE])[-1])[0]
        talk = [host.read("other.txt", PROSE * 3) for _ in range(3)]
        talk[-1].prompt_tokens = 399_000
        # 2.x offers its summariser the tools, and takes only a summary that has its headings.
        summary = [Say(f"## Objective\n- {SUMMARY}")] if version == SECOND else []
        host.resume("Talk.", [*talk, *summary, DONE])
        requests = host.resume("What did I say?", questions("jev_recall", opencode.results))

    assert NOTE in json.dumps(requests[0]["messages"] if summary else model.asides[-1]["messages"][-1])
    check_answers(requests, opencode.results, original)
    check_commands(lambda *words: host.execute(WORKER, *words), original)
    assert host.session in host.execute(WORKER, "replay", "--json")


@pytest.mark.parametrize("program", [Pi, Dsh])
def test_a_host_with_a_log_of_its_own_forgets_nothing(program, scratch_home):
    with ScriptedModel() as model:
        host = program(scratch_home, model)
        host.cli("install", host.name)
        host.env["JEV_FOLD"] = "0"
        host.summarise_at(30_000)
        original = machine.results(host.run(PROMPT, [host.read("first.txt", lines=5), DONE])[-1])[0]
        host.run("Talk.", [*(host.read("other.txt", lines=5, text=PROSE) for _ in range(8)), DONE])
        requests = host.run("What did I say?", questions("jev_recall", machine.results))

    check_answers(requests, machine.results, original)
    check_commands(host.cli, original)


@pytest.mark.parametrize("command", ["/compact", "/compact in brief"])
def test_claude_code_forgets_nothing(command, scratch_home, tmp_path):
    with claude_code(scratch_home, tmp_path / "project") as claude:
        (claude.project / "first.txt").write_text(LINE)
        claude.model.script = [Say("", [("Read", {"file_path": str(claude.project / "first.txt")})]), DONE, DONE]
        claude.run(PROMPT, "Go on.", command)
        original = in_claude.results_in(claude.model.requests[1])[0]
        claude.model.script = questions(in_claude.RECALL, in_claude.results_in)
        claude.run("What did I say?")

    asked = json.dumps(claude.model.asides[-1]["messages"][-2:])
    assert NOTE in asked and command.removeprefix("/compact").strip() in asked
    check_answers(claude.model.requests[-4:], in_claude.results_in, original)
    check_commands(lambda *words: claude.command(WORKER, *words), original)
