"""Starts Codex behind the proxy. It changes no file, decodes no credential, and approves nothing for the user."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct, field

from bridge.hosts.codex import codex_home
from bridge.install import own_worker
from bridge.proxy.hook import OWN, SECRET_VARIABLE
from bridge.proxy.launch import ASKING_S, MCP_SERVER, Launch, take_option
from jev_transform.errors import InputError
from jev_transform.provider.model import Model

WITH_A_KEY, WITH_A_LOGIN = "https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex"
USUAL_WINDOW = 272_000
SUMMARY_SHARE = 0.9
NOT_RELAYED = ("--oss", "--local-provider", "--remote", "--cloud")
GUARD_IS_OFF = "The write guard is off until you trust our hooks in Codex's /hooks, once."
HOOKS = ("PreToolUse", "UserPromptSubmit", "Stop")
"""For the write guard, for commands, and for a word after a cut."""


class _Provider(Struct):
    base_url: str | None = None
    aws: Raw = Raw(b"null")


class _Config(Struct):
    """The little that we decode of the client's configuration."""

    model_provider: str | None = None
    model_providers: dict[str, _Provider] = {}
    openai_base_url: str | None = None
    model_context_window: int | None = None
    model_auto_compact_token_limit: int | None = None


class _Hook(Struct, rename="camel"):
    command: str | None = None
    event_name: str = ""
    trust_status: str = ""
    enabled: bool = True


class _Hooks(Struct):
    hooks: list[_Hook] = []


class _Routing(Struct, rename="camel"):
    backend_origin: str = ""
    account_routing_override: str = ""


class _Account(Struct):
    type: str


class _Result(Struct, rename="camel"):
    config: _Config = field(default_factory=_Config)
    data: list[_Hooks] = []
    account: _Account | None = None
    workspace_routing: _Routing | None = None


_Ask = Callable[[str, object], _Result]


class _Line(Struct):
    id: int | str | None = None
    result: _Result | None = None
    error: dict[str, Any] = {}


class _Listed(Struct):
    slug: str
    context_window: int | None = None


class _Models(Struct):
    models: list[_Listed] = []


