"""Runs the real Claude Code and Codex behind our proxy, in a scratch home, against a scripted model."""

import base64
import json
import os
import re
import shlex
import subprocess
from contextlib import contextmanager

from bridge.proxy.codex import HOOKS
from tests.doubles.model import Say
from tests.doubles.provider import results
from tests.e2e.claude_code import PROGRAM, Model
from tests.e2e.terminal import Terminal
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
            "SHELL": "/bin/bash",
            "JEV_CONTEXT_LIMIT": "45000",
            "NO_PROXY": "localhost,127.0.0.1",
            "HTTPS_PROXY": model.url,  # Whatever else the client asks for ends at the scripted model too.
        }
        self.launcher = [WORKER, "run", self.name]
        self.configure()

    def run(self, prompt, script, *options):
        seen, self.model.script = len(self.model.requests), list(script)
        command = [*self.launcher, *self.arguments(prompt, options)]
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

    def cli(self, *arguments):
        return subprocess.run([WORKER, *arguments], env=self.env, capture_output=True, text=True, check=True).stdout

    def install(self):
        """From now on, each run is the plain command in a new interactive shell."""
        self.cli("install", self.name)
        self.launcher = ["bash", "-ic", f'{self.name} "$@"', "bash"]

    @contextmanager
    def in_terminal(self, *arguments, **size):
        """Types the plain command at the prompt of a shell."""
        with Terminal(["bash"], self.project, self.env, **size) as terminal:
            terminal.enter(shlex.join([self.name, *arguments]))
            yield terminal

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

    def log_in(self):
        """Puts a made-up subscription in place of the key."""
        del self.env["ANTHROPIC_API_KEY"]
        login = {"accessToken": KEY, "refreshToken": "made-up", "expiresAt": 4 * 10**12, "subscriptionType": "max"}
        login["scopes"] = ["user:inference", "user:profile"]
        (self.home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))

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

    def log_in(self):
        """Puts a made-up subscription in place of the user's own provider."""
        config = self.home / ".codex/config.toml"
        url = f'openai_base_url = "{self.model.url}/backend-api/codex"'
        # Codex would move the requests to the workspace's origin if the login and the provider had the same host.
        text = config.read_text().replace("127.0.0.1", "localhost", 1)
        config.write_text(text.replace('model_provider = "own"', url))
        routing = {
            "workspace_backend_origin": self.model.url.replace("http://127.0.0.1", "https://localhost"),
            "account_routing_override": "NO_CONSTRAINT",
        }
        self.model.pages["check"] = {"accounts": [{"id": "made-up", **routing}]}
        claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}}
        token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"
        tokens = {"id_token": token, "access_token": KEY, "refresh_token": "made-up", "account_id": "made-up"}
        (self.home / ".codex/auth.json").write_text(
            json.dumps({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"})
        )

    def approve_hook(self):
        """Does in this scratch home what a user does in /hooks."""
        hooks = [f'-chooks.{on}=[{{hooks=[{{type="command",command="{WORKER} hook",timeout=10}}]}}]' for on in HOOKS]
        questions = [("initialize", {"clientInfo": {"name": "test", "version": "1"}}), ("hooks/list", {})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(
            [self.program(), *hooks, "app-server"], env=self.env, cwd=self.project, **pipes
        ) as server:
            for number, (method, params) in enumerate(questions):
                print(json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True)
                answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == number)
        with (self.home / ".codex/config.toml").open("a") as config:
            for listed in answer["result"]["data"][0]["hooks"]:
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


def marker_id(body):
    return re.search(r'jev_recall "(\w{8})"', "".join(results(body)))[1]
