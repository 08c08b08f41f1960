"""Runs a real Pi, offline, against a scripted model."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from tests.doubles.model import Say
from tests.e2e.machine import Machine
from tests.paths import PROGRAMS

CLI = PROGRAMS / "@earendil-works" / "pi-coding-agent" / "dist" / "bundle" / "cli.js"


class Pi(Machine):
    name = "pi"
    path_argument = "path"

    def __init__(self, home, model):
        super().__init__(home, model)
        nodes = [node for folder in PROGRAMS.glob("node-*/bin") if (node := shutil.which("node", path=folder))]
        assert nodes, "Node for Pi is not installed: run `make test`"
        self.command = [nodes[0], CLI, "--continue"]
        self.folder = home / ".pi" / "agent"
        self.folder.mkdir(parents=True)
        self.env["PI_OFFLINE"] = "1"
        self.use_model("coder")

    def use_model(self, name, **record):
        record = {"id": name, "contextWindow": 400_000, "maxTokens": 8000} | record
        provider = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": "made-up", "models": [record]}
        (self.folder / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
        self.model_option = ["--model", f"mock/{name}"]

    def summarise_at(self, tokens):
        compaction = {"reserveTokens": 400_000 - tokens, "keepRecentTokens": 2000}
        (self.folder / "settings.json").write_text(json.dumps({"compaction": compaction}))

    def turn(self, prompt, *options):
        self.execute(*self.command, *self.model_option, *options, "--print", prompt)

    def offer_only(self, tool):
        self.command += ["--tools", tool]

    def type_between_turns(self, *lines):
        with self.attached() as type_line:
            return [type_line(line)[-1]["message"] for line in lines]

    def command_printing(self, text):
        (self.project / "output").write_text(text)
        return Say(calls=[("bash", {"command": 'echo "$(< output)"'})])

    @property
    def session_file(self):
        [path] = self.folder.glob("sessions/*/*.jsonl")
        return path

    @contextmanager
    def attached(self):
        """Pi with a user interface. Yields a function that types a line and returns what Pi then showed."""
        command = [*self.command, *self.model_option, "--mode", "rpc"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.project, env=self.env, **pipes) as process:

            def type_line(line, script=()):
                self.model.script = list(script)
                print(json.dumps({"type": "prompt", "message": line}), file=process.stdin, flush=True)
                shown = []
                for event in map(json.loads, process.stdout):
                    assert event["type"] != "extension_error", event
                    shown += [event] if event["type"] == "extension_ui_request" else []
                    if event["type"] == ("agent_settled" if script else "response"):
                        return shown
                raise AssertionError("Pi exited")

            try:
                yield type_line
            finally:
                process.terminate()
