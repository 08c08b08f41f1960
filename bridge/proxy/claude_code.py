"""Starts Claude Code behind the proxy. It changes no file, and decodes no credential."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from bridge.hosts.claude_code import PLUGIN_FILES
from bridge.install import copy_shim, own_worker
from bridge.proxy.hook import OWN, UPSTREAM_VARIABLE
from bridge.proxy.launch import ASKING_S, MCP_SERVER, Launch, take_option
from jev_transform.errors import InputError
from jev_transform.provider.model import Model, version_in
from jev_transform.transcript.markers import RECALL_TOOL

USUAL_UPSTREAM = "https://api.anthropic.com"
RESERVE = 33_000
"""The client summarises when this much of its window is left."""
USUAL_WINDOW, NEWER_WINDOW, FIRST_WITH_NEWER = 200_000, 400_000, (5, 5)
CHOSEN_WINDOWS = (100_000, 1_000_000)
"""The client keeps a window that the user chooses between these two."""
STREAMS_INPUTS = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
PROJECT_FILES = {"project": ".claude/settings.json", "local": ".claude/settings.local.json"}
PLUGIN = "The plugin, from `jev-compaction install claude`, still cuts at each compaction."
LOSES = "Behind a proxy, Claude Code has no Remote Control and no /background, and leaves out three beta features."


class _Variables(Struct, frozen=True):
    ANTHROPIC_BASE_URL: str = ""
    CLAUDE_CODE_AUTO_COMPACT_WINDOW: object = ""  # The client turns any value into text.
    CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING: object = ""


class _StatusLine(Struct):
    """We copy it into our own settings, and the client drops all of those if it is not like this."""

    command: str
    padding: float = 0


class _Settings(Struct, frozen=True):
    env: _Variables = _Variables()
    statusLine: dict[str, Any] | None = None
    remoteControlAtStartup: bool | None = None


class _Source(Struct):
    source: str
    settings: _Settings = _Settings()


class _Account(Struct, frozen=True):
    apiProvider: str = "firstParty"
    subscriptionType: str = ""


class _Answer(Struct, frozen=True):
    """What the client tells of its settings, its context or its login. Nothing else of those answers is decoded."""

    sources: list[_Source] | None = None
    served_settings_state: str = "ineligible"
    model: str = ""
    autoWindowAhead: int | None = None
    autoCompactThreshold: int | None = None
    account: _Account = _Account()


class _Control(Struct, frozen=True):
    request_id: str = ""
    response: _Answer = _Answer()


class _Line(Struct):
    response: _Control = _Control()


def launch(program: str, arguments: Sequence[str]) -> Launch:
    """Raises `InputError` where the client must not, or cannot, be put behind a proxy."""
    given, others = take_option(arguments, ["--settings"])
    own = _settings_in(given[-1]) if given else {}
    sources = take_option(others, ["--setting-sources"])[0][-1:] or ["user,project,local"]
    login, settings, context = _ask(program, take_option(others, ["--model"])[0][-1:], sources[0])
    layers = {each.source: each.settings for each in settings.sources or ()}
    found = {
        name: _settings_in(path) for name, path in PROJECT_FILES.items() if name in sources[0] and Path(path).exists()
    }
    layers |= msgspec.convert(found | {"own": own}, dict[str, _Settings])
    order = [layers[name] for name in ("policySettings", "own", "local", "project", "userSettings") if name in layers]

    def variable(name: str) -> str:
        return next(filter(None, (str(getattr(each.env, name)) for each in order)), os.environ.get(name, ""))

    upstream = variable("ANTHROPIC_BASE_URL")
    if login.apiProvider != "firstParty":
        raise InputError(f"Claude Code uses {login.apiProvider} here, which we cannot relay. {PLUGIN}")
    plan = login.subscriptionType.lower().removeprefix("claude ").removeprefix("api")
    is_managed = plan in ("team", "enterprise") or "policySettings" in layers
    if layers.get("policySettings", _Settings()).env.ANTHROPIC_BASE_URL or (
        is_managed and not upstream and (plan or settings.served_settings_state != "ineligible")
    ):
        raise InputError(f"A proxy would switch off or go against your organisation's managed settings. {PLUGIN}")
    if not upstream and next((on for each in order if (on := each.remoteControlAtStartup) is not None), False):
        raise InputError(f"Your settings ask for Remote Control, which a proxy would switch off. {PLUGIN}")
    chosen = _window_in([variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW"), *take_option(others, ["--autocompact"])[0][-1:]])

    def model_named(name: str) -> Model:
        window = NEWER_WINDOW if (version_in(name) or (0, 0)) >= FIRST_WITH_NEWER else USUAL_WINDOW
        if name == context.model.removesuffix("[1m]") and context.autoCompactThreshold:
            window = context.autoWindowAhead or context.autoCompactThreshold + RESERVE
        return Model(id=name, context_limit=(chosen or window) - RESERVE)

    def command(url: str, secret: str, folder: Path) -> tuple[list[str], dict[str, str]]:
        variables = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1", UPSTREAM_VARIABLE: upstream}
        if not upstream:  # Behind another URL the client stops streaming tool inputs, and a long write looks hung.
            variables[STREAMS_INPUTS] = variable(STREAMS_INPUTS) or "1"
        http = {"type": "http", "headers": {"Authorization": f"Bearer {secret}"}}
        ours = {
            "env": variables,
            "disableAgentView": True,  # A session that is sent to the background would outlive its proxy.
            "hooks": {"PreToolUse": [{"hooks": [http | {"url": f"{url}{OWN}/hook", "timeout": 10}]}]},
            "permissions": {"allow": [f"mcp__{MCP_SERVER}__{RECALL_TOOL}"]},
            "statusLine": _status_line(next(filter(None, (each.statusLine for each in order)), {})),
        }
        # Otherwise a prompt on the command line goes out before recall is listed. If it still does, recall comes later.
        servers = {"mcpServers": {MCP_SERVER: http | {"url": f"{url}{OWN}/mcp", "alwaysLoad": True}}}
        files = {"settings": _merged(own, ours), "mcp-config": servers}
        for name, value in files.items():
            (folder / f"{name}.json").write_text(json.dumps(value))
        # This copy takes the place of any installed plugin. Behind the proxy it offers only the commands.
        copy_shim({folder / "plugin" / name: f"claude-code/{name}" for name in PLUGIN_FILES})
        options = [*(f"--{name}={folder / name}.json" for name in files), f"--plugin-dir={folder / 'plugin'}"]
        return [*options, *others], variables

    notes = [] if upstream else [LOSES]
    notes += ["--bare switches hooks off, and with them the write guard."] if "--bare" in others else []
    return Launch(upstream or USUAL_UPSTREAM, model_named, command, notes)


def _window_in(choices: Sequence[str]) -> int:
    """Returns the first size among these, such as `150k`, or 0."""
    for match in filter(None, (re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([km]?)", each.lower()) for each in choices)):
        size = float(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]]
        return int(min(max(size, CHOSEN_WINDOWS[0]), CHOSEN_WINDOWS[1]))
    return 0


def _status_line(theirs: dict[str, Any]) -> dict[str, Any]:
    """Returns the user's status line, with ours in a row below it. The client runs both in its own shell."""
    command = shlex.join([own_worker().as_posix(), "status-line"])
    if own := theirs.get("command"):
        fed = 'printf "%s\\n" "$jev_input" |'
        command = f'jev_input=$(cat); printf "%s\\n" "$({fed} (eval {shlex.quote(str(own))}))"; {fed} {command}'
    return theirs | {"type": "command", "command": command}


