"""Where settings and stored data are found. A project's folder is never one of those places."""

import os
from pathlib import Path

import platformdirs

from jev_transform.config.settings import Settings, parse_settings

APPLICATION = "jev-compaction"


def settings_path() -> Path:
    return platformdirs.user_config_path(APPLICATION, appauthor=False) / "env"


def state_folder() -> Path:
    return platformdirs.user_state_path(APPLICATION, appauthor=False)


def file_values() -> tuple[dict[str, str], list[str]]:
    """The variables in the settings file, and a complaint for all of it that cannot be read."""
    path = settings_path()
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


def load_settings() -> tuple[Settings, list[str]]:
    """The environment's settings over the file's, and a complaint for each thing that is wrong."""
    from_file, unreadable = file_values()
    exported = {name: value for name, value in os.environ.items() if value.strip()}
    # What we could not read may have said that no text is to be sent.
    fallback = {"JEV_STATE_INCLUDE_TEXT": "0"} if unreadable else {}
    settings, complaints = parse_settings(fallback | from_file | exported)
    return settings, unreadable + complaints
