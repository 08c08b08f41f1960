"""Writes into the user's folders. A file is replaced whole or not at all."""

import errno
import os
import shutil
import stat
import sys
import time
from pathlib import Path

PAUSES_S = (0.05, 0.2, 0.5, 1)
"""Windows refuses to replace a file that is open, and a host or a virus scanner has one open only briefly."""


def replace_file(path: Path, data: bytes, *, keep_mode: bool = False) -> None:
    """Replaces a file in one step, so that the host never reads half of it. A link is replaced, not followed."""
    draft = path.with_name(f".{path.name}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if keep_mode and path.exists():
            draft.touch()
            shutil.copymode(path, draft)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _move(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """Returns a file with its BOM, its line ends and any bytes that are not UTF-8, so that all can be written back."""
    return path.read_bytes().decode(errors="surrogateescape")


def write_text(path: Path, text: str) -> None:
    """Replaces one of the user's own files. It is often a link into their repository, and stays one."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    replace_file(Path(os.path.realpath(path)), text.encode(errors="surrogateescape"), keep_mode=True)


def line_end_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _move(draft: Path, path: Path) -> None:
    for pause in PAUSES_S if sys.platform == "win32" else ():
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    draft.replace(path)
