"""Runs a real opencode, offline, in a scratch home, against a scripted model."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from jev_transform.transcript.markers import recall_id_in
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.paths import PROGRAMS, SHIM, WORKER

OLDEST, FIRST, SECOND = "1.3.2", "1.19.5", "2.2.5"
RUN_TIMEOUT_S = 150
WINDOW = 32_768
"""The context limit of `small_opencode`."""
EAGER = {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": "0", "JEV_PRESERVE_RECENT": "1"}

_ARCH = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x64"
_TARGET = f"{platform.system().lower()}-{_ARCH}"
_FOLDERS = {
    OLDEST: PROGRAMS / "opencode-1.3" / "node_modules" / f"opencode-{_TARGET}" / "bin",
    FIRST: PROGRAMS / f"opencode-{_TARGET}" / "bin",
    SECOND: PROGRAMS / "@opencode" / f"cli-{_TARGET}" / "bin",
}
_RIPGREP = PROGRAMS / "@vscode" / f"ripgrep-{sys.platform}-{_ARCH}" / "bin"
_OFFLINE = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")


class Opencode:
    """One user's machine. `config` and `env` may be changed between runs; permissions are the host's defaults."""

    def __init__(self, version, home, model, project=None):
        self.version, self.home, self.model = version, home, model
        self.program = shutil.which("opencode", path=_FOLDERS[version])
        assert self.program, f"opencode {version} is not installed: run `make test`"
        self.project = project or home / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.folder = home / ".config" / "opencode"
        self.log = ""
        self.env = {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(_FOLDERS[version]), str(_RIPGREP), os.defpath]),
            **{f"OPENCODE_DISABLE_{name}": "1" for name in _OFFLINE},
        }
        self.config = {"autoupdate": False, "share": "disabled", "snapshot": False, "formatter": False, "lsp": False}
        self.use_model("mock", "coder")
        self._pretend_dependencies_are_installed()

    def use_model(self, provider, name, sdk="@ai-sdk/openai-compatible", **record):
        record = {"tool_call": True, "limit": {"context": 400_000, "output": 8000}} | record
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "made-up-model-key"}
        self.config["provider"] = {provider: {"npm": sdk, "options": options, "models": {name: record}}}
        self.config["model"] = self.config["small_model"] = f"{provider}/{name}"

    def copy_shim(self, **settings):
        (self.folder / "plugins").mkdir(exist_ok=True)
        shutil.copy(SHIM, self.folder / "plugins")
        self.env |= {"JEV_WORKER": str(WORKER), **settings}

    def run(self, prompt, script, *options):
        """Plays one user turn to the end of the script, and returns the requests that the model received."""
        seen, self.model.script = len(self.model.requests), list(script)
        done = self.command("run", "--format", "json", "--title", prompt[:60], "--print-logs", *options, typed=prompt)
        events = [json.loads(line) for line in done.splitlines()]
        assert not [event for event in events if event["type"] == "error"], done
        assert not self.model.script, f"the turn ended early:\n{done[-2000:]}\n{self.log[-3000:]}"
        self.session = events[-1]["sessionID"]
        return self.model.requests[seen:]

    def resume(self, prompt, script, *options):
        return self.run(prompt, script, "--session", self.session, *options)

    def export(self):
        return json.loads(self.command(*(["session"] if self.version == SECOND else []), "export", self.session))

    def ours(self, *arguments):
        """What a `jev-compaction` command reports on this machine."""
        return json.loads(self.execute(WORKER, *arguments, "--json"))

    def command(self, *arguments, typed=""):
        (self.folder / "opencode.json").write_text(json.dumps(self.config))
        # Otherwise 2.x leaves a background service running.
        alone = ["--standalone"] if self.version == SECOND else []
        return self.execute(self.program, *arguments, *alone, typed=typed)

    def execute(self, *command, typed=""):
        # Into files, because opencode can exit before a pipe has taken all its output.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            streams = {"input": typed.encode(), "stdout": output, "stderr": errors}
            env = self.env | {"PWD": str(self.project)}
            done = subprocess.run(command, cwd=self.project, env=env, timeout=RUN_TIMEOUT_S, **streams)
            output.seek(0), errors.seek(0)
            text, self.log = output.read().decode(), errors.read().decode()
        assert done.returncode == 0, f"{text[-2000:]}\n{self.log[-3000:]}"
        return text

    def write(self, name, lines=150):
        """A file in the project whose every line names it."""
        text = "".join(f"{name} says that line {number} is as plain as any other\n" for number in range(lines))
        (self.project / name).write_text(text)

    def read(self, name, text="", **more):
        """A reply that reads one of the project's files, which is written if it is missing."""
        if not (self.project / name).exists():
            self.write(name)
        return Say(text, [("read", self._naming(name))], **more)

    def replace(self, name, content):
        """A reply that replaces a whole file."""
        return Say("", [("write", self._naming(name) | {"content": content})])

    def shell(self, command):
        if self.version == SECOND:
            return Say("", [("shell", {"command": command})])
        return Say("", [("bash", {"command": command, "description": "A command"})])

    def delegate(self, agent):
        task = {"description": "Look around", "prompt": "Read the files."}
        if self.version == SECOND:
            return Say("", [("subagent", task | {"agent": agent})])
        return Say("", [("task", task | {"subagent_type": agent})])

    def _naming(self, name):
        return {"path" if self.version == SECOND else "filePath": str(Path(self.project, name))}

    def _pretend_dependencies_are_installed(self):
        """Without these, opencode waits on the npm registry before it loads any plugin."""
        (self.folder / "node_modules").mkdir(parents=True, exist_ok=True)
        package = {"dependencies": {"@opencode-ai/plugin": self.version}}
        (self.folder / "package.json").write_text(json.dumps(package))
        (self.folder / "package-lock.json").write_text(json.dumps({"packages": {"": package}}))


