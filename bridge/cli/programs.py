"""Finds and runs other programs. A cloned project must never supply one, so the current folder is never searched.

`shutil.which` cannot be used: it follows relative entries of PATH, and on Windows it always tries the current folder.
"""

import os
import sys
from pathlib import Path


def find_program(name: str, *more_folders: str) -> str | None:
    endings = os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";") if sys.platform == "win32" else [""]
    places = (Path(folder, name + ending) for folder in [*_absolute_path(), *more_folders] for ending in endings)
    return next((str(place) for place in places if os.access(place, os.X_OK) and place.is_file()), None)


def program_environment() -> dict[str, str]:
    """Keeps the project's files out of what that program starts in turn, such as the `node` in npm's launchers."""
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")}
    return env | {"PATH": os.pathsep.join(_absolute_path()) or os.defpath, "NoDefaultCurrentDirectoryInExePath": "1"}


def _absolute_path() -> list[str]:
    return [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
