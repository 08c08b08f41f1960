"""Starts Codex behind the proxy. It changes no file, decodes no credential, and approves nothing for the user."""

import json
import os
import shlex
import subprocess
import sys
import threading
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw, Struct

from bridge.hosts.codex import codex_home
from bridge.install import own_worker
from bridge.proxy.hook import GUARD_VARIABLE
from bridge.proxy.launch import ASKING_S, Launch, take_option
from bridge.proxy.services import MCP_SERVER
from jev_transform.errors import InputError
from jev_transform.provider.model import Model

WITH_A_KEY, WITH_A_LOGIN = "https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex"
USUAL_WINDOW = 272_000
SUMMARY_SHARE = 0.9
NOT_RELAYED = ("--oss", "--local-provider", "--remote", "--cloud")
GUARD_IS_OFF = (
    "The write guard is off until you approve its hook, once: start `jev-compaction run codex`, and trust it in /hooks."
)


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
    trust_status: str = ""
    enabled: bool = True


class _Hooks(Struct):
    hooks: list[_Hook] = []


class _Result(Struct):
    config: _Config | None = None
    data: list[_Hooks] = []


class _Line(Struct):
    id: int | None = None
    result: _Result | None = None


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
    overrides.append(f'hooks.PreToolUse=[{{hooks=[{{type="command",command={json.dumps(hook)},timeout=10}}]}}]')
    config, hooks = _ask(program, [*_profile_of(others), *overrides], take_option(others, ["-C", "--cd"])[0])
    setting, upstream = _upstream_of(program, config, others)
    windows = _windows_of(program)

    def model_named(name: str) -> Model:
        window = config.model_context_window or windows.get(name) or USUAL_WINDOW
        limit = min(config.model_auto_compact_token_limit or window, int(SUMMARY_SHARE * window))
        return Model(id=name, context_limit=limit)

    def command(url: str, own_url: str, _: Path) -> tuple[list[str], dict[str, str]]:
        server = f'{{url="{own_url}/mcp",omit_tools_from=["deferred","code_mode"]}}'
        # Codex tells a login's backend by how the URL ends, so the upstream's path stays in ours.
        ours = [f'{setting}="{url}{urlsplit(upstream).path}"', f"mcp_servers.{MCP_SERVER}={server}"]
        return [*_as_options([*overrides, *ours]), *others], {GUARD_VARIABLE: f"{own_url}/guard"}

    is_guarded = any(
        each.command == hook and each.enabled and each.trust_status in ("trusted", "managed") for each in hooks
    )
    notes = [] if is_guarded or "--dangerously-bypass-hook-trust" in others else [GUARD_IS_OFF]
    return Launch(urlsplit(upstream)._replace(path="").geturl(), model_named, command, notes)


def _upstream_of(program: str, config: _Config, arguments: Sequence[str]) -> tuple[str, str]:
    """Returns the setting that holds the provider's URL, and that URL. Threads are filed under the provider's id."""
    name = config.model_provider or "openai"
    provider = config.model_providers.get(name)
    is_elsewhere = any(each.partition("=")[0] in NOT_RELAYED for each in arguments)
    if is_elsewhere or (name != "openai" and not (provider and provider.base_url and provider.aws == Raw(b"null"))):
        raise InputError("We cannot relay the provider that Codex would use. Run `codex` itself, without pruning.")
    if provider and provider.base_url and name != "openai":
        return f"model_providers.{name}.base_url", provider.base_url
    if config.openai_base_url:
        return "openai_base_url", config.openai_base_url
    status = subprocess.run(
        [program, "login", "status"], stdin=subprocess.DEVNULL, capture_output=True, timeout=ASKING_S
    )
    has_own_key = "CODEX_API_KEY" in os.environ and any(each in ("exec", "e") for each in arguments)
    return (
        "openai_base_url",
        WITH_A_LOGIN if b"ChatGPT" in status.stdout + status.stderr and not has_own_key else WITH_A_KEY,
    )


def _ask(program: str, overrides: Sequence[str], folders: Sequence[str]) -> tuple[_Config, list[_Hook]]:
    folder = str(Path(*folders[-1:]).absolute())
    client = {"name": "jev-compaction", "version": "1"}
    questions = [
        ("initialize", {"clientInfo": client}),
        ("config/read", {"cwd": folder}),
        ("hooks/list", {"cwds": [folder]}),
    ]
    results = []
    pipe, command = subprocess.PIPE, [program, *_as_options(overrides), "app-server"]
    with (
        suppress(OSError, msgspec.DecodeError),
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as server,
    ):
        assert server.stdin and server.stdout
        (deadline := threading.Timer(ASKING_S, server.kill)).start()
        try:
            for number, (method, params) in enumerate(questions):
                server.stdin.write(json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n")
                server.stdin.flush()
                lines = (msgspec.json.decode(line, type=_Line) for line in server.stdout)
                results.append(next((line.result for line in lines if line.id == number), None) or _Result())
        finally:
            deadline.cancel()
    if len(results) < len(questions) or not results[1].config:
        raise InputError("Codex did not tell us its configuration. Check that `codex` itself starts, and upgrade it.")
    return results[1].config, [hook for each in results[2].data for hook in each.hooks]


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
                f"model_providers.{key}.{field}": provider[field] for field in ("name", "base_url") if field in provider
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
