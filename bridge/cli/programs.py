"""Finds and runs other programs. A cloned project must never supply one, so the current folder is never searched.

`shutil.which` cannot be used: it follows relative entries of PATH, and on Windows it always tries the current folder.
"""

import os
import subprocess
import sys
from pathlib import Path

TIMEOUT_S = 30


def find_program(name: str, *more_folders: str) -> str | None:
    endings = os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";") if sys.platform == "win32" else [""]
    places = (Path(folder, name + ending) for folder in [*_absolute_path(), *more_folders] for ending in endings)
    return next((str(place) for place in places if os.access(place, os.X_OK) and place.is_file()), None)


def program_environment() -> dict[str, str]:
    """Keeps the project's files out of what that program starts in turn, such as the `node` in npm's launchers."""
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")}
    return env | {"PATH": os.pathsep.join(_absolute_path()) or os.defpath, "NoDefaultCurrentDirectoryInExePath": "1"}


def run_program(command: list[str], typed: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
    env = program_environment() | variables
    return subprocess.run(command, input=typed, capture_output=True, env=env, timeout=TIMEOUT_S)


def version_of(program: str) -> str:
    try:
        return run_program([program, "--version"]).stdout.decode(errors="replace").strip()[:60] or "unknown"
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"


def _absolute_path() -> list[str]:
    return [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
