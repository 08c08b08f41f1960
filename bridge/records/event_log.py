"""The event log as JSON lines, for users who switch diagnostics on. It holds no conversation text."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import SettingsError
from jev_transform.privacy.masking import masked

LARGEST_FILE = 2**20
"""A file of this size makes way for a new one, and is kept with `.1` after its name."""


def event_line(settings: Settings, session: str, level: str, text: str) -> str:
    at = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"at": at, "session": session, "level": level, "text": masked(text, settings.secrets)})


def log_path(settings: Settings) -> Path | None:
    """None if no file is wanted."""
    if not (bool(settings.diagnostics_file) if settings.diagnostics is None else settings.diagnostics):
        return None
    if not settings.diagnostics_file:
        return state_folder() / "diagnostics.jsonl"
    path = Path(os.path.expanduser(settings.diagnostics_file))  # noqa: PTH111 (`Path` raises if there is no home)
    if not path.is_absolute():
        raise SettingsError("The diagnostics file must have an absolute path, so none is written.")
    return path


def append_line(settings: Settings, line: str) -> None:
    """Does nothing unless a file is wanted. Raises `SettingsError` if it cannot be written."""
    if not (path := log_path(settings)):
        return
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.is_file() and path.stat().st_size >= LARGEST_FILE:
            path.replace(_older(path))
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{line}\n".encode())
    except OSError as error:
        raise SettingsError(f"The diagnostics file {path} cannot be written: {error.strerror}.") from None


def clear(settings: Settings) -> None:
    if (path := log_path(settings)) and path.is_file():
        try:
            path.write_bytes(b"")
            _older(path).unlink(missing_ok=True)
        except OSError as error:
            raise SettingsError(f"The diagnostics file {path} cannot be emptied: {error.strerror}.") from None


def _older(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")
