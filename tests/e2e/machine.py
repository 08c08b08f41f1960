"""What the drivers of Pi and DeepSeek Harness share: a scratch home with our shim installed, and a project."""

import os
import subprocess

from tests.doubles.model import Say
from tests.paths import WORKER

RUN_TIMEOUT_S = 120


class Machine:
    """Subclasses give `name`, `path_argument`, `shell` and `turn`. `env` may be changed between runs."""

    def __init__(self, home, model):
        self.home, self.model, self.project = home, model, home / "project"
        self.project.mkdir()
        self.env = {"HOME": str(home), "PATH": os.defpath}
        self.log = ""

    def cli(self, *arguments):
        return self.execute(WORKER, *arguments)

    def execute(self, *command):
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, cwd=self.project, env=self.env, timeout=RUN_TIMEOUT_S, **streams)
        self.log = done.stderr
        assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-3000:]}"
        return done.stdout

    def run(self, prompt, script, *options):
        """Plays one user turn of the one session to the script's end, and returns the model's requests."""
        seen, self.model.script = len(self.model.requests), list(script)
        self.turn(prompt, *options)
        assert not self.model.script, f"the turn ended early:\n{self.log[-3000:]}"
        return self.model.requests[seen:]

    def read(self, name, lines=150, **more):
        """A reply that reads a file, written now, whose every line names it."""
        text = "".join(f"{name} says that line {number} is as plain as any other\n" for number in range(lines))
        (self.project / name).write_text(text)
        return Say(calls=[("read", {self.path_argument: name})], **more)

    def reads(self, count, **more):
        return [self.read(f"file{number}.dat", **more) for number in range(count)]


def blocks(request, kind):
    """The content blocks of one type in an Anthropic request, in order."""
    contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
    return [block for content in contents for block in content if block["type"] == kind]


def results(request):
    contents = [block["content"] for block in blocks(request, "tool_result")]
    return [each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in contents]


def cut(request):
    return [result for result in results(request) if "[jev: this call ran" in result]
