"""Installs the plugin in DeepSeek Harness.

The host saves a setting from the Plugins page only for a row that stands in a profile's own patch list and is named
by a URL, so each profile gets such a row. A second row, in the list that all profiles share, serves those that are
made later. The plugin stays idle on that row wherever the first one exists.
"""

import os
from contextlib import suppress
from pathlib import Path

from bridge.hosts import Setup
from bridge.hosts.dsh.patch import PatchList, PatchRow
from jev_transform.errors import InputError

FOLDER = "plugins/jev-compaction"
PLUGIN = f"{FOLDER}/dsh/index.ts"
SOURCES = ("index.ts", "steps.ts", "config.ts", "commands.ts", "card.js", "backend/index.ts")
PATCH_FILE = "cordis.patch.yml"
USUAL_PROFILES = ("headless", "web")

ROW_ID = "jev-compaction"
SHARED_ROW = PatchRow("jev-compaction-other-profiles", f"./{PLUGIN}")
FIRST_RELEASES_ROW = PatchRow(ROW_ID, f"./{PLUGIN}")
BACKEND_ROW = PatchRow("jev-compaction-backend", f"./{FOLDER}/dsh/backend/index.ts")


def shim_files(project: Path | None) -> dict[Path, str]:
    folder = home_folder() / FOLDER
    sources = ["jev-compaction.ts", *(f"dsh/{name}" for name in SOURCES)]
    manifests = {folder / "package.json": "dsh/manifest.json"}
    manifests[folder / "dsh/backend/package.json"] = "dsh/backend/manifest.json"
    return {} if project else manifests | {folder / source: source for source in sources}


def register(project: Path | None, wanted: bool) -> None:
    shared, profiles = PatchList(home_folder() / PATCH_FILE), _profiles()
    shared.remove(FIRST_RELEASES_ROW)
    for patches in profiles:  # The home may have moved since they were written.
        for url in patches.urls(PLUGIN):
            patches.rename(url, _profile_row().module)
    if wanted:
        _add_rows(shared, profiles)
    else:
        _remove_rows(shared, profiles)
    for folder in (*(each.path.parent for each in profiles), home_folder() / "profiles"):
        with suppress(OSError):  # It is empty only if we made it, and have just taken our file away.
            folder.rmdir()


def set_backend(wanted: bool) -> None:
    shared = PatchList(home_folder() / PATCH_FILE)
    if not wanted:
        shared.remove(BACKEND_ROW)
        _refuse_if_named(shared, BACKEND_ROW.module)
    elif not shared.names(BACKEND_ROW.module):
        shared.add(BACKEND_ROW)
    shared.save()


def faults(project: Path | None) -> list[str]:
    shared = PatchList(home_folder() / PATCH_FILE)
    if not shared.names(PLUGIN):
        return [f"{shared.path} has no row that loads the plugin."]
    moved = (each for each in _profiles() if set(each.urls(PLUGIN)) - {_profile_row().module})
    return [f"{each.path} names the plugin in another folder than {home_folder()}." for each in moved]


def _add_rows(shared: PatchList, profiles: list[PatchList]) -> None:
    """Gives each list its row. One that cannot be changed does not keep the others from getting theirs."""
    # A row of the user's own in the shared list loads the plugin in every profile.
    has_own_row = shared.names(PLUGIN) and not shared.names(SHARED_ROW.id)
    complaints = []
    for patches in (shared, *profiles):
        try:
            if not (has_own_row or patches.names(PLUGIN)):
                patches.add(SHARED_ROW if patches is shared else _profile_row())
            patches.save()
        except InputError as error:
            complaints.append(str(error))
    if complaints:
        raise InputError(" ".join(complaints))


def _remove_rows(shared: PatchList, profiles: list[PatchList]) -> None:
    for patches in (shared, *profiles):
        patches.remove(SHARED_ROW if patches is shared else _profile_row())
        _refuse_if_named(patches, PLUGIN)
    for patches in (shared, *profiles):
        patches.save()


def packages() -> list[Path]:
    """Returns the copies that `dsh plugin add` has given to profiles."""
    return sorted(home_folder().glob("profiles/*/node_modules/jev-compaction"))


def _refuse_if_named(patches: PatchList, module: str) -> None:
    if patches.names(module):
        raise InputError(f"{patches.path} names {module} in a row that we did not write. Remove it, and try again.")


def home_folder() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser().absolute()


def _profiles() -> list[PatchList]:
    folder = home_folder() / "profiles"
    names = {*USUAL_PROFILES, *(manifest.parent.name for manifest in folder.glob("*/package.json"))}
    return [PatchList(folder / name / PATCH_FILE) for name in sorted(names)]


def _profile_row() -> PatchRow:
    return PatchRow(ROW_ID, (home_folder() / PLUGIN).as_uri())


SETUP = Setup("dsh", shim_files, register, set_backend=set_backend, faults=faults, packages=packages)
