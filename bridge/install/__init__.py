"""Puts a host's shim in place and takes it away. A file that is not ours is never touched."""

import json
import os
import re
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bridge.hosts import Setup
from bridge.hosts.user_files import replace_file
from jev_transform.errors import InputError

SHIMS = Path(__file__).parents[2] / "plugin_shim"

_OURS = re.compile(rb'\A(?:\xef\xbb\xbf)?(?://|#) jev-compaction for |"(?:name|description)": "jev-compaction\b')
_OWN_FOLDERS = ("jev-compaction", "jev-compaction-panel")
_WORKER_LINE = re.compile(r"^const INSTALLED_WORKER = (\".*\")$", re.MULTILINE)

State = Literal["missing", "foreign", "stale", "current"]


def own_worker() -> Path:
    """Returns this very program, by a path that works without the shell's PATH."""
    name = "jev-compaction.exe" if sys.platform == "win32" else "jev-compaction"
    script = Path(sysconfig.get_path("scripts")) / name
    return script if script.exists() else Path(sys.argv[0]).resolve()


def install(setup: Setup, project: Path | None, *, backend: bool = False) -> list[Path]:
    written = write_shim(setup, project)
    register(setup, project, backend=backend)
    return written


def write_shim(setup: Setup, project: Path | None) -> list[Path]:
    if not (files := setup.files(project)):
        raise InputError(f"{setup.program} has no plugins for one project. Install without --project.")
    # DeepSeek Harness's web profile does not start with two copies.
    if not project and (packages := setup.packages()):
        raise InputError(f"{setup.program} already loads us from {packages[0]}. Keep that, or remove it there first.")
    return copy_shim(files)


def copy_shim(files: dict[Path, str]) -> list[Path]:
    """Writes each file from its source under `plugin_shim/`, with the way to this very program in it."""
    for path in files:
        if path.exists() and not _is_ours(path):
            raise InputError(f"{path} exists and is not ours, so it is left as it is. Move it, and install again.")
    line = f"const INSTALLED_WORKER = {json.dumps(str(own_worker()))}"
    for path, source in files.items():
        replace_file(path, _WORKER_LINE.sub(lambda _: line, _text(SHIMS / source)).encode())
    return list(files)


def register(setup: Setup, project: Path | None, *, backend: bool = False) -> None:
    """Tells the host to load the files, if it does not find them by itself."""
    if setup.register:
        setup.register(project, True)
    if setup.set_backend:
        setup.set_backend(backend)


def uninstall(setup: Setup, project: Path | None) -> list[Path]:
    ours = [path for path in setup.files(project) if path.exists() and _is_ours(path)]
    # The host's own engine comes back first, so that a failure below never leaves it with none.
    if setup.set_backend and not project:
        setup.set_backend(False)
    if ours and setup.register:
        setup.register(project, False)
    for path in ours:
        path.unlink()
        _remove_own_empty_folders(path)
    return ours


def require_home() -> None:
    """Raises `InputError` unless HOME is absolute. A relative one would put our plugins into the project."""
    if not os.path.isabs(os.path.expanduser("~")):  # noqa: PTH111, PTH117 (`Path.home` raises its own error)
        raise InputError("There is no home folder to look for the hosts' plugins in. Set HOME to an absolute path.")


def state_of(setup: Setup, project: Path | None) -> State:
    files = setup.files(project)
    present = [path for path in files if path.exists()]
    if not present:
        return "missing"
    if not all(map(_is_ours, present)):
        return "foreign"
    current = all(path.exists() and _generic(path) == _generic(SHIMS / source) for path, source in files.items())
    return "current" if current else "stale"


def recorded_worker(setup: Setup, project: Path | None) -> str:
    """Returns the path that `install` wrote into the shim. Empty for a plain copy."""
    matches = (_WORKER_LINE.search(_text(path)) for path in setup.files(project) if path.exists())
    return next((json.loads(match[1]) for match in matches if match), "")


def _is_ours(path: Path) -> bool:
    return _OURS.search(path.read_bytes()[:400]) is not None


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _generic(path: Path) -> str:
    return _WORKER_LINE.sub("", _text(path))


def _remove_own_empty_folders(path: Path) -> None:
    """Up to a folder named after us, if the file lay just inside one."""
    folders = list(path.parents)[:3]
    own = next((at for at, folder in enumerate(folders) if folder.name in _OWN_FOLDERS), -1)
    for folder in folders[: own + 1]:
        with suppress(OSError):
            folder.rmdir()
