"""When opencode 2.x summarises, according to its config files. It gives a plugin no other way to find out."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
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
    return _read_compaction(directory, int(time.monotonic() / REREAD_S))


@lru_cache(maxsize=16)
def _read_compaction(directory: str, _period: int) -> CompactionConfig:
    auto, buffer, in_background = None, None, False
    for text in _documents(Path(directory)):
        if "compaction" not in text.replace("jev-compaction", ""):
            continue
        import json5  # Most users have no such setting, and need not wait for this import.

        with suppress(ValueError, RecursionError):  # The host also passes over a file that it cannot read.
            config = msgspec.convert(json5.loads(text), _Config)
            own, early = config.compaction, config.experimental.background_compaction
            in_background = in_background if early is None else early
            auto = auto if own.auto is None else own.auto
            buffer = next((each for each in (own.buffer, own.reserved) if each is not None), buffer)
    return CompactionConfig(auto=auto, buffer=buffer, in_background=in_background)


def _documents(directory: Path) -> Iterator[str]:
    """In the host's order: a later one overrides an earlier one."""
    above = [*reversed(directory.parents), directory] if directory.is_absolute() else []
    switches = ("OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_CONFIG_PROJECT_DISABLE")
    if any(os.environ.get(name, "").lower() in ("1", "true") for name in switches):
        above = []
    paths = [config_folder() / name for name in FILE_NAMES]
    paths += map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")]))
    paths += (folder / name for folder in [*above, *(each / ".opencode" for each in above)] for name in FILE_NAMES)
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield path.read_text("utf-8-sig", errors="replace")
    yield os.environ.get("OPENCODE_CONFIG_CONTENT", "")
