"""The real Claude Code and Codex under `jev-compaction run`."""

import json
import re
import subprocess
import threading
from contextlib import suppress

import pytest

from bridge.cli.parser import dispatch
from jev_transform.store.ledger import ledger_path
from tests.doubles.model import Say
from tests.doubles.provider import results
from tests.e2e.clients import KEY, Claude, Codex, CodexInCodeMode, Recorder, marker_id
from tests.e2e.terminal import ESCAPE, Terminal
from tests.paths import WORKER


@pytest.fixture(params=[Claude, Codex])
def client(request, scratch_home):
    with Recorder() as model:
        yield request.param(scratch_home, model)


@pytest.mark.parametrize("client", [Claude, Codex, CodexInCodeMode], indirect=True)
def test_a_cut_a_resume_a_refused_write_a_recall_and_broken_pruning(client):
    own_file = client.home / {"claude": ".claude/settings.json", "codex": ".codex/config.toml"}[client.name]
    before = own_file.read_bytes()
    first = client.run("Read the files.", [*client.reads(range(12)), Say("They are read.")])
    assert "[jev:" in results(first[-1])[0] and own_file.read_bytes() == before
    assert "tokens not sent" in client.log and "too large" not in client.log
    assert ("write guard is off" in client.log) is (client.name == "codex")
    assert not any(KEY.encode() in path.read_bytes() for path in ledger_path().parent.glob("*.sqlite*"))

    def break_the_ledger(body):
        ledger_path().write_bytes(b"damaged" * 10_000)
        return client.read("file1.log")

    if client.name == "codex":
        client.approve_hook()
    client.env["JEV_CONTEXT_LIMIT"] = "200000"
    script = [client.write("file0.log"), lambda body: client.recall(marker_id(body)), break_the_ledger, Say("Done.")]
    resumed, refused, recalled, broken = client.run("Go on.", script)

    assert results(resumed) == results(first[-1]) and "write guard is off" not in client.log
    assert "refused this call" in results(refused)[-1] and "line 329" in (client.project / "file0.log").read_text()
    assert "file0 says that line 200" in results(recalled)[-1]
    assert results(broken)[:-1] == results(recalled) and "cannot be used" in client.log


def test_a_subagent_is_a_conversation_of_its_own(client, capsys):
    reads, done = client.reads(range(12)), []

    def either(body):
        if not {"x-claude-code-agent-id", "x-openai-subagent"} & client.model.received[-1].headers.keys():
            return Say("Done.") if done else client.wait()
        if not reads:
            done.append(body)
        return reads.pop(0) if reads else Say("They are read.")

    client.model.fallback = either
    client.run("Have the files read.", [client.delegate("Read the files.")])
    dispatch(["status", "--json"])
    child, parent = sorted(json.loads(capsys.readouterr().out)["sessions"], key=lambda each: not each["parent"])

    assert (
        "[jev:" in results(done[0])[0] and child["parent"] == parent["id"] and child["hidden"] > parent["hidden"] == 0
    )


def test_in_a_terminal_ctrl_c_and_compact_are_the_clients_and_recall_reaches_behind_the_summary(client):
    released, model = threading.Event(), client.model
    model.script = [
        *client.reads(range(3)),
        Say("The file is read."),
        lambda body: released.wait(60) and Say("Too late."),
    ]
    model.script += [client.recall("file0 plain 200"), Say("It is recalled.")]

    options = ["--permission-mode", "default"] if client.name == "claude" else ["--no-daemon"]
    if client.name == "codex":
        client.approve_hook()
    with Terminal([WORKER, "run", client.name, *options, "Read it."], client.project, client.env) as terminal:
        if terminal.wait_for("The file is read|Use existing model")[0].startswith("Use"):
            terminal.enter("2")
        terminal.wait_for("The file is read")
        terminal.enter("Take your time.")
        terminal.wait_until(lambda: len(model.requests) == 5, "the slow request")
        terminal.type("\x03")
        terminal.wait_for(r"(?i)interrupted|\u276f.Take your time")
        released.set()
        terminal.type("\x15")
        terminal.enter("/compact")
        terminal.wait_for(r"(?i)compacted")
        terminal.enter("What did it say?")
        terminal.wait_for("It is recalled")
        with suppress(OSError):  # Reading a terminal fails once its program has ended.
            while True:
                terminal.type("\x03")
        assert terminal._process.wait(30) == 0

    assert "file0 says that line 200" in results(model.requests[-1])[-1]


