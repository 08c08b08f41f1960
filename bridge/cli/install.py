"""Put the shim where a host loads it, and give opencode the panel and /jev."""

import argparse
from pathlib import Path

from dotenv import set_key

from bridge.cli.programs import find_program, version_of
from bridge.cli.terminal import complain, say, settings_with_complaints
from bridge.hosts import setups
from bridge.hosts.installing import install, require_home, uninstall
from bridge.hosts.opencode_panel import PANEL, is_too_old
from jev_transform.config.environment import file_values, settings_path
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError, SettingsError
from jev_transform.judges.jev.providers import choose_endpoint


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", default="opencode", choices=setups(), help="opencode, unless named")
    parser.add_argument("--project", action="store_true", help="for the current folder only")
    parser.add_argument("--backend", action="store_true", help="for dsh: also become its compaction engine")


def run(arguments: argparse.Namespace) -> int:
    require_home()
    setup, project = setups()[arguments.host], Path.cwd() if arguments.project else None
    if arguments.backend and not setup.set_backend:
        raise InputError(f"{arguments.host} has no compaction engine to replace. Install without --backend.")
    for path in install(setup, project, backend=arguments.backend):
        say(f"Wrote {path}")
    if arguments.backend:
        say(f"We are now the compaction engine. `jev-compaction install {arguments.host}` brings the stock one back.")
    _record_provider()
    whole = arguments.host != "opencode" or _install_panel(project)
    _say_what_is_sent()
    say(f"Restart {arguments.host}. `jev-compaction doctor` checks the set-up.")
    return 0 if whole else 1


def _install_panel(project: Path | None) -> bool:
    program = find_program(PANEL.program)
    try:
        if program and is_too_old(version := version_of(program)):
            uninstall(PANEL, project)
            say(f"opencode {version} is too old for the sidebar panel and /jev. After upgrading it, install again.")
        else:
            say(f"Wrote the sidebar panel and /jev to {install(PANEL, project)[0].parent}")
    except InputError as error:
        complain(f"Pruning is installed, but not the whole panel. {error}")
        return False
    return True


def _record_provider() -> None:
    values, unreadable = file_values()
    if unreadable or "JEV_PROVIDER" in values:
        return
    path = settings_path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    set_key(path.resolve(), "JEV_PROVIDER", "auto", quote_mode="never")
    say(f"Recorded JEV_PROVIDER=auto in {path}")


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
