"""Where settings and stored data are found. A project's folder is never one of those places."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import get_args

import platformdirs
from msgspec.structs import replace

from jev_transform.config.settings import KEY_VARIABLES, VARIABLES, Role, Settings, parse_settings
from jev_transform.errors import LedgerError, SettingsError

APPLICATION = "jev-compaction"


def settings_path() -> Path:
    """Returns the path of the settings file. Raises `SettingsError` for a user with no home folder."""
    if folder := _own_folder(platformdirs.user_config_path):
        return folder / "env"
    raise SettingsError("There is no home folder to keep the settings in. Set HOME to an absolute path.")


def state_folder() -> Path:
    """Returns the folder for what we store. Raises `LedgerError` for a user with no home folder."""
    if folder := _own_folder(platformdirs.user_state_path):
        return folder
    raise LedgerError("There is no home folder to keep the cuts in. Set HOME to an absolute path.")


def _own_folder(find: Callable[..., Path]) -> Path | None:
    """With no home, platformdirs raises or, in older releases, answers `~/...`, which would lie in the project."""
    with suppress(RuntimeError):
        folder = find(APPLICATION, appauthor=False)
        return folder if folder.is_absolute() else None
    return None


def file_values() -> tuple[dict[str, str], list[str]]:
    """Returns the variables in the settings file, and a complaint for all of it that cannot be read."""
    try:
        path = settings_path()
    except SettingsError:
        return {}, []
    try:
        if not path.exists():
            return {}, []
        from dotenv.parser import parse_stream  # kept off the start-up path of users with no file

        with path.open(encoding="utf-8-sig") as file:
            bindings = list(parse_stream(file))
    except UnicodeDecodeError:
        return {}, [f"{path} is not UTF-8 (PowerShell's > writes UTF-16), so it is ignored. Save it as UTF-8."]
    except OSError as error:
        return {}, [f"{path} cannot be read ({error.strerror}), so it is ignored."]
    values, bad_lines = {}, []
    for name, value, (text, start), malformed in bindings:
        if name and name.isidentifier() and value is not None:
            values[name.upper()] = value
        elif name or malformed:
            bad_lines.append(start + text.removesuffix(text.lstrip()).count("\n"))
    # The line itself is not shown: it may hold a key.
    complaints = [f"Line {line} of {path} is not NAME=value in UTF-8, so it is ignored." for line in bad_lines[:1]]
    return {name: value for name, value in values.items() if value.strip()}, complaints


def load_settings(host_values: Mapping[str, str] | None = None) -> tuple[Settings, list[str]]:
    """Returns the settings, and a complaint for each thing that is wrong.

    The environment wins, then `host_values` (the host's own settings, under our names), then the settings file.
    """
    from_file, unreadable = file_values()
    # What we could not read may have said that something is not to be sent.
    values = {"JEV_STATE_INCLUDE_TEXT": "0"} if unreadable else {}
    for layer in (from_file, host_values or {}, os.environ):
        values |= {name: value for name, value in layer.items() if value.strip()}
    settings, complaints = parse_settings(values)
    return settings, unreadable + complaints


Overrides = Mapping[str, str | int | float | bool]


def with_tools(overrides: Overrides | None, tools: Mapping[str, Role] | None) -> Overrides:
    """Adds what a program says that its tools are to its settings. A mistake raises `SettingsError`."""
    if tools is not None and not isinstance(tools, Mapping):
        raise SettingsError('tools must map the name of a tool to what it is, such as {"get_order": "reads"}.')
    for name, role in (tools or {}).items():
        if role not in get_args(Role):
            raise SettingsError(f'tools[{name!r}] must be "reads", "acts", "user" or "instructions", not {role!r}.')
    # A pattern cannot hold what separates the setting's items, so there it matches any character.
    listed = [f"{re.sub(r'[ ,=]', '?', str(name))}={role}" for name, role in (tools or {}).items()]
    given = dict(overrides or {})
    return given | {"JEV_TOOLS": ",".join([*listed, str(given.get("JEV_TOOLS", ""))])} if listed else given


def settings_with(overrides: Overrides) -> tuple[Settings, list[str]]:
    """Lays a program's own settings over `load_settings`. A mistake in its own raises `SettingsError`."""
    key_variable = str(overrides.get("JEV_API_KEY_ENV", ""))
    if unknown := [name for name in overrides if name not in (*VARIABLES, *KEY_VARIABLES, key_variable)]:
        raise SettingsError(f"There is no setting {unknown[0]}. Settings are named as in the environment: JEV_MODE.")
    named_key = {key_variable: os.environ.get(key_variable, "")} if key_variable else {}
    own, mistakes = parse_settings(named_key | {name: str(value) for name, value in overrides.items()})
    if mistakes:
        raise SettingsError(f"{mistakes[0].partition('; using')[0]}.")
    settings, complaints = load_settings()
    fields = {field: getattr(own, field) for name, field in VARIABLES.items() if name in overrides}
    return replace(settings, **fields, keys={**settings.keys, **own.keys}), complaints
