"""The scripts that stand in for `claude` and `codex`, and the setting that has VS Code's extension use one."""

import json
import sys
from pathlib import Path

import platformdirs

from bridge.hosts.user_files import read_text, replace_file
from bridge.install import SHIMS
from bridge.install.json_settings import edit_file, with_member, without_member
from bridge.install.shells import quoted
from jev_transform.config.environment import state_folder
from jev_transform.errors import InputError

VSCODE = "claude-in-vscode"
VSCODE_SETTING = "claudeCode.claudeProcessWrapper"
_SHELL, _ENDING = ("pwsh", ".ps1") if sys.platform == "win32" else ("bash", "")


def launcher_folder() -> Path:
    return state_folder() / "bin"


def launcher_path(client: str) -> Path:
    return launcher_folder() / (client + _ENDING)


def launcher_text(client: str) -> bytes:
    source = SHIMS / "launcher" / ("vscode.sh" if client == VSCODE else f"launcher{_ENDING or '.sh'}")
    python = Path(sys.executable)
    if sys.prefix != sys.base_prefix:  # A virtual environment has several names for it, and all must give one text.
        python = python.with_name("python.exe" if sys.platform == "win32" else "python")
    text = source.read_text("utf-8").replace("@CLIENT@", client).replace("@PYTHON@", quoted(_SHELL, str(python)))
    return text.encode("utf-8-sig" if _ENDING else "utf-8", "surrogateescape")  # Windows PowerShell needs the mark.


def write_launcher(client: str) -> Path:
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path := launcher_path(client), launcher_text(client))
    path.chmod(0o755)
    return path


def vscode_settings() -> Path:
    return platformdirs.user_config_path("Code", appauthor=False, roaming=True) / "User" / "settings.json"


def add_to_vscode() -> None:
    if sys.platform == "win32":
        raise InputError("On Windows the extension runs only an .exe as its wrapper, so it has the plugin alone.")
    wrapper = str(write_launcher(VSCODE))
    by_hand = f"Set {VSCODE_SETTING} to {json.dumps(wrapper)}"
    edit_file(vscode_settings(), lambda text: with_member(text, VSCODE_SETTING, wrapper), by_hand)


def is_in_vscode() -> bool:
    return vscode_settings().exists() and json.dumps(str(launcher_path(VSCODE))) in read_text(vscode_settings())


def remove_from_vscode() -> None:
    wrapper, by_hand = str(launcher_path(VSCODE)), f"Take {VSCODE_SETTING} out"
    edit_file(vscode_settings(), lambda text: without_member(text or "", VSCODE_SETTING, wrapper), by_hand)