def _ask(program: str, model: list[str], sources: str) -> tuple[_Account, _Answer, _Answer]:
    """Asks the client for its login, settings and context. A project's settings can run commands, so they stay out."""
    quiet = ["--setting-sources", "user" if "user" in sources else "", "--settings", '{"disableAllHooks": true}']
    streaming = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
    options = [
        *quiet,
        *streaming,
        "--no-session-persistence",
        "--strict-mcp-config",
        *(f"--model={each}" for each in model),
    ]
    questions = [{"subtype": "initialize"}, {"subtype": "get_settings"}]
    questions.append({"subtype": "get_context_usage", "detail": "summary"})
    lines = "".join(
        json.dumps({"type": "control_request", "request_id": each["subtype"], "request": each}) + "\n"
        for each in questions
    )
    try:
        told = subprocess.run([program, *options], input=lines.encode(), capture_output=True, timeout=ASKING_S).stdout
        answers = {each.request_id: each.response for each in map(_control_in, told.splitlines())}
        return answers["initialize"].account, answers["get_settings"], answers.get("get_context_usage", _Answer())
    except (subprocess.TimeoutExpired, KeyError):
        raise InputError(f"Claude Code did not tell us its settings. Upgrade it. Or: {PLUGIN}") from None


def _control_in(line: bytes) -> _Control:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(line, type=_Line).response
    return _Control()


def _settings_in(given: str) -> dict[str, Any]:
    """Reads a file or JSON text. Passing over a bad file could send requests past the gateway that it names."""
    is_text = given.lstrip().startswith("{")
    try:
        data = os.fsencode(given) if is_text else Path(given).read_bytes()
        text = data.decode(json.detect_encoding(data), "replace")
        settings = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
        msgspec.convert(msgspec.convert(settings, _Settings).statusLine, _StatusLine | None)
        return settings
    except (OSError, ValueError) as error:
        raise InputError(f"{'--settings' if is_text else given} cannot be read: {error}.") from None


def _merged(theirs: Any, ours: Any) -> Any:
    """A second `--settings` would replace the first, so the two become one."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {name: _merged(theirs.get(name), value) for name, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
