"""The `run` and `serve` commands."""

import argparse
import gc
import os
import re
import secrets
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from bridge.cli.launcher import CLIENTS, note_of_start, start
from bridge.cli.programs import wait_for
from bridge.cli.terminal import complain, logger, settings_with_complaints, write_private
from bridge.install.launchers import launcher_path
from bridge.proxy.hook import PROXY_VARIABLE, SECRET_VARIABLE
from bridge.proxy.launch import Launch
from jev_transform.config.environment import state_folder
from jev_transform.errors import InputError


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=CLIENTS)
    parser.add_argument("rest", nargs="*", metavar="ARGS", help="passed on to the client")


def run_command(arguments: argparse.Namespace) -> int:
    """Start Claude Code or Codex behind a pruning proxy, for this one run."""
    start(arguments.client, arguments.rest, must_prune=True)


def run_behind_proxy(client: str, program: str, arguments: Sequence[str], *, is_talkative: bool) -> None:
    """Ends this process as the client ends. It returns, or raises, only if it has not started the client."""
    if (settings := settings_with_complaints()).compaction_disabled:
        return
    with ThreadPoolExecutor() as pool:  # The client answers our questions while the server loads.
        asking = pool.submit(launch_of, client, program, arguments)
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # Its own command line is slow to load.
        from bridge.proxy.serving import proxy_to
        from jev_transform.service.process import tidy_before_exit
    gc.freeze()
    gc.enable()
    launch, warnings = asking.result(), list[str]()  # The terminal is the client's until it ends.
    for note in launch.notes if is_talkative else ():
        complain(note)

    def keep(level: str, text: str) -> None:
        warnings.extend([text] if level == "warn" else [])

    with ExitStack() as stack:
        proxy = stack.enter_context(
            proxy_to(
                launch.upstream,
                f"run {client}",
                settings,
                keep,
                directory=str(Path.cwd()),
                model_named=launch.model_named,
            )
        )
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="jev-compaction-"))
        options, variables = launch.command(proxy.url, proxy.services.secret, Path(folder))
        variables |= {PROXY_VARIABLE: proxy.url, SECRET_VARIABLE: proxy.services.secret} | _direct_to_loopback()
        status = wait_for([program, *options], os.environ | variables | note_of_start([program], options))
        with suppress(Exception):  # The terminal may have gone, and no failure may start the client a second time.
            stack.close()
            figures = proxy.services.figures
            assert figures
            for line in filter(None, [*warnings, figures.totals() or "Nothing was cut." * is_talkative]):
                complain(line)
            if (name := figures.too_large()) and not launcher_path(client).exists():
                complain(f"Without its cuts {name} is too large, so resume it only with `jev-compaction run {client}`.")
            tidy_before_exit()
    if status < 0:  # The client was ended by a signal, and whoever started us should see the same.
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # An ordinary exit takes a tenth of a second.


def launch_of(client: str, program: str, arguments: Sequence[str]) -> Launch:
    """Asks the client how to start it. Raises `InputError` if it cannot be put behind a proxy."""
    os.environ.update(note := note_of_start([program], None))
    try:
        module = import_module(f"bridge.proxy.{'claude_code' if client == 'claude' else client}")
        launch: Launch = module.launch(program, arguments)
        return launch
    finally:
        for name in note:
            del os.environ[name]


def configure_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="the provider's base URL: https, or loopback")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="keeps the URL the same at every start")


def serve_command(arguments: argparse.Namespace) -> int:
    """Prune the requests of any client. The first line of output is the base URL to give it."""
    from bridge.proxy.serving import proxy_to  # The server is slow to load, and `--help` loads every command.

    settings, url, port = settings_with_complaints(), arguments.upstream, arguments.port
    token = _stored_token(port, url) if port else ""
    with proxy_to(url, "serve", settings, logger(settings.compaction_debug), port=port, token=token) as proxy:
        print(proxy.url, flush=True)
        while True:
            time.sleep(3600)


def _stored_token(port: int, upstream: str) -> str:
    """Another upstream on the same port gets another token, so that an old URL sends no key to it."""
    path = state_folder() / "tokens" / f"{port}-{sha256(os.fsencode(upstream)).hexdigest()[:16]}"
    if not (path.exists() and path.read_bytes().strip()):
        for folder in (state_folder(), path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, secrets.token_urlsafe(18).encode())
    if not re.fullmatch(r"[\w-]+", token := path.read_text("utf-8-sig", "replace").strip(), re.ASCII):
        raise InputError(f"{path} must hold only letters, digits, - and _, in UTF-8. Delete it to get a new token.")
    return token


def _direct_to_loopback() -> dict[str, str]:
    """Returns the variables that keep a company's proxy from getting the requests that are meant for ours."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return (
        {} if listed == "*" else dict.fromkeys(["NO_PROXY", "no_proxy"], ",".join(filter(None, [listed, "127.0.0.1"])))
    )
