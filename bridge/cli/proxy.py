"""The `run` and `serve` commands."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from bridge.cli.programs import find_program
from bridge.cli.terminal import complain, logger, open_reports, settings_with_complaints
from bridge.proxy.launch import Launch
from bridge.reports import wording
from jev_transform.errors import CompactionError, InputError
from jev_transform.outcome import Outcome

CLIENTS = {"claude": "claude_code", "codex": "codex"}
"""Each client's program, with the module of `bridge.proxy` that starts it."""


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=CLIENTS)
    parser.add_argument("rest", nargs="*", metavar="ARGS", help="passed on to the client")


def run_command(arguments: argparse.Namespace) -> int:
    """Start Claude Code or Codex behind a pruning proxy, for this one run."""
    from bridge.proxy.serving import proxy_to  # The server is slow to load, and `--help` loads every command.

    client, settings = arguments.client, settings_with_complaints()
    program, launch = launch_of(client, arguments.rest)
    for note in launch.notes:
        complain(note)
    warnings: list[str] = []  # The terminal is the client's until it ends.
    with (
        proxy_to(
            launch.upstream,
            f"run {client}",
            settings,
            lambda level, text: warnings.append(text) if level == "warn" else None,
            directory=str(Path.cwd()),
            model_named=launch.model_named,
        ) as proxy,
        tempfile.TemporaryDirectory(prefix="jev-compaction-") as folder,
    ):
        options, variables = launch.command(proxy.url, proxy.own_url, Path(folder))
        status = _wait_for([program, *options], os.environ | _direct_to_loopback() | variables)
    with suppress(OSError):  # The terminal may have gone.
        for line in [*warnings, *_parting_words(client, proxy.pruning.latest)]:
            complain(line)
    if status < 0:  # The client was ended by a signal, and whoever started us should see the same.
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status


def launch_of(client: str, arguments: list[str]) -> tuple[str, Launch]:
    """Returns the client's program, and how to start it. Raises `InputError` if it cannot be done."""
    if not (program := find_program(client)):
        raise InputError(f"`{client}` is not on PATH. Install it first.")
    return program, import_module(f"bridge.proxy.{CLIENTS[client]}").launch(program, arguments)


def configure_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="the provider's base URL: https, or loopback")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="by default, any free port")


def serve_command(arguments: argparse.Namespace) -> int:
    """Prune the requests of any client. The first line of output is the base URL to give it."""
    from bridge.proxy.serving import proxy_to

    settings = settings_with_complaints()
    with proxy_to(
        arguments.upstream, "serve", settings, logger(settings.compaction_debug), port=arguments.port
    ) as proxy:
        print(proxy.url, flush=True)
        while True:
            time.sleep(3600)


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    child = subprocess.Popen(command, env=environment)

    def pass_on(number: int, _: object) -> None:
        # A key such as Ctrl-C reaches the client from the terminal too, and must not come twice.
        if signal.Signals(number).name in ("SIGTERM", "SIGHUP") or not _is_in_the_foreground():
            child.send_signal(number)

    for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    return child.wait()


def _is_in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _direct_to_loopback() -> dict[str, str]:
    """Returns the variables that keep a company's proxy from getting the requests that are meant for ours."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return (
        {} if listed == "*" else dict.fromkeys(["NO_PROXY", "no_proxy"], ",".join(filter(None, [listed, "127.0.0.1"])))
    )


def _parting_words(client: str, latest: dict[str, Outcome]) -> list[str]:
    if not latest:
        return []
    hidden, own = sum(each.hidden for each in latest.values()), []
    with suppress(CompactionError), open_reports() as reports:
        own = [each for each in reports.sessions() if each.id in latest]
    priced = [each.dollars for each in own if each.dollars is not None]
    saving = f", net saving {wording.dollars(sum(priced))} at list prices" if priced else ""
    averted = sum(each.summaries_averted for each in own)
    lines = [f"{hidden:,} tokens are left out, summaries averted: {averted}{saving}." if hidden else "Nothing was cut."]
    if any(0 < each.limit < each.used + each.hidden for each in latest.values()):
        lines.append(
            f"Without its cuts this session is too large, so resume it only with `jev-compaction run {client}`."
        )
    return lines
