"""The real Claude Code and Codex under `jev-compaction run`."""

import json
import os
import re
import subprocess
import threading
from contextlib import suppress

import pytest

from bridge.cli.parser import dispatch
from jev_transform.store.ledger import ledger_path
from tests.doubles.model import Say
from tests.doubles.provider import results
from tests.e2e.claude_code import PROGRAM, Model
from tests.e2e.terminal import ENTER, Terminal
from tests.paths import PROGRAMS, WORKER

KEY = "made-up-key-0123456789abcdefghij"


class Recorder(Model):
    fallback = None
    """Answers once the script has ended."""

    def respond(self, received):
        self.script = self.script or ([self.fallback] if self.fallback and not self.is_aside(received.body) else [])
        return super().respond(received)

    def _items(self, say):
        """Codex takes an MCP tool's server as a namespace, and a script as plain text."""
        for item, *rest in super()._items(say):
            space, _, name = item.get("name", "").rpartition(".")
            if name == "exec":
                script = json.loads(item.pop("arguments"))
                item |= {"type": "custom_tool_call", "input": script}
                yield item, {"input": ""}, "custom_tool_call_input", script
            else:
                yield item | ({"name": name, "namespace": space} if space else {}), *rest

    def _responses(self, say, model, tokens):
        for event in super()._responses(say, model, tokens):
            yield event.replace('"output_tokens": 20', f'"output_tokens": 20, "total_tokens": {tokens + 20}')

    def is_aside(self, body):
        kind = self.received[-1].headers.get("x-codex-turn-metadata", "")
        return '"turn"' not in kind if kind else super().is_aside(body)


class Client:
    """A scratch home in which the user's own configuration names the scripted model."""

    def __init__(self, home, model):
        self.home, self.model, self.project, self.has_run = home, model, home / "project", False
        for folder in (self.project, home / "bin", home / ".codex", home / ".claude"):
            folder.mkdir()
        (home / "bin" / self.name).symlink_to(self.program())
        self.env = {
            "HOME": str(home),
            "TMPDIR": "/tmp",
            "PATH": f"{home / 'bin'}:{os.defpath}",
            "JEV_CONTEXT_LIMIT": "45000",
        }
        self.configure()

    def run(self, prompt, script, *options):
        seen, self.model.script = len(self.model.requests), list(script)
        command = [WORKER, "run", self.name, *self.arguments(prompt, options)]
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        self.has_run, self.log = True, done.stderr
        assert done.returncode == 0 and not self.model.script, done.stdout[-1500:] + done.stderr[-1500:]
        return self.model.requests[seen:]

    def reads(self, numbers):
        for number in numbers:
            lines = (f"file{number} says that line {line} is as plain as any other\n" for line in range(330))
            (self.project / f"file{number}.log").write_text("".join(lines))
        return [self.read(f"file{number}.log") for number in numbers]


