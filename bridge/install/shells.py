"""Puts a folder first on PATH in every new shell, by one marked block at the end of its start-up file."""

import os
import re
import shlex
import sys
from pathlib import Path

import platformdirs

from bridge.hosts.user_files import read_text, write_text
from jev_transform.errors import InputError

SHELLS = ("bash", "zsh", "fish", "pwsh")
_FIRST, _LAST = "# >>> jev-compaction >>>", "# <<< jev-compaction <<<"
_BLOCK = re.compile(rf"(\r\n(?=.*\r\n)|\n)?^{_FIRST} *\r?\n.*\n{_LAST} *(?:\r?\n|\Z)", re.MULTILINE)
"""A line break of ours comes before the block, unless we made the file. An editor may have turned ours into CRLF."""


def users_shell() -> str:
    return "pwsh" if sys.platform == "win32" else Path(os.environ.get("SHELL") or "bash").name


def quoted(shell: str, path: object) -> str:
    if shell == "pwsh":
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", str(path)) + "'"
    return "'" + re.sub(r"['\\]", r"\\\g<0>", str(path)) + "'" if shell == "fish" else shlex.quote(str(path))


def path_line(shell: str, folder: Path) -> str:
    forms = {"fish": "set -gx PATH {} $PATH", "pwsh": "$env:PATH = {} + [IO.Path]::PathSeparator + $env:PATH"}
    return forms.get(shell, 'export PATH={}:"$PATH"').format(quoted(shell, folder))


def start_up_files(shell: str) -> list[Path]:
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    if shell == "bash":  # A login shell may skip .bashrc, or put ~/.local/bin first after it.
        logins = (home / name for name in (".bash_profile", ".bash_login"))
        return [home / ".bashrc", next(filter(Path.exists, logins), home / ".profile")]
    if shell == "pwsh" and sys.platform == "win32":
        return [
            platformdirs.user_documents_path() / name / "profile.ps1" for name in ("PowerShell", "WindowsPowerShell")
        ]
    zsh = Path(os.environ.get("ZDOTDIR") or home) / ".zshrc"
    files = {"zsh": zsh, "fish": config / "fish/config.fish", "pwsh": config / "powershell/profile.ps1"}
    return [files[shell]] if shell in files else []


def add_block(path: Path, line: str) -> None:
    """Adds the block, or moves it to the end. Raises `InputError` if the file cannot be changed."""
    try:
        text = _without_block(read_text(path)) if path.exists() else None
        if "\0" in (text or ""):
            raise OSError(0, "it is not UTF-8")
        # Even in a file with CRLF our lines end in LF, since bash would take the CR for a part of PATH.
        write_text(path, ("" if text is None else f"{text}\n") + f"{_FIRST}\n{line}\n{_LAST}\n")
    except OSError as error:
        raise InputError(f"{path} is left as it is: {error.strerror}. Add this line to it yourself: {line}") from None


def files_with_block() -> list[Path]:
    """Looks in the files of every shell, since the user may have changed to another."""
    files = [Path.home() / ".profile", *(path for shell in SHELLS for path in start_up_files(shell))]
    return [path for path in dict.fromkeys(files) if os.access(path, os.R_OK) and _BLOCK.search(read_text(path))]


def remove_block(path: Path) -> None:
    try:
        if (text := _without_block(read_text(path))) is None and not path.is_symlink():
            path.unlink()
        else:
            write_text(path, text or "")
    except OSError as error:
        raise InputError(f"{path} is left as it is: {error.strerror}. Take our marked lines out yourself.") from None


def _without_block(text: str) -> str | None:
    """Returns None if the whole file was ours."""
    if not (block := _BLOCK.search(text)):
        return text
    before, after = text[: block.start()], text[block.end() :]
    if before and after and not before.endswith("\n"):
        before += block[1]
    return before + after if block[1] or after else None
