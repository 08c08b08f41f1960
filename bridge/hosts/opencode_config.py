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


class _Config(Struct):
    compaction: CompactionConfig = CompactionConfig()


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"  # on every system


def compaction_in(directory: str) -> CompactionConfig:
    """The host follows changes to its config while it runs, so the files are read again every few seconds."""
    return _read_compaction(directory, int(time.monotonic() / REREAD_S))


@lru_cache(maxsize=16)
def _read_compaction(directory: str, _period: int) -> CompactionConfig:
    auto, buffer = None, None
    for text in _documents(Path(directory)):
        if "compaction" not in text.replace("jev-compaction", ""):
            continue
        import json5  # Most users have no such setting, and need not wait for this import.

        with suppress(ValueError, RecursionError):  # The host also passes over a file that it cannot read.
            own = msgspec.convert(json5.loads(text), _Config).compaction
            auto = auto if own.auto is None else own.auto
            buffer = next((each for each in (own.buffer, own.reserved) if each is not None), buffer)
    return CompactionConfig(auto=auto, buffer=buffer)


def _documents(directory: Path) -> Iterator[str]:
    """In the host's order: a later one overrides an earlier one."""
    above = [*reversed(directory.parents), directory] if directory.is_absolute() else []
    if os.environ.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true"):
        above = []
    own = Path(os.environ.get("OPENCODE_CONFIG_DIR") or config_folder())
    paths = [own / name for name in FILE_NAMES]
    paths += map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")]))
    paths += (folder / name for folder in [*above, *(each / ".opencode" for each in above)] for name in FILE_NAMES)
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield path.read_text("utf-8-sig", errors="replace")
    yield os.environ.get("OPENCODE_CONFIG_CONTENT", "")
