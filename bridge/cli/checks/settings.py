"""Each setting and where it came from, and one tiny request to the judge that they choose."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

import anyio
from msgspec import Raw

from bridge.cli.checks import Finding
from bridge.cli.launcher import GIVEN_VARIABLE, TRIED_VARIABLE
from bridge.hosts import host_named, setups
from bridge.install import state_of
from bridge.proxy.hook import PROXY_VARIABLE, SECRET_VARIABLE, UPSTREAM_VARIABLE
from jev_transform.config.environment import file_values, settings_path
from jev_transform.config.settings import KEY_VARIABLES, VARIABLES, Settings
from jev_transform.errors import CompactionError, JudgeError, SettingsError
from jev_transform.judges.jev.providers import Endpoint, choose_endpoint
from jev_transform.judges.jev.wire import Body, questions_about, score_in
from jev_transform.privacy.masking import masked
from jev_transform.service.event_log import log_path

KNOWN = (*VARIABLES, *KEY_VARIABLES, "JEV_WORKER")
SET_BY_A_LAUNCH = (PROXY_VARIABLE, SECRET_VARIABLE, UPSTREAM_VARIABLE, TRIED_VARIABLE, GIVEN_VARIABLE)
TRIAL_STATE = "The user asked for a list of files.\nc0: bash ls"


def check_settings(settings: Settings, complaints: list[str]) -> Iterator[Finding]:
    path, (from_file, unreadable) = settings_path(), file_values()
    sources = dict.fromkeys(from_file, "settings file")
    sources |= {name: "environment" for name, value in os.environ.items() if value.strip()}
    if not unreadable:
        yield Finding("ok", "settings file", f"{path}{'' if path.exists() else ' (none yet)'}")
    for variable, field in VARIABLES.items():
        value = masked(_spelt(getattr(settings, field)), settings.secrets)
        source = sources.get(variable, "default")
        if complaint := next((each for each in complaints if each.startswith(f"{variable} ")), None):
            yield Finding("problem", variable, complaint, f"Correct it in the {source}.")
        else:
            yield Finding("ok", variable, f"{value} ({source})")
    yield from (Finding("problem", "settings file", complaint) for complaint in unreadable)
    yield from (Finding("ok", name, f"set, not shown ({sources[name]})") for name in settings.keys)
    yield from _ignored(sources)
    yield from _check_pi_variables()
    try:
        if log := log_path(settings):
            yield Finding("ok", "diagnostics", f"written to {log}")
    except CompactionError as error:
        yield Finding("problem", "diagnostics", str(error))


def is_default(finding: Finding) -> bool:
    """Tells whether a finding only says that a setting has its default."""
    return finding.status == "ok" and finding.subject in VARIABLES and finding.text.endswith(" (default)")


def _check_pi_variables() -> Iterator[Finding]:
    """Pi's own form of settings is the `PI_JEV_*` variables, which we can see from here."""
    if read_settings := host_named("pi").read_settings:
        values, complaints = read_settings(Raw(b"null"))
        if values:
            yield Finding("ok", "PI_JEV_*", f"in Pi, these set {', '.join(values)}, unless those are exported")
        yield from (Finding("note", "PI_JEV_*", complaint) for complaint in complaints)


def _spelt(value: object) -> str:
    return "unset" if value in (None, "") else str(int(value) if isinstance(value, bool) else value)


def _ignored(sources: dict[str, str]) -> Iterator[Finding]:
    for name, source in sources.items():
        if name.startswith("JEV_") and name not in (*KNOWN, *SET_BY_A_LAUNCH):
            fix = "".join(f"Did you mean {near}?" for near in get_close_matches(name, KNOWN, 1))
            yield Finding("note", name, f"is not a setting, so it is ignored ({source})", fix)
    if sources.get("JEV_WORKER") == "settings file":
        fix = "Export it, or run `jev-compaction install`."
        yield Finding("note", "JEV_WORKER", "is ignored in the settings file, which a plugin does not read", fix)


def check_judge(settings: Settings) -> Finding:
    """Asks the judge one small question. Each error's own message says how to fix it."""
    try:
        # Only a plugin waits for the user to choose a judge.
        copies = (state_of(setup, place) != "missing" for setup in setups().values() for place in (None, Path.cwd()))
        has_plugin = any(copies) or any(setup.packages() for setup in setups().values())
        endpoint = choose_endpoint(settings, local_by_default=not has_plugin)
        if not endpoint:
            return Finding("ok", "judge", "local: nothing leaves this machine")
        anyio.run(_ask_once, endpoint, settings)
    except (SettingsError, JudgeError) as error:
        return Finding("problem", "judge", str(error))
    return Finding("ok", "judge", f"{endpoint.name} answers at {masked(endpoint.url)}, as {endpoint.model}")


async def _ask_once(endpoint: Endpoint, settings: Settings) -> None:
    from jev_transform.judges.jev.client import Client  # httpx would slow down every other command

    client = Client(endpoint, settings.timeout_ms, settings.retries)
    try:
        with anyio.fail_after(settings.total_timeout_ms / 1000):
            reply = await client.ask(Body(endpoint.model, TRIAL_STATE, questions_about(0, "Call c0: bash ls")))
    except TimeoutError:
        raise JudgeError(f"{endpoint.name} did not answer in time. Check JEV_TOTAL_TIMEOUT_MS.") from None
    finally:
        await client.aclose()
    if not score_in(reply, 0):
        raise JudgeError(f"{endpoint.name} did not answer the questions. Check JEV_BASE_URL and JEV_MODEL.")
