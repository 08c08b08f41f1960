"""The `install` and `uninstall` commands."""

import argparse
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bridge.cli.forget import purge
from bridge.cli.launcher import CLIENTS
from bridge.cli.programs import find_program, version_of
from bridge.cli.terminal import complain, say, settings_with_complaints
from bridge.hosts import Setup, setups
from bridge.hosts.opencode.setup import USUAL_SETUP
from bridge.hosts.user_files import line_end_of, read_text, write_text
from bridge.install import install, launchers, register, require_home, shells, uninstall, write_shim
from bridge.install.opencode_panel import PANEL, is_too_old, panel_beside
from bridge.proxy.claude_code import LOSES
from bridge.reports.wording import ONLY_AT_COMPACTION
from jev_transform.config.environment import file_values, settings_path, state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError, SettingsError
from jev_transform.judges.jev.providers import choose_endpoint

PROVIDER_LINE = "JEV_PROVIDER=auto"


def configure_install(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", default="opencode", choices=_hosts(), help="opencode, unless named")
    parser.add_argument("--project", action="store_true", help="the plugin, for the current folder only")
    parser.add_argument("--no-modify-path", action="store_true", help="for claude and codex: print the line for PATH")
    parser.add_argument("--plugin-only", action="store_true", help="for claude: no launcher")
    parser.add_argument("--vscode", action="store_true", help="for claude: also in its VS Code extension")
    parser.add_argument("--backend", action="store_true", help="for dsh: also become its compaction engine")


def install_command(arguments: argparse.Namespace) -> int:
    """Set up pruning for an agent."""
    require_home()
    client, project = _client_of(arguments.host), Path.cwd() if arguments.project else None
    setup = next((each for each in setups().values() if each.program == client), None)
    has_launcher = client in CLIENTS and not (arguments.plugin_only or project)
    if arguments.backend and not (setup and setup.set_backend):
        raise InputError(f"{client} has no compaction engine to replace. Install without --backend.")
    if arguments.vscode and not (client == "claude" and has_launcher):
        raise InputError("--vscode needs Claude Code's launcher: `jev-compaction install claude --vscode`.")
    if not (setup or has_launcher):
        raise InputError(f"{client} has no plugin. Install without --plugin-only and --project.")
    for path in write_shim(setup, project) if setup else ():
        say(f"Wrote {path}")
    done = [_tried(lambda: _register(setup, project, arguments)), _tried(_record_provider)] if setup else []
    if client == "opencode":
        done.append(_tried(lambda: _install_panel(project)))
    if has_launcher:
        done += _install_launcher(client, modifies_path=not arguments.no_modify_path)
    if arguments.vscode:
        done.append(_tried(_install_in_vscode))
    _say_what_is_sent()
    if client == "claude":
        say(
            f"{LOSES} With --remote-control or --bg it starts without the proxy."
            if has_launcher
            else ONLY_AT_COMPACTION
        )
    then = f"Open a new shell, and run `{client}` as always." if has_launcher else f"Restart {client}."
    say(f"{then} `jev-compaction doctor` checks the set-up.")
    return 0 if all(done) else 1


def _hosts() -> list[str]:
    return [*CLIENTS, *setups()]


def _client_of(host: str) -> str:
    return setups()[host].program if host in setups() else host


def _install_launcher(client: str, *, modifies_path: bool) -> list[bool]:
    say(f"Wrote {launchers.write_launcher(client)}")
    line = shells.path_line(shell := shells.users_shell(), launchers.launcher_folder())
    if not (files := shells.start_up_files(shell) if modifies_path else []):
        say("Add this line to the end of your shell's start-up file:", line)

    def add_to(path: Path) -> None:
        shells.add_block(path, line)
        say(f"Added a marked block to {path}: {line}")

    return [_tried(partial(add_to, path)) for path in files]


def _install_in_vscode() -> None:
    launchers.add_to_vscode()
    say(
        f"Set {launchers.VSCODE_SETTING} in {launchers.vscode_settings()}. Reload VS Code.",
        "With a wrapper, its conversations start in manual permission mode, unless its own settings choose one.",
    )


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
    parser.add_argument("host", nargs="?", choices=_hosts(), help="every host, unless one is named")
    parser.add_argument("--project", action="store_true", help="the copy in the current folder")
    parser.add_argument("--purge", action="store_true", help="also delete the settings and all that is stored")


def uninstall_command(arguments: argparse.Namespace) -> int:
    """Take away all that `install` set up. The settings and what is stored stay, unless you purge."""
    require_home()
    named, project = _client_of(arguments.host or ""), Path.cwd() if arguments.project else None
    if arguments.purge and (named or project):
        raise InputError("All hosts share what is stored, so --purge takes no host and no --project.")
    clients = [client for client in CLIENTS if named in ("", client) and not project]
    chosen = [setup for setup in setups().values() if named in ("", setup.program)]
    chosen += [USUAL_SETUP, PANEL, panel_beside(USUAL_SETUP)] if named in ("", "opencode") else []
    removed: list[object] = []
    steps = [*(partial(uninstall, setup, project) for setup in chosen), *(partial(_launcher_out, c) for c in clients)]
    steps += [_blocks_out] if clients else []
    done = [_tried(partial(lambda step: removed.extend(step()), step)) for step in steps]
    say(*[f"Removed {each}" for each in removed] or ["Nothing of ours is installed there."])
    if arguments.purge and all(done):
        purge()
        settings_path().unlink(missing_ok=True)
        if state_folder().exists():
            shutil.rmtree(state_folder())
        say(f"Deleted the settings, and all that was stored in {state_folder()}.")
    elif left := [str(path) for path in (settings_path(), state_folder()) if path.exists()]:
        say(f"Left {' and '.join(left)}, with any stored text of sessions. `uninstall --purge` deletes that too.")
    return 0 if all(done) else 1


def _launcher_out(client: str) -> Iterator[object]:
    # The setting goes before its wrapper, since the extension does not start with one that is missing.
    for name in [client, *[launchers.VSCODE] * (client == "claude")]:
        if name == launchers.VSCODE and launchers.is_in_vscode():
            launchers.remove_from_vscode()
            yield f"{launchers.VSCODE_SETTING} from {launchers.vscode_settings()}"
        if (path := launchers.launcher_path(name)).exists():
            path.unlink()
            yield path


def _blocks_out() -> Iterator[object]:
    if not any(launchers.launcher_path(client).exists() for client in CLIENTS):
        for path in shells.files_with_block():
            shells.remove_block(path)
            yield f"our block from {path}. Open a new shell."
