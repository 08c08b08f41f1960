"""Which file a path means. This is the only place that decides it, and it never looks at the disk.

A resolved path has forward slashes and no `.` or `..`. It stays relative only if the working folder is unknown.
"""

import posixpath
import re

_ROOTED = re.compile(r"[/~$%]|[a-zA-Z][\w+.-]{0,20}:/")
_WINDOWS = re.compile(r"[a-zA-Z]:/|//")
_UNKNOWN_ROOT = re.compile(r"\A[~$%][^/]*/")
_UNIX_DRIVE = re.compile(r"/(?:mnt/|cygdrive/)?([a-zA-Z])(?=/)")


def is_rooted(path: str) -> bool:
    """Tells whether the path means the same in every folder. `~`, a variable and a URL count as roots."""
    return _ROOTED.match(path) is not None


def joined(folder: str, path: str) -> str:
    path = path.replace("\\", "/").removeprefix("//?/")
    return path if not folder or is_rooted(path) else f"{joined('', folder)}/{path}".removesuffix("/")


def resolved(path: str, directory: str) -> str:
    """Windows ignores case, and its Unix shells write `C:/work` as `/c/work`, so those spellings are made one."""
    path = joined(directory, path)
    if "://" in path[:30]:
        return path
    if (drive := _UNIX_DRIVE.match(path)) and _WINDOWS.match(joined("", directory)):
        path = f"{drive[1]}:{path[drive.end() :]}"
    path = posixpath.normpath(path)
    return path.lower() if _WINDOWS.match(path) else path


def may_be_same(one: str, other: str) -> bool:
    """Tells whether two paths may mean one file. It is for rules that protect a file, where a doubt counts for it."""
    short, long = sorted((_UNKNOWN_ROOT.sub("", path.lower()) for path in (one, other)), key=len)
    return short == long or (long.endswith(f"/{short}") and not is_rooted(short) and any(map(is_rooted, (one, other))))
