"""Matches calls against `JEV_PROTECT`, a comma-separated list of tool names and paths."""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

LONGEST_PATH = 1024
LONGEST_NAME = 255


@lru_cache(maxsize=8192)
def is_protected(tool: str, paths: tuple[str, ...], protect: str) -> bool:
    """Case is ignored, and a path pattern matches at any depth, since the project's root is not always known."""
    patterns, files = _patterns(protect), [f"/{path.lower()}" for path in paths]
    return any(fnmatchcase(tool.lower(), pattern) for pattern in patterns) or any(
        _is_ignored(file, protect) or any(_names(each.strip("/"), file) for each in patterns) for file in files
    )


def _is_ignored(file: str, protect: str) -> bool:
    """The library's patterns are slow on a very long text, and no file system has such a path."""
    is_possible = len(file) <= LONGEST_PATH and max(map(len, file.split("/"))) <= LONGEST_NAME
    return is_possible and _as_gitignore(protect).match_file(file.lstrip("/"))


def _patterns(protect: str) -> list[str]:
    patterns = (each.strip().replace("\\", "/").lower() for each in protect.split(","))
    return [each.removeprefix("./") for each in patterns if each]


def _names(pattern: str, file: str) -> bool:
    """A plain path names itself, even with brackets in it. A `*` may also cross folders, unlike in `.gitignore`."""
    return f"/{pattern}/" in f"{file}/" or fnmatchcase(file, f"*/{pattern}") or fnmatchcase(file, f"*/{pattern}/*")


@lru_cache(maxsize=16)
def _as_gitignore(protect: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Most users set no JEV_PROTECT, and need not wait for this import.

    return GitIgnoreSpec.from_lines(f"**/{pattern.lstrip('/')}" for pattern in _patterns(protect) if pattern.strip("/"))
