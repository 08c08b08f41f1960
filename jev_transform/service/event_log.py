"""The event log as JSON lines, for users who switch diagnostics on. It holds no conversation text."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import SettingsError
from jev_transform.outcome import Outcome
from jev_transform.privacy.masking import masked
from jev_transform.sessions.session import Session

LARGEST_FILE = 2**20
"""A file of this size makes way for a new one, and is kept with `.1` after its name."""


def event_line(settings: Settings, session: str, level: str, text: str) -> str:
    at = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"at": at, "session": session, "level": level, "text": masked(text, settings.secrets)})


def score_lines(session: Session, outcome: Outcome) -> Iterator[str]:
    """Returns a line for each result that was weighed, if this request made a cut or asked the judge."""
    history = session.history
    was_asked = any(opinion.length == len(history.messages) for opinion in session.opinions.values())
    for each in outcome.verdicts if was_asked or outcome.results_cut else ():
        entry = history.by_message[each.message][each.call]
        opinion = session.opinions.get(entry.key)
        scores = "keep_call {:.2f}, keep_result {:.2f}".format(*opinion.scores) if opinion else "local"
        yield f"Scores of {entry.id} ({each.tool}, {each.tokens:,} tokens): {scores}; {each.verdict}: {each.reason}"


def log_path(settings: Settings) -> Path | None:
    """Returns the path of the diagnostics file, or None if none is wanted."""
    is_implied = settings.diagnostics_file or settings.diagnostics_scores
    if not (is_implied if settings.diagnostics is None else settings.diagnostics):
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
            with suppress(PermissionError):  # Windows refuses while another worker has it open.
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
