"""Checks that a current shim and panel are in place, and that the worker which they would start answers."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import msgspec

from bridge.cli.checks import Finding, Status
from bridge.cli.programs import TIMEOUT_S, find_program, run_program, version_of
from bridge.hosts import Setup, setups
from bridge.hosts.opencode.setup import USUAL_SETUP
from bridge.install import own_worker, recorded_worker, state_of
from bridge.install.opencode_panel import PANEL, is_too_old
from bridge.worker import frames


def check_shims(*, can_launch: bool) -> Iterator[Finding]:
    """Checks every host. `can_launch` says that a client works through `run`, which needs no shim."""
    installed = {
        name: [place for place in (None, Path.cwd()) if state_of(setup, place) != "missing"]
        for name, setup in setups().items()
    }
    packages = {name: setup.packages() for name, setup in setups().items()}
    has_any = any(installed.values()) or any(packages.values())
    for name, setup in setups().items():
        program, places = find_program(setup.program), installed[name]
        version = version_of(program) if program else ""
        if program:
            yield Finding("ok", name, f"version {version}, at {program}")
        elif places:
            yield Finding("note", name, f"`{setup.program}` is not on PATH, so its version is unknown")
        yield from (Finding("ok", f"{name} plugin", f"installed as a package, at {path}") for path in packages[name])
        if packages[name] and None in places:
            text, fix = "installed both as a package and as a copy", f"Run `jev-compaction uninstall {name}`."
            yield Finding("problem", f"{name} plugin", text, fix)
        if program and has_any and not (places or packages[name]):
            yield Finding("note", f"{name} plugin", "none is installed", f"Run `jev-compaction install {name}`.")
        yield from _check_copies(name, "plugin", setup, places)
        if name == "opencode":
            yield from _check_panel(places, version)
            yield from _check_usual_folder(setup)
    if not has_any:
        fix = f"Run `jev-compaction install HOST`, where HOST is one of {', '.join(setups())}."
        status: Status = "note" if can_launch else "problem"
        yield Finding(status, "plugin", "no plugin is installed, for this user or in this folder", fix)
    recorded = [recorded_worker(setups()[name], place) for name, places in installed.items() for place in places]
    recorded += [""] if any(packages.values()) else []  # A package has no worker's path written into it.
    yield from map(_check_worker, dict.fromkeys(map(_worker_for, recorded or [str(own_worker())])))


def _check_usual_folder(setup: Setup) -> Iterator[Finding]:
    [usual] = USUAL_SETUP.files(None)
    if usual not in setup.files(None) and usual.exists():
        text = f"OPENCODE_CONFIG_DIR is set, so opencode 2.x does not load {usual}, and 1.x loads it beside any other"
        fix = "Run `jev-compaction uninstall opencode`, and then `jev-compaction install`."
        yield Finding("problem", "opencode plugin", text, fix)


def _check_panel(places_with_shim: list[Path | None], version: str) -> Iterator[Finding]:
    places = [place for place in (None, Path.cwd()) if state_of(PANEL, place) != "missing"]
    if is_too_old(version):
        for place in places:
            text = f"needs a newer opencode than {version}, which may ignore all of tui.json because of it"
            yield Finding("problem", "opencode panel", text, f"Upgrade, or run {_install_command('opencode', place)}.")
        return
    yield from _check_copies("opencode", "panel", PANEL, places)
    if places_with_shim and not places:
        fix = f"Run {_install_command('opencode', places_with_shim[0])}."
        yield Finding("note", "opencode panel", "is not installed, so there is no sidebar panel and no /jev", fix)


def _check_copies(name: str, part: str, setup: Setup, places: list[Path | None]) -> Iterator[Finding]:
    subject = f"{name} {part}"
    # In the home folder, a project's copy can be the user's own.
    copies = {next(iter(setup.files(place))): place for place in reversed(places)}
    for path, place in copies.items():
        state, install = state_of(setup, place), _install_command(name, place)
        fix = f"Run {install}, and restart {name}."
        if state == "current":
            faults = setup.faults(place) if setup.faults else []
            yield from (Finding("problem", subject, fault, fix) for fault in faults)
            if not faults:
                yield Finding("ok", subject, f"current, at {path}")
        elif state == "stale":
            yield Finding("problem", subject, f"stale: the copy at {path} is not this version's", fix)
        else:
            yield Finding("problem", subject, f"{path} is not ours", f"Move it, and run {install}.")
    if len(copies) > 1:
        fix = f"Run `jev-compaction uninstall {name} --project`."
        yield Finding("note", subject, "installed both for this user and in this project", fix)


def _install_command(name: str, place: Path | None) -> str:
    return f"`jev-compaction install {name}{' --project' if place else ''}`"


def _worker_for(recorded: str) -> str:
    """Looks where the shims look, in their order. Empty if there is none."""
    if named := os.environ.get("JEV_WORKER", "").strip():
        return named
    if recorded and Path(recorded).exists():
        return recorded
    return find_program("jev-compaction", str(Path.home() / ".local" / "bin")) or ""


def _check_worker(path: str) -> Finding:
    if os.environ.get("JEV_WORKER", "").strip():
        fix = f"Unset JEV_WORKER, or set it to {own_worker()}."
    else:
        fix = "Run `jev-compaction install`, which writes this program's path into the plugin."
    if not path:
        return Finding("problem", "program", "the plugin finds no jev-compaction on PATH or in ~/.local/bin", fix)
    if fault := _fault_of(path):
        return Finding("problem", "program", f"{path} {fault}", fix)
    return Finding("ok", "program", f"{path} starts and answers")


def _fault_of(path: str) -> str:
    hello = msgspec.json.encode(frames.Hello(frames.PROTOCOL, "opencode")) + b"\n"
    try:
        # Disabled, the worker answers without recording that a host has loaded it.
        done = run_program([path, "worker"], hello, JEV_COMPACTION_DISABLED="1")
    except OSError as error:
        return f"cannot be started ({error.strerror})"
    except subprocess.TimeoutExpired:
        return f"did not answer within {TIMEOUT_S} s"
    try:
        msgspec.json.decode(done.stdout, type=frames.Ready)
    except (msgspec.DecodeError, UnicodeDecodeError):
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        return f"does not answer as jev-compaction (exit status {done.returncode}) {last_words}".strip()
    return ""
