"""Draws docs/claude-code.svg from the screen of a real Claude Code: `python -m tests.e2e.capture_status_line`.

The settings are the default ones. The model is scripted: it reads this project's source, counts four bytes a token,
and reports a cache that any change to the history empties.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

from tests.doubles.model import Say
from tests.e2e.capture_panel import picture
from tests.e2e.clients import Claude, Recorder
from tests.paths import ROOT

PARTS = {"jev_transform": "the core", "bridge": "the commands and the proxy"}


class CachingModel(Recorder):
    cached, calls = 0, ()

    def respond(self, received):
        response = super().respond(received)
        if received.body.get("tools") and isinstance(response.body, bytes):
            size = len(json.dumps(received.body)) // 4
            calls = re.findall(r'"toolu_\d+"|\[jev: [^\]]*', json.dumps(received.body["messages"]))
            read = min(size, self.cached) if calls[: len(self.calls)] == self.calls else 0
            usage = (
                f'"input_tokens": 0, "cache_read_input_tokens": {read}, "cache_creation_input_tokens": {size - read}'
            )
            response.body = re.sub(rb'"input_tokens": \d+', usage.encode(), response.body)
            self.cached, self.calls = size, calls
        return response


def capture(claude):
    del claude.env["JEV_CONTEXT_LIMIT"]
    claude.install()
    for folder in PARTS:
        shutil.copytree(ROOT / folder, claude.project / folder)
    with claude.in_terminal("--permission-mode", "default", columns=104, rows=24) as terminal:
        terminal.wait_for("no cut yet")
        for folder, name in PARTS.items():
            files = sorted(path for path in (claude.project / folder).rglob("*.py") if path.stat().st_size > 3000)
            claude.model.script = [*map(claude.read, files), Say(f"I have read {name}: {len(files)} files.")]
            terminal.enter(f"Read {name}.")
            terminal.wait_for(f"I have read {name}")
        terminal.enter("/jev-status")
        terminal.wait_for("Last request")
        terminal.watch(2)
        (ROOT / "docs" / "claude-code.svg").write_text(picture(terminal.screen), encoding="utf-8")
        terminal.enter("/exit")
        terminal.wait_for("This run")


def main():
    with tempfile.TemporaryDirectory() as home, CachingModel() as model:
        capture(Claude(Path(home), model))


if __name__ == "__main__":
    main()
