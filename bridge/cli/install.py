"""The `install` and `uninstall` commands."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bridge.cli.programs import find_program, version_of
from bridge.cli.terminal import complain, say, settings_with_complaints
from bridge.hosts import Setup, setups
from bridge.hosts.opencode.setup import USUAL_SETUP
from bridge.hosts.user_files import line_end_of, read_text, write_text
from bridge.install import install, register, require_home, uninstall, write_shim
from bridge.install.opencode_panel import PANEL, is_too_old, panel_beside
from bridge.reports.wording import ONLY_AT_COMPACTION
from jev_transform.config.environment import file_values, settings_path
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError, SettingsError
from jev_transform.judges.jev.providers import choose_endpoint

PROVIDER_LINE = "JEV_PROVIDER=auto"


def configure_install(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", default="opencode", choices=setups(), help="opencode, unless named")
    parser.add_argument("--project", action="store_true", help="for the current folder only")
    parser.add_argument("--backend", action="store_true", help="for dsh: also become its compaction engine")


def install_command(arguments: argparse.Namespace) -> int:
    """Put the shim where a host loads it, and give opencode the panel and /jev."""
    require_home()
    setup, project = setups()[arguments.host], Path.cwd() if arguments.project else None
    if arguments.backend and not setup.set_backend:
        raise InputError(f"{arguments.host} has no compaction engine to replace. Install without --backend.")
    for path in write_shim(setup, project):
        say(f"Wrote {path}")
    done = [_tried(lambda: _register(setup, project, arguments)), _tried(_record_provider)]
    if arguments.host == "opencode":
        done.append(_tried(lambda: _install_panel(project)))
    _say_what_is_sent()
    if arguments.host == "claude-code":
        say(ONLY_AT_COMPACTION)
    say(f"Restart {arguments.host}. `jev-compaction doctor` checks the set-up.")
    return 0 if all(done) else 1


def _tried(step: Callable[[], None]) -> bool:
    """A file of the user's that cannot be changed does not keep the rest from being installed."""
    try:
        step()
    except InputError as error:
        complain(str(error))
        return False
    return True


def _register(setup: Setup, project: Path | None, arguments: argparse.Namespace) -> None:
    register(setup, project, backend=arguments.backend)
    if arguments.backend:
        say(f"We are now the compaction engine. `jev-compaction install {arguments.host}` brings the stock one back.")


def _install_panel(project: Path | None) -> None:
    program = find_program(PANEL.program)
    try:
        if program and is_too_old(version := version_of(program)):
            uninstall(PANEL, project)
            say(f"opencode {version} is too old for the sidebar panel and /jev. After upgrading it, install again.")
        else:
            say(f"Wrote the sidebar panel and /jev to {install(PANEL, project)[0].parent}")
    except InputError as error:
        raise InputError(f"Pruning is installed, but not the whole panel. {error}") from None


def _record_provider() -> None:
    values, unreadable = file_values()
    if unreadable or "JEV_PROVIDER" in values:
        return
    path = settings_path()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        text = read_text(path)
        end = line_end_of(text)
        ended = text if text.endswith("\n") or not text else text + end
        write_text(path, ended + PROVIDER_LINE + end)
    except OSError as error:
        by_hand = f"Add the line {PROVIDER_LINE} to it yourself, or export that variable."
        raise InputError(f"{path} is left as it is: {error.strerror}. {by_hand}") from None
    say(f"Recorded {PROVIDER_LINE} in {path}")


def _say_what_is_sent() -> None:
    settings = settings_with_complaints()
    outline = _what_jev_sees(settings)
    try:
        endpoint = choose_endpoint(settings)
    except SettingsError as error:
        complain(str(error))
        return
    if endpoint:
        say(f"Jev judges. Sent to {endpoint.url}: {outline}")
        return
    say("The local judge is in use: nothing leaves this machine.")
    if settings.provider.lower() == "auto":
        say(f"Once TYPESAFE_API_KEY or OPENJEV_API_KEY is set, Jev takes over. Sent to that provider: {outline}")


def _what_jev_sees(settings: Settings) -> str:
    parts = {"user": "your prompts (abridged)", "assistant": "the model's replies (abridged)", "inputs": "tool inputs"}
    sent = ", ".join(["tool names", *(words for name, words in parts.items() if name not in settings.withheld)])
    if settings.shape == "jev":
        return f"{sent} and, since JEV_SHAPE=jev, samples of tool results. Secret-looking strings are masked."
    return f"{sent}. Secret-looking strings are masked. Tool results are never sent."


def configure_uninstall(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", choices=setups(), help="every host, unless one is named")
    parser.add_argument("--project", action="store_true", help="the copy in the current folder")


def uninstall_command(arguments: argparse.Namespace) -> int:
    """Take the shim and opencode's panel away again. Settings and the ledger stay."""
    require_home()
    project = Path.cwd() if arguments.project else None
    chosen = [setup for name, setup in setups().items() if arguments.host in (None, name)]
    # The panel goes last, so that a config which we cannot edit does not keep the shims in place.
    chosen += [USUAL_SETUP, PANEL, panel_beside(USUAL_SETUP)] if arguments.host in (None, "opencode") else []
    removed = False
    for setup in chosen:
        for path in uninstall(setup, project):
            say(f"Removed {path}")
            removed = True
    if not removed:
        say("No shim of ours is installed there.")
    return 0
