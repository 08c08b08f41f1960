"""Where settings and stored data are found. A project's folder is never one of those places."""

import os
from pathlib import Path

import platformdirs

from jev_transform.settings import Settings, parse_settings

APPLICATION = "jev-compaction"


def settings_path() -> Path:
    return platformdirs.user_config_path(APPLICATION, appauthor=False) / "env"


def state_folder() -> Path:
    return platformdirs.user_state_path(APPLICATION, appauthor=False)


def file_values() -> tuple[dict[str, str], list[str]]:
    """The variables in the settings file, and a complaint if it cannot be read."""
    path = settings_path()
    try:
        if not path.exists():
            return {}, []
        from dotenv import dotenv_values  # kept off the start-up path of users with no file

        values = dotenv_values(path, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        return {}, [f"{path} is not UTF-8 (PowerShell's > writes UTF-16), so it is ignored. Save it as UTF-8."]
    except OSError as error:
        return {}, [f"{path} cannot be read ({error.strerror}), so it is ignored."]
    return {name: value for name, value in values.items() if value}, []


def load_settings() -> tuple[Settings, list[str]]:
    """The environment's settings over the file's, and a complaint for each thing that is wrong."""
    from_file, unreadable = file_values()
    exported = {name: value for name, value in os.environ.items() if value.strip()}
    # The file that we could not read may have said that no text is to be sent.
    fallback = {"JEV_STATE_INCLUDE_TEXT": "0"} if unreadable else {}
    settings, complaints = parse_settings(fallback | from_file | exported)
    return settings, unreadable + complaints
