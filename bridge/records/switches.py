"""`on`, `off` and `refresh`: empty files that a command leaves and every running worker looks for."""

import hashlib
from contextlib import suppress
from pathlib import Path

from jev_transform.config.environment import state_folder


class Switches:
    """The switches that apply in one project directory."""

    def __init__(self, directory: Path | None) -> None:
        self._folder = state_folder() / "switches"
        self._everywhere = self._folder / "off"
        resolved = directory.resolve() if directory else None
        self._projects = [self._named("off", str(each)) for each in [resolved, *resolved.parents]] if resolved else []

    def hold(self) -> str:
        """Why no new cuts may be made here. Empty if they may."""
        if not self._folder.exists():
            return ""
        if self.is_off_everywhere():
            return "switched off; `jev-compaction on` resumes"
        if any(path.exists() for path in self._projects):
            return "switched off for this project; `jev-compaction on --project` resumes"
        return ""

    def is_off_everywhere(self) -> bool:
        return self._everywhere.exists()

    def turn(self, *, on: bool, project: bool) -> None:
        """A project that was switched off from a folder above this one is switched on from here too."""
        paths = self._projects if project else [self._everywhere]
        if on:
            for path in paths:
                path.unlink(missing_ok=True)
        else:
            self._leave(paths[0])

    def ask_refresh(self, session: str = "") -> None:
        """With no session, whichever sends the next request gets the cut."""
        self._leave(self._named("refresh", session))

    def refresh_is_due(self, session: str) -> bool:
        return any(self._named("refresh", name).exists() for name in (session, ""))

    def take_refresh(self, session: str) -> bool:
        for name in (session, "") if self._folder.exists() else ():
            with suppress(OSError):
                self._named("refresh", name).unlink()
                return True
        return False

    def _named(self, switch: str, subject: str) -> Path:
        return self._folder / f"{switch}-{hashlib.sha256(subject.encode(errors='replace')).hexdigest()[:16]}"

    def _leave(self, path: Path) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        path.touch()
