"""Checks that plain `claude` and `codex` reach our launcher, and that each client could start behind the proxy."""

import os
from collections.abc import Iterator

from bridge.cli.checks import Finding
from bridge.cli.launcher import CLIENTS, leave_outer_launch
from bridge.cli.programs import find_program, find_programs
from bridge.cli.proxy import launch_of
from bridge.install import launchers, shells
from bridge.proxy.upstream import Upstream
from jev_transform.errors import CompactionError


def check_launchers() -> Iterator[Finding]:
    """Asks each client for its settings, as a launch does. No model is asked."""
    leave_outer_launch()
    for client in CLIENTS:
        program, subject = find_program(client), f"run {client}"
        if program or launchers.launcher_path(client).exists():
            yield _check_launcher(client, program)
        try:
            if launch := program and launch_of(client, program, []):
                yield Finding("ok", subject, f"can start, and would relay to {Upstream(launch.upstream).name}")
                yield from (Finding("note", subject, note) for note in launch.notes)
        except (CompactionError, OSError) as error:
            yield Finding("note", subject, f"would go without the proxy: {error}")
    if launchers.launcher_path(launchers.VSCODE).exists() and not launchers.is_in_vscode():
        text = f"{launchers.vscode_settings()} does not name our wrapper"
        yield Finding("note", "VS Code", text, "Run `jev-compaction install claude --vscode`.")


def _check_launcher(client: str, program: str | None) -> Finding:
    subject, path, fix = (
        f"{client} launcher",
        launchers.launcher_path(client),
        f"Run `jev-compaction install {client}`.",
    )
    if not path.exists():
        return Finding("note", subject, f"none is installed, so plain `{client}` goes without the proxy", fix)
    if path.read_bytes() != launchers.launcher_text(client):
        return Finding("problem", subject, f"stale: {path} does not start this copy of jev-compaction", fix)
    if not program:
        return Finding("note", subject, f"`{client}` itself is not on PATH", "Install it.")
    is_on_path, first = str(path.parent) in os.get_exec_path(), next(find_programs(client))
    if is_on_path and (first == str(path) or path.suffix):  # Only PowerShell looks for a .ps1 file.
        return Finding("ok", subject, f"{path} starts {program}")
    if shells.files_with_block() and not is_on_path:
        return Finding("note", subject, "is not on this shell's PATH yet", "Open a new shell.")
    return Finding(
        "problem", subject, f"plain `{client}` runs {first}, and not {path}", f"{fix} Then open a new shell."
    )