def test_in_a_terminal_the_figures_show_and_the_commands_ask_no_model(client):
    model, slash, own_line = client.model, "/" * (client.name == "claude"), {"type": "command", "command": "echo Mine."}
    client.install()
    client.env["JEV_CONTEXT_LIMIT"] = "150000"
    model.script = [*client.reads(range(12)), *(Say(f"Reply {number}.") for number in range(4))]
    if client.name == "codex":
        client.approve_hook()
        options = ["--no-daemon"]
    else:
        options = ["--permission-mode", "default", "--settings", json.dumps({"statusLine": own_line})]

    def answer_to(text, pattern):
        terminal.enter(text)
        return terminal.wait_for(pattern)

    with client.in_terminal(*options, "Read them.", rows=60) as terminal:
        if terminal.wait_for("Reply 0|Use existing model")[0].startswith("Use"):
            answer_to("2", "Reply 0")
        answer_to(f"{slash}jev-cut", "will be folded")
        answer_to("Go on.", r"jev: \d+k in context . last cut \d+k . \d+k . net saving")
        assert client.name == "codex" or "Mine." in terminal.text
        answer_to(f"{slash}jev-status", "left out")
        cut = answer_to(f"{slash}jev-cuts", r"(\w{8})  .*file0")[1]
        answer_to(f"{slash}jev-show {cut}", "Cut to free")
        answer_to(f"{slash}jev-restore {cut}", "Restoring")
        answer_to("Go on.", "Reply 2")
        if client.name == "claude":  # A session in the background would have no proxy.
            answer_to("/background", "Unknown command")
        answer_to("/compact", "(?i)compacted")
        terminal.enter("/clear")
        terminal.wait_for_no("(?i)compacted")
        answer_to("Hello.", "Reply 3")
        answer_to("/exit", r"This run: 1 new cut")

    *_, whole, folded, restored, _ = ("".join(results(each)) for each in model.requests)
    assert ["file0 says that line 200" in each for each in (whole, folded, restored)] == [True, False, True]
    assert len(model.requests) == 16 and "Restoring" not in json.dumps(model.requests)


def test_the_exit_status_is_the_clients(client):
    direct, through = (
        subprocess.run([*launcher, "--no-such-flag"], cwd=client.project, env=client.env, capture_output=True)
        for launcher in ([client.program()], [WORKER, "run", client.name])
    )
    assert through.returncode == direct.returncode != 0 and b"--no-such-flag" in through.stderr


def test_the_end_of_one_launch_leaves_another_running(client):
    ended = []

    def launch_another(body):
        command = [WORKER, "run", client.name, "--no-such-flag"]
        ended.append(subprocess.run(command, cwd=client.project, env=client.env, capture_output=True))
        return client.read("file0.log")

    *_, last = client.run("Read the files.", [*client.reads(range(12)), launch_another, Say("Done.")])
    assert b"--no-such-flag" in ended[0].stderr and "[jev:" in results(last)[0] and "line 329" in results(last)[-1]


