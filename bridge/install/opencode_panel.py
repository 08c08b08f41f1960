"""Sets up the sidebar panel and `/jev` in opencode's terminal. Pruning works without them.

opencode 2.x finds the panel's folder by itself. 1.x loads only what its `tui.json` lists.
"""

import re
from pathlib import Path

from bridge.hosts import Setup
from bridge.hosts.opencode.setup import SETUP
from bridge.hosts.user_files import read_text
from bridge.install.json_settings import edit_file, has_entry, with_entry, without_entry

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
    """Tells whether this opencode would drop the user's theme and keys for our panel. Development builds are 0.0."""
    match = re.match(r"\D*(\d{1,6})\.(\d{1,6})", version)
    return match is not None and (0, 0) < (int(match[1]), int(match[2])) < FIRST_VERSION


def panel_beside(shim: Setup) -> Setup:
    """Returns the set-up of the panel in the config folder that has this shim."""

    def folder(project: Path | None) -> Path:
        return next(iter(shim.files(project))).parents[1]

    return Setup(
        shim.program,
        lambda project: {folder(project) / ENTRY / name: source for name, source in SOURCES.items()},
        lambda project, wanted: _register(folder(project), wanted),
        faults=lambda project: _faults(folder(project)),
    )


def _register(folder: Path, wanted: bool) -> None:
    configs = [folder / name for name in TERMINAL_CONFIGS if (folder / name).exists()]
    if wanted:
        if not any(map(_lists_us, configs)):
            path = configs[0] if configs else folder / TERMINAL_CONFIGS[0]
            edit_file(path, lambda text: with_entry(text, "plugin", ENTRY), f'Add "{ENTRY}" to its "plugin" list')
        return
    # At its first start, 2.x copies the list from tui.json into cli.json.
    _unlist(folder / "cli.json", "plugins")
    for path in configs:
        _unlist(path, "plugin")


def _unlist(path: Path, key: str) -> None:
    if path.exists() and ENTRY in read_text(path):
        edit_file(path, lambda text: without_entry(text or "", key, ENTRY), f'Take "{ENTRY}" out of it')


def _faults(folder: Path) -> list[str]:
    configs = [folder / name for name in TERMINAL_CONFIGS]
    if any(_lists_us(path) for path in configs if path.exists()):
        return []
    return [f"{configs[0]} is not valid JSON that lists {ENTRY}, so opencode 1.x shows no panel"]


def _lists_us(path: Path) -> bool:
    try:
        return has_entry(read_text(path), "plugin", ENTRY)
    except (ValueError, OSError):
        return False


PANEL = panel_beside(SETUP)
