"""When opencode 2.x summarises, according to its config files. It gives a plugin no other way to find out."""

import os
import time
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

FILE_NAMES = ("opencode.json", "opencode.jsonc")
REREAD_S = 10


class CompactionConfig(Struct, frozen=True):
    """The user's `compaction` settings, in either generation of opencode."""

    auto: bool | None = None
    reserved: float | str | None = None
    buffer: float | str | None = None
    """2.x's name for `reserved`. Both are tokens, or in 2.x a percentage such as "20%"."""
    in_background: bool = False
    """2.x's `experimental.background_compaction`, which starts a summary before the limit is reached."""


class _Experimental(Struct, frozen=True):
    background_compaction: bool | None = None


class _Config(Struct):
    compaction: CompactionConfig = CompactionConfig()
    experimental: _Experimental = _Experimental()


def config_folder() -> Path:
    """Returns the user's config folder. 2.x reads only the one that `OPENCODE_CONFIG_DIR` names, and 1.x reads both."""
    return Path(os.environ.get("OPENCODE_CONFIG_DIR") or usual_config_folder()).absolute()


def usual_config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"  # on every system


def compaction_in(directory: str) -> CompactionConfig:
    """Returns the settings for this folder. The host follows changes, so we read them again every few seconds."""
    return _read_compaction(directory, int(time.monotonic() / REREAD_S))[0]


def complaints_in(directory: str) -> list[str]:
    return _read_compaction(directory, int(time.monotonic() / REREAD_S))[1]


@lru_cache(maxsize=16)
def _read_compaction(directory: str, _period: int) -> tuple[CompactionConfig, list[str]]:
    auto, buffer, in_background, complaints = None, None, False, []
    for source in [*_files(Path(directory)), "OPENCODE_CONFIG_CONTENT"]:
        try:
            text = source.read_text("utf-8-sig", "replace") if isinstance(source, Path) else os.getenv(str(source), "")
            if "compaction" not in text.replace("jev-compaction", "") and "\0" not in text:
                continue
            import json5  # Most users have no such setting, and need not wait for this import.

            config = msgspec.convert(json5.loads(text), _Config)
        except (OSError, ValueError, RecursionError) as error:
            complaints.append(f"{source} cannot be read as UTF-8 JSON, so its compaction settings are ignored: {error}")
            continue
        own, early = config.compaction, config.experimental.background_compaction
        in_background = in_background if early is None else early
        auto = auto if own.auto is None else own.auto
        buffer = next((each for each in (own.buffer, own.reserved) if each is not None), buffer)
    return CompactionConfig(auto=auto, buffer=buffer, in_background=in_background), complaints


def _files(directory: Path) -> list[Path]:
    """In the host's order: a later one overrides an earlier one."""
    above = [*reversed(directory.parents), directory] if directory.is_absolute() else []
    switches = ("OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_CONFIG_PROJECT_DISABLE")
    if any(os.environ.get(name, "").lower() in ("1", "true") for name in switches):
        above = []
    paths = [config_folder() / name for name in FILE_NAMES]
    paths += map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")]))
    paths += (folder / name for folder in [*above, *(each / ".opencode" for each in above)] for name in FILE_NAMES)
    return list(filter(os.path.isfile, paths))
