"""Runs the real Claude Code, headless, against a scripted model."""

import json
import platform
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.doubles.model import ScriptedModel
from tests.paths import PROGRAMS, ROOT, WORKER

ARCH = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x64"
PACKAGE = PROGRAMS / "@anthropic-ai" / f"claude-code-{sys.platform}-{ARCH}"
PROGRAM = PACKAGE / ("claude.exe" if sys.platform == "win32" else "claude")
PLUGIN = ROOT / "plugin_shim" / "claude-code"
SUMMARY = "A summary written by the model."


class Model(ScriptedModel):
    def is_aside(self, body):
        """Claude Code asks for its summary with the tools still listed, to keep the cache."""
        return super().is_aside(body) or "create a detailed summary" in json.dumps(body["messages"][-2:])


class ClaudeCode:
    """One session. Every `run` is a new process, and all but the first resume it."""

    def __init__(self, home: Path, project: Path, model: Model):
        self.home, self.project, self.model = home, project, model
        self.session = str(uuid.uuid4())
        self.options = ["--plugin-dir", str(PLUGIN)]
        self.env = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": "/usr/bin:/bin",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "JEV_WORKER": str(WORKER),
            "JEV_PROVIDER": "local",
        }

    @property
    def transcript(self):
        return next(self.home.glob(f".claude/projects/*/{self.session}.jsonl"), None)

    def run(self, *prompts):
        """Sends each prompt once the one before is answered, and returns all that the program printed."""
        streaming = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        permissions = ["--permission-mode", "default", "--allowedTools", "Bash,Edit,Write"]
        session = ["--resume" if self.transcript else "--session-id", self.session]
        command = [PROGRAM, *streaming, *permissions, *session, *self.options]
        events, pipe = [], subprocess.PIPE
        with subprocess.Popen(command, cwd=self.project, env=self.env, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                for prompt in prompts:
                    message = {"type": "user", "message": {"role": "user", "content": prompt}}
                    print(json.dumps(message), file=process.stdin, flush=True)
                    events += _until_result(process.stdout)
                process.stdin.close()
                events += map(json.loads, process.stdout)
                assert process.wait() == 0
            finally:
                process.kill()
        return events

    def command(self, program, *arguments):
        done = subprocess.run(
            [program, *arguments], cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode == 0, done
        return done.stdout.decode()


@contextmanager
def claude_code(home, project):
    """With only the newest two messages pinned, so that short scripts have something to cut."""
    project.mkdir()
    with Model() as model:
        claude = ClaudeCode(home, project, model)
        claude.env["JEV_PRESERVE_RECENT"] = "2"
        yield claude


def _until_result(lines):
    for event in map(json.loads, lines):
        yield event
        if event["type"] == "result":
            assert not event["is_error"], event
            return
    raise AssertionError("Claude Code ended without a result")


def blocks_in(request, kind):
    contents = (message["content"] for message in request["messages"])
    return [block for content in contents if isinstance(content, list) for block in content if block["type"] == kind]