def test_a_provider_that_we_cannot_relay_is_declined(client):
    command = [WORKER, "run", client.name, *["--oss"] * (client.name == "codex")]
    done = subprocess.run(
        command,
        cwd=client.project,
        env=client.env
        | {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": client.model.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "cannot relay" in done.stderr and client.model.requests == []


@pytest.mark.parametrize("client", [Claude], indirect=True)
def test_an_organisations_account_is_declined(client):
    client.log_in()
    (client.home / ".claude/settings.json").write_text("{}")
    login = client.home / ".claude/.credentials.json"
    login.write_text(login.read_text().replace('"max"', '"team"'))
    done = subprocess.run(client.launcher, cwd=client.project, env=client.env, input="", capture_output=True, text=True)
    assert done.returncode == 1 and "organisation" in done.stderr


def test_doctor_says_that_the_client_can_be_launched_and_asks_no_provider(client):
    done = subprocess.run([WORKER, "doctor", "--json"], cwd=client.project, env=client.env, capture_output=True)
    found = [each for each in json.loads(done.stdout)["findings"] if each["subject"] == f"run {client.name}"]

    assert found[0]["status"] == "ok" and "127.0.0.1" in found[0]["text"] and not client.model.requests
    assert client.name == "claude" or "guard is off" in found[1]["text"]


def test_a_running_job_and_a_refusal_of_the_users_survive_a_deep_cut(client):
    model = client.model
    if client.name == "claude":
        options = ["--permission-mode", "default"]
        job = ("Bash", {"command": "sleep 100", "run_in_background": True})
        unwanted = ("Bash", {"command": "rm unwanted.txt"})
    else:
        client.approve_hook()
        options = ["--no-daemon"]
        job = ("exec_command", {"cmd": "sleep 100", "yield_time_ms": 250})
        asking = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        unwanted = ("exec_command", {"cmd": "rm unwanted.txt", **asking})
    client.install()
    model.script = [*client.reads(range(2)), Say(calls=[job]), Say(calls=[unwanted])]
    model.script += [*client.reads(range(2, 16)), Say("They are read.")]
    with client.in_terminal(*options, "Start.") as terminal:
        if terminal.wait_for("rm unwanted|Use existing model")[0].startswith("Use"):
            terminal.enter("2")
        terminal.wait_for("Do you want to proceed|Would you like to run")
        terminal.watch(1)
        terminal.type(ESCAPE)
        terminal.wait_for("(?i)interrupted")
        terminal.enter("Read the rest.")
        terminal.wait_for("They are read")
        terminal.type("\x03\x03")

    *_, started, refusal = results(model.requests[4])
    last = results(model.requests[-1])
    handle = re.search(r"ID:? (\w+)\b(?!\nWall)", started)[1]
    assert len(last) < 12 and refusal in last and re.search(rf"\b{handle}\b", "".join(last))


@pytest.mark.parametrize("client", [Claude], indirect=True)
@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_projects_gateway_is_kept_however_its_settings_were_saved(client, encoding):
    (client.project / ".claude").mkdir()
    variables = {
        "ANTHROPIC_BASE_URL": f"{client.model.url}/own",
        "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": True,
    }
    text = json.dumps({"env": variables | {"PLACE": "café"}}, ensure_ascii=False)
    (client.project / ".claude/settings.json").write_text(text, encoding)
    client.run("Hello.", [Say("Done.")])
    assert all(each.path.startswith("/own/") for each in client.model.received if "messages" in each.path)


@pytest.mark.parametrize(
    ("client", "name", "text", "cause"),
    [
        (Claude, "project/.claude/settings.json", '{"env": {},}', "trailing comma"),
        (
            Claude,
            "project/.claude/settings.local.json",
            '{"statusLine": {"command": "a", "padding": "1"}}',
            "$.padding",
        ),
        (Codex, ".codex/config.toml", 'model = "open', "config.toml:1:"),
        (Codex, ".codex/work.config.toml", 'model_provider = "mistyped"', "mistyped"),
    ],
    indirect=["client"],
)
def test_a_fault_in_the_clients_settings_is_named(client, name, text, cause):
    (client.home / name).parent.mkdir(exist_ok=True)
    (client.home / name).write_text(text)
    command = [*client.launcher, *["-p", "work"] * ("work" in name)]
    done = subprocess.run(command, cwd=client.project, env=client.env, input="", capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr and not client.model.requests
