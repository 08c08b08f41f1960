"""Finds a host's own record of a session, so that we need store no copy of it."""

from collections.abc import Iterable
from pathlib import Path

from bridge.hosts import host_named
from bridge.hosts.session_files import LARGEST_FILE, read_session_file
from jev_transform.store.memory import Record
from jev_transform.transcript.messages import Message

SHORTEST_ID = 16
"""The hosts make up long ids. A shorter name is a program's own, and must not be taken for a part of a file's name."""


def files_of(session: str, paths: Iterable[Path]) -> list[Path]:
    """Picks a session's files. Its name has the form `[OWNER/]ID[:SUBAGENT][~BRANCH]`."""
    main, _, agent = session.rpartition("/")[2].partition("~")[0].partition(":")
    near = [path for path in paths if main in str(path)] if len(main) >= SHORTEST_ID else []
    if agent:
        return [path for path in near if path.stem == f"agent-{agent}" and main in path.parts]
    return [path for path in near if path.stem.endswith(main) or path.parent.name == main]


def messages_in(paths: Iterable[Path]) -> list[Message]:
    """Raises `InputError` for a file that cannot be read."""
    return [message for path in paths for stretch in read_session_file(path)[1].stretches for message in stretch]


def record_of(session: str) -> Record | None:
    """Returns the reader of Claude Code's transcript or of Codex's rollout. None if the client keeps none."""
    paths = files_of(session, (path for name in ("claude-code", "codex") for path in host_named(name).session_files()))
    # It goes on growing, and has to stay readable until the next summary.
    is_usable = paths and all(path.stat().st_size < LARGEST_FILE / 2 for path in paths)
    return (lambda: messages_in(paths)) if is_usable else None
