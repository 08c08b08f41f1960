"""Checks that `run` could start each client that is installed."""

from collections.abc import Iterator

from bridge.cli.checks import Finding
from bridge.cli.programs import find_program
from bridge.cli.proxy import CLIENTS, launch_of
from bridge.proxy.upstream import Upstream
from jev_transform.errors import CompactionError


def check_launchers() -> Iterator[Finding]:
    """Asks each client for its settings, as `run` does. Nothing is sent to a provider."""
    for client in filter(find_program, CLIENTS):
        subject = f"run {client}"
        try:
            launch = launch_of(client, [])[1]
            yield Finding("ok", subject, f"can start, and would relay to {Upstream(launch.upstream).name}")
            yield from (Finding("note", subject, note) for note in launch.notes)
        except (CompactionError, OSError) as error:
            yield Finding("note", subject, f"would not start: {error}")