def launch(program: str, arguments: Sequence[str]) -> Launch:
    """Raises `InputError` where the client cannot be put behind a proxy."""
    overrides, others = take_option(arguments, ["-c", "--config"])
    # Codex trusts a hook by its hash, so the command is always the same, and finds the proxy in its environment.
    hook = (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([str(own_worker()), "hook"])
    overrides += [f'hooks.{on}=[{{hooks=[{{type="command",command={json.dumps(hook)},timeout=10}}]}}]' for on in HOOKS]
    folder = str(Path(*take_option(others, ["-C", "--cd"])[0][-1:]).absolute())
    with _app_server(program, [*_profile_of(others), *overrides]) as ask:
        ask("initialize", {"clientInfo": {"name": "jev-compaction", "version": "1"}})
        config = ask("config/read", {"cwd": folder}).config
        hooks = [hook for each in ask("hooks/list", {"cwds": [folder]}).data for hook in each.hooks]
        setting, upstream = _upstream_of(ask, config, others)
    windows = _windows_of(program)

    def model_named(name: str) -> Model:
        window = config.model_context_window or windows.get(name) or USUAL_WINDOW
        limit = min(config.model_auto_compact_token_limit or window, int(SUMMARY_SHARE * window))
        return Model(id=name, context_limit=limit)

    def command(url: str, _secret: str, _folder: Path) -> tuple[list[str], dict[str, str]]:
        # Any user of the machine can read a command line, so the secret comes from the environment.
        secret = f'bearer_token_env_var="{SECRET_VARIABLE}"'
        server = f'{{url="{url}{OWN}/mcp",{secret},omit_tools_from=["deferred","code_mode"]}}'
        # Codex tells a login's backend by how the URL ends, so the upstream's path stays in ours.
        ours = [f'{setting}="{url}{urlsplit(upstream).path}"', f"mcp_servers.{MCP_SERVER}={server}"]
        return [*_as_options([*overrides, *ours]), *others], {}

    is_guarded = any(
        (each.command, each.event_name, each.enabled) == (hook, "preToolUse", True)
        for each in hooks
        if each.trust_status in ("trusted", "managed")
    )
    notes = [] if is_guarded or "--dangerously-bypass-hook-trust" in others else [GUARD_IS_OFF]
    return Launch(urlsplit(upstream)._replace(path="").geturl(), model_named, command, notes)


def _upstream_of(ask: _Ask, config: _Config, arguments: Sequence[str]) -> tuple[str, str]:
    """Returns the setting that holds the provider's URL, and that URL. Threads are filed under the provider's id."""
    name = config.model_provider or "openai"
    provider = config.model_providers.get(name)
    is_elsewhere = any(each.partition("=")[0] in NOT_RELAYED for each in arguments)
    if is_elsewhere or (name != "openai" and not (provider and provider.base_url and provider.aws == Raw(b"null"))):
        raise InputError("We cannot relay the provider that Codex would use.")
    if provider and provider.base_url and name != "openai":
        return f"model_providers.{name}.base_url", provider.base_url
    if config.openai_base_url:
        return "openai_base_url", config.openai_base_url
    if "CODEX_API_KEY" in os.environ and any(each in ("exec", "e") for each in arguments):
        return "openai_base_url", WITH_A_KEY
    login = ask("account/read", {})
    if login.workspace_routing not in (
        None,
        _Routing(WITH_A_LOGIN.removesuffix("/backend-api/codex"), "NO_CONSTRAINT"),
    ):
        raise InputError("Your workspace keeps its requests in one region, which Codex does not do behind a proxy.")
    return "openai_base_url", WITH_A_LOGIN if login.account and login.account.type != "apiKey" else WITH_A_KEY


@contextmanager
def _app_server(program: str, overrides: Sequence[str]) -> Iterator[_Ask]:
    def ask(method: str, params: object) -> _Result:
        assert server.stdin and server.stdout
        answer = _Line()
        with suppress(OSError, msgspec.DecodeError):
            os.write(
                server.stdin.fileno(), json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n"
            )
            lines = (msgspec.json.decode(line, type=_Line) for line in server.stdout)
            if (answer := next((line for line in lines if line.id == method), answer)).result:
                return answer.result
        log.seek(0)
        cause = " ".join((answer.error.get("message") or log.read().partition("Error: ")[2]).split())
        raise InputError(f"Codex did not answer {method}: {cause or 'check that it starts by itself, and upgrade it'}.")

    pipe, command = subprocess.PIPE, [program, *_as_options(overrides), "app-server"]
    log = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace")  # noqa: SIM115 (the next line closes it)
    with log, subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log) as server:
        (deadline := threading.Timer(ASKING_S, server.kill)).start()
        try:
            yield ask
        finally:
            deadline.cancel()


def _profile_of(arguments: Sequence[str]) -> list[str]:
    """Returns what the chosen profile says of the provider and the window, since `app-server` takes no profile."""
    overrides = []
    for name in take_option(arguments, ["-p", "--profile"])[0][-1:]:
        try:
            profile = tomllib.loads((codex_home() / f"{name}.config.toml").read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Codex's profile {name} cannot be read: {error}.") from None
        values = {key: profile[key] for key in _Config.__struct_fields__ if isinstance(profile.get(key), str | int)}
        for key, provider in profile.get("model_providers", {}).items():
            values |= {
                f"model_providers.{key}.{part}": provider[part] for part in ("name", "base_url") if part in provider
            }
        overrides += [f"{key}={json.dumps(value)}" for key, value in values.items()]
    return overrides


def _windows_of(program: str) -> dict[str, int | None]:
    with suppress(subprocess.TimeoutExpired, msgspec.DecodeError):
        command = [program, "debug", "models", "--bundled"]
        listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ASKING_S).stdout
        return {each.slug: each.context_window for each in msgspec.json.decode(listed, type=_Models).models}
    return {}


def _as_options(overrides: Sequence[str]) -> list[str]:
    return [part for each in overrides for part in ("-c", each)]
