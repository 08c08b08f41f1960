"""Finds and runs other programs. A cloned project must never supply one, so the current folder is never searched.

`shutil.which` cannot be used: it follows relative entries of PATH, and on Windows it always tries the current folder.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 30


def find_programs(name: str, *more_folders: str) -> Iterator[str]:
    endings = os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";") if sys.platform == "win32" else [""]
    places = (Path(folder, name + ending) for folder in [*_absolute_path(), *more_folders] for ending in endings)
    return (str(place) for place in places if os.access(place, os.X_OK) and place.is_file())


def find_program(name: str, *more_folders: str) -> str | None:
    return next((each for each in find_programs(name, *more_folders) if not starts_us(each)), None)


def starts_us(program: str) -> bool:
    """Tells whether this is a script that starts a client through us, as our launchers and a user's own do."""
    with suppress(OSError), Path(program).open("rb") as file:
        head = file.read(4096)
        return b"\0" not in head and bool(re.search(rb"bridge\.cli\.launcher|jev-compaction\S* run ", head))
    return False


def wait_for(command: list[str], environment: dict[str, str]) -> int:
    """Runs a program that takes over the terminal, and passes signals on to it. Returns its status."""
    child = subprocess.Popen(command, env=environment, close_fds=False)  # `<(...)` in an argument names an open file.

    def pass_on(number: int, _: object) -> None:
        # A key such as Ctrl-C reaches the client from the terminal too, and must not come twice.
        if signal.Signals(number).name in ("SIGTERM", "SIGHUP") or not _is_in_the_foreground():
            child.send_signal(number)

    for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    return child.wait()


def _is_in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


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
