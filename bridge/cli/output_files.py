"""Writes the files that `prune` and `replay` make from a session."""

import os
import stat
from pathlib import Path

OWNER_ONLY = 0o600


def write_private(path: Path, data: bytes) -> None:
    """Only its owner can read the file. The source's own mode is no guide, since its folder may be what hides it."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as file:
        # A file that was there already keeps its mode, and a device such as /dev/stdout must keep it.
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            path.chmod(OWNER_ONLY)
        file.write(data)
