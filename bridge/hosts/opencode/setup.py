"""Where opencode loads the shim from. The same file serves both generations."""

from collections.abc import Callable
from pathlib import Path

from bridge.hosts import Setup
from bridge.hosts.opencode.config import config_folder, usual_config_folder

SHIM = "jev-compaction.ts"


def _setup_in(own_folder: Callable[[], Path]) -> Setup:
    def files(project: Path | None) -> dict[Path, str]:
        return {(project / ".opencode" if project else own_folder()) / "plugins" / SHIM: SHIM}

    return Setup("opencode", files)


SETUP = _setup_in(config_folder)
USUAL_SETUP = _setup_in(usual_config_folder)
"""A copy from before `OPENCODE_CONFIG_DIR` was set. 1.x still loads it, and 2.x does not."""
