"""Where Pi loads the extension from: the folder that `install` writes, or a clone that `pi install` was given."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from bridge.hosts import Setup

ENTRY = "pi/jev-compaction/index.ts"
SOURCES = (ENTRY, "jev-compaction.ts", "pi/index.ts", "pi/steps.ts", "pi/changes.ts")


class _Package(Struct):
    source: str


class _Settings(Struct):
    packages: list[str | _Package] = []


def own_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def shim_files(project: Path | None) -> dict[Path, str]:
    folder = (project / ".pi" if project else own_folder()) / "extensions" / "jev-compaction"
    return {folder / "package.json": "pi/manifest.json", **{folder / source: source for source in SOURCES}}


def packages() -> list[Path]:
    """Returns the clones that Pi's settings name by their path, and those that Pi has fetched itself."""
    folders = list(own_folder().glob("git/*/*/*"))
    for base in (own_folder(), Path.cwd() / ".pi"):
        with suppress(OSError, ValueError):  # Pi loads no package from a file that is not strict JSON.
            settings = msgspec.json.decode((base / "settings.json").read_text("utf-8-sig", "replace"), type=_Settings)
            folders += [base / (each if isinstance(each, str) else each.source) for each in settings.packages]
    return [folder.resolve() for folder in folders if (folder / "plugin_shim" / ENTRY).exists()]


SETUP = Setup("pi", shim_files, packages=packages)
