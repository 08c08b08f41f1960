"""Runs a real DeepSeek Harness, offline, against a scripted model."""

import json
from pathlib import Path

from tests.doubles.model import Say
from tests.e2e.machine import Machine
from tests.paths import WORKER

STAND_INS = Path(__file__).with_name("dsh_stand_ins.mjs")


class Dsh(Machine):
    name = "dsh"
    path_argument = "file_path"

    def __init__(self, home, model):
        super().__init__(home, model)
        self.folder = home / "dsh"
        self.env |= {"DSH_HOME": str(self.folder), "DSH_TELEMETRY_MODE": "DISABLED"}
        self.env |= {"DEEPSEEK_BASE_URL": model.url, "DEEPSEEK_API_KEY": "made-up"}
        self.patches, self.typed, self.resume = [], [], []
        # Unlike the other hosts, this one offers its summariser the tools.
        model.is_aside = lambda body: not body.get("tools") or "compaction engine" in json.dumps(body["messages"][-1])

    def summarise_at(self, tokens):
        config = {"thresholdRatio": tokens / 1_000_000, "retainTokens": 2000}
        self.patches.append({"id": "compaction-basic", "config": config})

    def turn(self, prompt, *options):
        stand_ins = {"id": "stand-ins", "name": str(STAND_INS), "config": {"typed": self.typed}}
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

    def command_printing(self, text):
        (self.project / "output").write_text(text)
        return Say(calls=[("pwsh", {"command": "cargo build"})])

    @property
    def session_file(self):
        [path] = self.folder.glob("sessions/*/*/session.v4.jsonl.zstd")
        return path
