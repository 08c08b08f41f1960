"""Runs a real DeepSeek Harness, offline, against a scripted model."""

import json
from pathlib import Path

from tests.doubles.model import Say
from tests.e2e.machine import Machine
from tests.paths import WORKER

STAND_INS = Path(__file__).with_name("dsh_stand_ins.mjs")
WEB_USER = Path(__file__).with_name("dsh_web_user.mjs")


class Dsh(Machine):
    name = "dsh"
    path_argument = "file_path"

    def __init__(self, home, model):
        super().__init__(home, model)
        self.folder = home / "dsh"
        self.env |= {"DSH_HOME": str(self.folder), "DSH_TELEMETRY_MODE": "DISABLED"}
        self.env |= {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "made-up"}
        self.patches, self.typed, self.resume, self.allowed = [], [], [], None
        # Unlike the other hosts, this one offers its summariser the tools.
        model.is_aside = lambda body: not body.get("tools") or "compaction engine" in json.dumps(body["messages"][-1])

    def summarise_at(self, tokens):
        config = {"thresholdRatio": tokens / 1_000_000, "retainTokens": 2000}
        self.patches.append({"id": "compaction-basic", "config": config})

    def turn(self, prompt, *options):
        stand_ins = {
            "id": "stand-ins",
            "name": str(STAND_INS),
            "config": {"typed": self.typed, "allowed": self.allowed},
        }
        patch = self.home / "patch.yml"
        patch.write_text(json.dumps([*self.patches, {"insert": [stand_ins]}]))
        command = [WORKER.with_name("dsh"), "--profile", "headless", "--patch", patch, "--json"]
        events = self.execute(*command, *self.resume, *options, prompt)
        self.resume = ["--session-id", json.loads(events.partition("\n")[0])["sessionId"]]

    def run_then_type(self, prompt, script, *lines):
        """Returns the host's answers to slash commands typed once the turn is over."""
        self.typed = lines
        self.run(prompt, script)
        self.typed = []
        return json.loads((self.project / "answers.json").read_text())

    def type_between_turns(self, *lines):
        """The host takes commands only while it runs, so a short turn comes first."""
        return [answer["text"] for answer in self.run_then_type("Wait.", [Say("Done.")], *lines)]

    def in_the_web_profile(self, actions, script):
        """Each action is a prompt, a slash command, or changes to save. Returns what `dsh_web_user.mjs` saw."""
        self.model.script = list(script)
        patch = self.home / "patch.yml"
        patch.write_text(
            json.dumps([{"insert": [{"id": "user", "name": str(WEB_USER), "config": {"actions": actions}}]}])
        )
        self.execute(WORKER.with_name("dsh"), "--profile", "web", "--patch", patch, "--no-open", "--port", "0")
        assert not self.model.script, self.log
        return json.loads((self.project / "seen.json").read_text())

    def use_another_provider(self):
        route = {"api": "anthropic-messages", "baseURL": self.model.url, "apiKeyEnv": "DEEPSEEK_API_KEY"}
        self.patches.append(
            {"id": "llm-pi-ai", "config": {"providers": {"mock": {**route, "models": [{"id": "coder"}]}}}}
        )
        self.patches.append({"id": "agent-default-model", "config": {"provider": "mock", "model": "coder"}})

    def offer_only(self, tool):
        self.allowed = [tool]

    @property
    def engines(self):
        """The class of each compaction engine that was mounted in the last turn."""
        return json.loads((self.project / "engines.json").read_text())

    def command_printing(self, text):
        (self.project / "output").write_text(text)
        return Say(calls=[("pwsh", {"command": "cargo build"})])

    @property
    def session_file(self):
        [path] = self.folder.glob("sessions/*/*/session.v4.jsonl.zstd")
        return path