@contextmanager
def eager_opencode(version, home, jev=None):
    """With the shim alone in the plugins folder, and a Jev that is asked about every result but the newest."""
    with ScriptedModel() as model, jev or JevDouble(by_name) as jev:
        opencode = Opencode(version, home, model)
        opencode.copy_shim(**EAGER, **jev.env)
        yield opencode, jev


def tokens_in(request):
    return len(json.dumps(request)) // 4


def counting_everything(script):
    """The reported usage includes the system prompt and the tools, as a provider's does."""
    return [lambda request, say=say: replace(say, prompt_tokens=tokens_in(request)) for say in script]


def small_opencode(version, home, model, *names, **record):
    opencode = Opencode(version, home, model)
    opencode.copy_shim(JEV_PROVIDER="local")
    opencode.use_model(*names, limit={"context": WINDOW, "output": 4096}, **record)
    if version == SECOND:  # By default it would keep half of this window free.
        opencode.config["compaction"] = {"buffer": 4096}
    return opencode


def results(request):
    """The tool results in an OpenAI-style request, in order."""
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def calls(request):
    return [call["function"] for message in request["messages"] for call in message.get("tool_calls", [])]


def texts(request):
    return [m["content"] for m in request["messages"] if m["role"] in ("user", "assistant") and m["content"]]


def history(request):
    """Everything after the system prompt, which holds today's date."""
    return [message for message in request["messages"] if message["role"] != "system"]


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def marker_id(request, place=0):
    """The id that the model is told to give `jev_recall` for this result."""
    return recall_id_in(results(request)[place])


def recall(query):
    return Say("", [("jev_recall", {"query": query})])


def recall_result(place, page=""):
    return lambda request: recall(marker_id(request, place) + page)


def by_name(instructions):
    """A Jev that keeps whole.txt, removes gone.txt and truncates the rest."""
    return (0.9, 0.9) if "whole.txt" in instructions else (0.1, 0.1) if "gone.txt" in instructions else (0.9, 0.1)
