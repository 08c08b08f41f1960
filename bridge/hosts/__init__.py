"""What we need to know of a host. Each host's module defines its `HOST`, and is imported only when it is needed."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw

from jev_transform.errors import InputError
from jev_transform.formats.dialects import Dialect
from jev_transform.provider.model import Model
from jev_transform.sessions.cuts import Abilities, Edit
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import Message

NAMES = {
    "opencode": "opencode.first",
    "opencode2": "opencode.second",
    "claude-code": "claude_code",
    **{name: name for name in ("pi", "dsh", "codex")},
}
"""Each host's name, with its module."""


class Recording(NamedTuple):
    """A saved session, with every result as it was before the host cleared any."""

    stretches: list[list[Message]]
    """The histories between the host's own summaries; the last is the current one."""
    rewrite: Callable[[Sequence[Edit]], list[Any]]
    """The file's JSON values again, with these edits applied to the last stretch."""
    note: str = ""
    """What the user should know about how the file was read."""
    conversations: tuple["Recording", ...] = ()
    """Where a file holds several, each on its own. They are also its stretches, with no summary between them."""


class Setup(NamedTuple):
    """How the shim is installed. The functions take a project's folder, or None for the user's own."""

    program: str
    files: Callable[[Path | None], dict[Path, str]]
    """For each file to write, its source under `plugin_shim/`."""
    register: Callable[[Path | None, bool], None] | None = None
    """Tells a host that does not scan a folder to load the files (True), or to stop (False)."""
    set_backend: Callable[[bool], None] | None = None
    """Makes us the host's compaction engine (True), or brings its own engine back (False)."""
    faults: Callable[[Path | None], list[str]] | None = None
    """For `doctor`: a sentence for each thing in the host's config that keeps the installed files from loading."""
    packages: Callable[[], list[Path]] = list
    """For `doctor`: the folders of the copies that the host's own package manager has installed."""


class Host(NamedTuple):
    abilities: Abilities
    read_message: Callable[[Raw], Message]
    """One step as its shim sends it."""
    read_model: Callable[[Raw], Model]
    read_recording: Callable[[list[Any]], Recording | None]
    """Takes a file's JSON values (one, or one a line). None: this is not its format."""
    setup: Setup | None
    """None where another host's shim serves this one too."""
    dialect: Dialect
    runs_behind_proxy: bool = False
    """`replay` shows what it gets behind the proxy, which can do more than its own hooks."""
    session_files: Callable[[], Iterable[Path]] = tuple
    """Finds the sessions that the host has saved as files."""
    page: PageSize = PageSize()
    read_settings: Callable[[Raw], tuple[dict[str, str], list[str]]] | None = None
    """Turns the host's own form of settings into `JEV_*` variables, with a complaint for each that has no place."""
    complaints_in: Callable[[str], list[str]] = lambda _directory: []
    """Says which of the host's config files for this folder we cannot read, and why."""


def host_named(name: str) -> Host:
    if name not in NAMES:
        raise InputError(f"This worker does not know the host {name!r}. Upgrade jev-compaction.")
    host: Host = import_module(f"bridge.hosts.{NAMES[name]}").HOST
    return host


def setups() -> dict[str, Setup]:
    return {name: setup for name in NAMES if (setup := host_named(name).setup)}