class Claude(Client):
    name = "claude"

    def program(self):
        return PROGRAM

    def configure(self):
        self.env |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        (self.home / ".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": self.model.url}}))
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        own = {"hasCompletedOnboarding": True, "projects": trusted, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        (self.home / ".claude.json").write_text(json.dumps(own))

    def arguments(self, prompt, options):
        own = json.dumps({"permissions": {"allow": ["Write"]}})
        return [
            "-p",
            prompt,
            "--permission-mode",
            "default",
            "--settings",
            own,
            *["--continue"] * self.has_run,
            *options,
        ]

    def read(self, name):
        return Say(calls=[("Read", {"file_path": str(self.project / name)})])

    def write(self, name):
        return Say(calls=[("Write", {"file_path": str(self.project / name), "content": "From memory."})])

    def recall(self, query):
        return Say(calls=[("mcp__jev__jev_recall", {"query": query})])

    def delegate(self, task):
        given = {
            "description": "Reading",
            "prompt": task,
            "subagent_type": "general-purpose",
            "run_in_background": False,
        }
        return Say(calls=[("Agent", given)])

    def wait(self):
        return Say("Waiting.")


class Codex(Client):
    name, model_id = "codex", "gpt-5.5"

    def program(self):
        return next(PROGRAMS.glob("@openai/codex-*/vendor/*/bin/codex"))

    def configure(self):
        self.env |= {"OWN_KEY": KEY}
        (self.home / ".codex/config.toml").write_text(
            f"""model = "{self.model_id}"
            model_provider = "own"
            chatgpt_base_url = "{self.model.url}/"
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{plugins = false, apps = false, daemon_updates = false}}
            model_providers.own = {{name = "Own", base_url = "{self.model.url}/v1", env_key = "OWN_KEY"}}
            projects."{self.project}".trust_level = "trusted"
            """
        )

    def approve_hook(self):
        """Does in this scratch home what a user does in /hooks."""
        hook = f'hooks.PreToolUse=[{{hooks=[{{type="command",command="{WORKER} hook",timeout=10}}]}}]'
        questions = [("initialize", {"clientInfo": {"name": "test", "version": "1"}}), ("hooks/list", {})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(
            [self.program(), "-c", hook, "app-server"], env=self.env, cwd=self.project, **pipes
        ) as server:
            for number, (method, params) in enumerate(questions):
                print(json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True)
                answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == number)
        [listed] = answer["result"]["data"][0]["hooks"]
        with (self.home / ".codex/config.toml").open("a") as config:
            config.write(f'\n[hooks.state."{listed["key"]}"]\ntrusted_hash = "{listed["currentHash"]}"\n')

    def arguments(self, prompt, options):
        return [
            "exec",
            "--skip-git-repo-check",
            "-c",
            "tui.show_tooltips=false",
            *options,
            *["resume", "--last"] * self.has_run,
            prompt,
        ]

    def read(self, name):
        return self.shell(f"cat {name}")

    def write(self, name):
        return self.shell(f"echo From memory. > {name}")

    def recall(self, query):
        return Say(calls=[("mcp__jev.jev_recall", {"query": query})])

    def delegate(self, task):
        return Say(calls=[("multi_agent_v1.spawn_agent", {"message": task})])

    def wait(self):
        return self.shell("sleep 1")

    def shell(self, command):
        return Say(calls=[("exec_command", {"cmd": command})])


class CodexInCodeMode(Codex):
    """Every newer model makes its calls from a script."""

    model_id = "gpt-6.2-sol"

    def shell(self, command):
        script = f"const r = await tools.exec_command({{cmd: {json.dumps(command)}}}); text(r.output);"
        return Say(calls=[("exec", script)])


@pytest.fixture(params=[Claude, Codex])
def client(request, scratch_home):
    with Recorder() as model:
        yield request.param(scratch_home, model)


def marker_id(body):
    return re.search(r'jev_recall "(\w{8})"', results(body)[0])[1]


@pytest.mark.parametrize("client", [Claude, Codex, CodexInCodeMode], indirect=True)
def test_a_cut_a_resume_a_refused_write_a_recall_and_broken_pruning(client):
    own_file = client.home / {"claude": ".claude/settings.json", "codex": ".codex/config.toml"}[client.name]
    before = own_file.read_bytes()
    first = client.run("Read the files.", [*client.reads(range(12)), Say("They are read.")])
    assert "[jev:" in results(first[-1])[0] and own_file.read_bytes() == before
    assert "tokens are left out" in client.log and f"only with `jev-compaction run {client.name}`" in client.log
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

    def enter(text):
        terminal.type(text)
        terminal.watch(0.5)
        terminal.type(ENTER)

    options = ["--permission-mode", "default"] if client.name == "claude" else ["--no-daemon"]
    if client.name == "codex":
        client.approve_hook()
    with Terminal([WORKER, "run", client.name, *options, "Read it."], client.project, client.env) as terminal:
        if terminal.wait_for("The file is read|Use existing model")[0].startswith("Use"):
            enter("2")
        terminal.wait_for("The file is read")
        enter("Take your time.")
        terminal.wait_until(lambda: len(model.requests) == 5, "the slow request")
        terminal.type("\x03")
        terminal.wait_for(r"(?i)interrupted|\u276f.Take your time")
        released.set()
        terminal.type("\x15")
        enter("/compact")
        terminal.wait_for(r"(?i)compacted")
        enter("What did it say?")
        terminal.wait_for("It is recalled")
        with suppress(OSError):  # Reading a terminal fails once its program has ended.
            while True:
                terminal.type("\x03")
        assert terminal._process.wait(30) == 0

    assert "file0 says that line 200" in results(model.requests[-1])[-1]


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
    assert b"--no-such-flag" in ended[0].stderr and "[jev:" in results(last)[0] and len(results(last)) == 13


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


def test_doctor_says_that_the_client_can_be_launched_and_asks_no_provider(client):
    done = subprocess.run([WORKER, "doctor", "--json"], cwd=client.project, env=client.env, capture_output=True)
    found = [each for each in json.loads(done.stdout)["findings"] if each["subject"] == f"run {client.name}"]

    assert found[0]["status"] == "ok" and "127.0.0.1" in found[0]["text"] and not client.model.requests
    assert client.name == "claude" or "guard is off" in found[1]["text"]
