"""Records docs/demo-session.json.gz in real opencode, with no shim: `python -m tests.e2e.record_demo`."""

import gzip
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.doubles.model import ScriptedModel
from tests.e2e.demo_script import REVISION, TURNS
from tests.e2e.opencode import FIRST, Opencode
from tests.paths import DEMO, ROOT, WORKER


def record(home):
    project = home / "jev-compaction"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, project], check=True)
    subprocess.run(["git", "-C", project, "checkout", "--quiet", REVISION], check=True)
    with ScriptedModel() as model:
        opencode = Opencode(FIRST, home, model, project)
        opencode.use_model("scripted", "demo")
        opencode.env["PATH"] += f"{os.pathsep}{WORKER.parent}"
        for number, (prompt, script) in enumerate(TURNS.items()):
            (opencode.resume if number else opencode.run)(prompt, script)
        return opencode.export()


def main():
    # A fixed name, since the session is full of this path.
    home = Path(tempfile.gettempdir(), "demo")
    home.mkdir()
    try:
        export = record(home)
    finally:
        shutil.rmtree(home)
    states = [part["state"] for message in export["messages"] for part in message["parts"] if part["type"] == "tool"]
    assert not [state["error"] for state in states if state["status"] != "completed"]
    text = json.dumps(export)
    assert str(ROOT) not in text and str(Path.home()) not in text, "the session names this machine's folders"
    DEMO.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"{len(export['messages'])} messages, {len(states)} calls, {len(text):,} bytes unpacked")


if __name__ == "__main__":
    main()
