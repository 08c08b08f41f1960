"""`on`, `off`, `refresh` and `forget`: files that a command leaves and every running worker looks for."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from jev_transform.config.environment import state_folder
from jev_transform.request import Trigger

_REFRESHES = {"deep": Trigger.DEEP, "refresh": Trigger.FORCED}


class Switches:
    """The switches that apply in one project directory."""

    def __init__(self, directory: Path | None) -> None:
        self._folder = state_folder() / "switches"
        self._everywhere = self._folder / "off"
        resolved = directory.resolve() if directory else None
        self._projects = [self._named("off", str(each)) for each in [resolved, *resolved.parents]] if resolved else []

    def hold(self, session: str = "") -> str:
        """Returns why no new cuts may be made here. Empty if they may."""
        if not self._folder.exists():
            return ""
        if self.is_off_everywhere():
            return "switched off; `jev-compaction on` resumes"
        if any(path.exists() for path in self._projects):
            return "switched off for this project; `jev-compaction on --project` resumes"
        if session and self._named("session-off", session).exists():
            return "switched off for this session; `/jev-on session` resumes"
        return ""

    def is_off_everywhere(self) -> bool:
        return self._everywhere.exists()

    def turn(self, *, on: bool, project: bool) -> None:
        """Switches new cuts on or off. Switching a project on also undoes an `off` from a folder above it."""
        paths = self._projects if project else [self._everywhere]
        if on:
            for path in paths:
                path.unlink(missing_ok=True)
        else:
            self._leave(paths[0])

    def turn_session_off(self, session: str, taken_back: Iterable[str] = ()) -> None:
        """Switches one session off. Its file lists the keys of the cuts that were taken back for that."""
        self._leave(path := self._named("session-off", session))
        with path.open("a", encoding="utf-8") as file:
            file.writelines(f"{key}\n" for key in taken_back)

    def taken_back(self, session: str) -> list[str]:
        path = self._named("session-off", session)
        return path.read_text("utf-8").split() if path.exists() else []

    def turn_session_on(self, session: str) -> None:
        self._named("session-off", session).unlink(missing_ok=True)

    def ask_refresh(self, session: str = "", *, deep: bool = False) -> None:
        """Asks for a cut in this session, or with none named in whichever sends the next request."""
        self._leave(self._named("deep" if deep else "refresh", session))

    def refresh_is_due(self, session: str) -> bool:
        return any(self._named(switch, name).exists() for switch in _REFRESHES for name in (session, ""))

    def take_refresh(self, session: str) -> Trigger | None:
        """Returns the kind of cut that the user has asked for, once."""
        for switch, name in product(_REFRESHES, (session, "")) if self._folder.exists() else ():
            with suppress(OSError):
                self._named(switch, name).unlink()
                return _REFRESHES[switch]
        return None

    def note_forgotten(self, session: str) -> None:
        """Keeps a session from being stored again if it goes on, since its history still has what was deleted."""
        self._leave(self._named("forgotten", session))

    def is_forgotten(self, session: str) -> bool:
        """A mark on `NAME~` stands for every branch of a gateway's conversation."""
        names = (session, f"{session.partition('~')[0]}~") if self._folder.exists() else ()
        return any(self._named("forgotten", name).exists() for name in names)

    def _named(self, switch: str, subject: str) -> Path:
        return self._folder / f"{switch}-{hashlib.sha256(subject.encode(errors='replace')).hexdigest()[:16]}"

    def _leave(self, path: Path) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        path.touch()
