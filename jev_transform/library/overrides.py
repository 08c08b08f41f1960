"""A program's own settings, laid over those of the environment and the settings file."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from jev_transform.config.environment import load_settings
from jev_transform.config.settings import KEY_VARIABLES, VARIABLES, Settings, parse_settings
from jev_transform.errors import SettingsError
from jev_transform.log import Log

Overrides = Mapping[str, str | int | float | bool]


def settings_with(overrides: Overrides, log: Log) -> Settings:
    """A mistake in the environment is a warning, as everywhere. One in the program is an error."""
    key_variable = str(overrides.get("JEV_API_KEY_ENV", ""))
    if unknown := [name for name in overrides if name not in (*VARIABLES, *KEY_VARIABLES, key_variable)]:
        raise SettingsError(f"There is no setting {unknown[0]}. Settings are named as in the environment: JEV_MODE.")
    named_key = {key_variable: os.environ.get(key_variable, "")} if key_variable else {}
    own, mistakes = parse_settings(named_key | {name: str(value) for name, value in overrides.items()})
    if mistakes:
        raise SettingsError(f"{mistakes[0].partition('; using')[0]}.")
    settings, complaints = load_settings()
    for complaint in complaints:
        log("warn", complaint)
    fields = {field: getattr(own, field) for name, field in VARIABLES.items() if name in overrides}
    return replace(settings, **fields, keys={**settings.keys, **own.keys})
