"""Sets up the sidebar panel and `/jev` in opencode's terminal. Pruning works without them.

opencode 2.x finds the panel's folder by itself. 1.x loads only what its `tui.json` lists.
"""

import re
from collections.abc import Callable
from pathlib import Path

from bridge.hosts import Setup
from bridge.hosts.installing import replace_file
from bridge.hosts.opencode import shim_files
from bridge.hosts.plugin_list import has_entry, with_entry, without_entry
from jev_transform.errors import InputError

ENTRY = "./plugins/jev-compaction-panel"
SOURCES = {
    "tui.tsx": "tui/tui.tsx",
    "panel.tsx": "tui/panel.tsx",
    "program.ts": "tui/program.ts",
    "index.ts": "tui/index.ts",
    "package.json": "tui/manifest.json",
}
TERMINAL_CONFIGS = ("tui.json", "tui.jsonc")
FIRST_VERSION = (1, 15)


def is_too_old(version: str) -> bool:
    """opencode 1.3.2 drops the user's theme and keys if `tui.json` lists a plugin. Development builds are 0.0."""
    match = re.match(r"\D*(\d{1,6})\.(\d{1,6})", version)
    return match is not None and (0, 0) < (int(match[1]), int(match[2])) < FIRST_VERSION


def _config_folder(project: Path | None) -> Path:
    return next(iter(shim_files(project))).parents[1]


def _files(project: Path | None) -> dict[Path, str]:
    return {_config_folder(project) / ENTRY / name: source for name, source in SOURCES.items()}


def _register(project: Path | None, wanted: bool) -> None:
    folder = _config_folder(project)
    configs = [folder / name for name in TERMINAL_CONFIGS if (folder / name).exists()]
    if wanted:
        if not any(map(_lists_us, configs)):
            path = configs[0] if configs else folder / TERMINAL_CONFIGS[0]
            _edit(path, lambda text: with_entry(text, "plugin", ENTRY), f'Add "{ENTRY}" to its "plugin" list')
        return
    # At its first start, 2.x copies the list from tui.json into cli.json.
    _unlist(folder / "cli.json", "plugins")
    for path in configs:
        _unlist(path, "plugin")


def _unlist(path: Path, key: str) -> None:
    if path.exists() and ENTRY in _text(path):
        _edit(path, lambda text: without_entry(text or "", key, ENTRY), f'Take "{ENTRY}" out of it')


def _faults(project: Path | None) -> list[str]:
    configs = [_config_folder(project) / name for name in TERMINAL_CONFIGS]
    if any(_lists_us(path) for path in configs if path.exists()):
        return []
    return [f"{configs[0]} is not valid JSON that lists {ENTRY}, so opencode 1.x shows no panel"]


def _lists_us(path: Path) -> bool:
    try:
        return has_entry(_text(path), "plugin", ENTRY)
    except (ValueError, OSError):
        return False


def _text(path: Path) -> str:
    """With its BOM, its line ends and any bytes that are not UTF-8, so that all of them can be written back."""
    return path.read_bytes().decode(errors="surrogateescape")


def _edit(path: Path, change: Callable[[str | None], str | None], by_hand: str) -> None:
    try:
        changed = change(_text(path) if path.exists() else None)
        if changed is None:
            path.unlink()
        else:
            # A config is often a link into the user's own repository, and must stay one.
            replace_file(path.resolve(), changed.encode(errors="surrogateescape"), keep_mode=True)
    except (ValueError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path} is left as it is: {cause}. {by_hand} yourself, or mend it and try again.") from None


PANEL = Setup("opencode", _files, _register, faults=_faults)
