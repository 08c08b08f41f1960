"""One way in, such as a worker or a `Compactor`: its settings, its judge, its switches, and how it tells the user."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jev_transform.config.settings import Settings
from jev_transform.errors import CompactionError, LedgerError, SettingsError
from jev_transform.judges import Judge
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.log import Level, Log
from jev_transform.service.process import Service
from jev_transform.service.switches import Switches

if TYPE_CHECKING:
    from jev_transform.service.redis_store import RedisStore
    from jev_transform.store.memory import Record

MOST_WARNINGS = 1000


class FrontEnd:
    """One way in. It is replaced as a whole when the settings change, so a request never sees half of a change."""

    def __init__(
        self,
        service: Service,
        host: str,
        settings: Settings,
        show: Log,
        *,
        directory: str = "",
        to_stderr: Callable[[str], None] = lambda line: print(line, file=sys.stderr),
    ) -> None:
        """Makes a front end that has the local judge. `host` is its name in `status`, and `show` reaches the user."""
        self.service, self.host, self.settings, self.directory = service, host, settings, directory
        self.judge: Judge | None = None
        self.judge_name = "local"
        self.store: RedisStore | None = None
        """Where named sessions keep their state, in place of the ledger."""
        self.hold = ""
        """Why this front end makes no new cuts at all."""
        self.list_command = "`jev-compaction status`"
        """What the user types to see the cuts."""
        self.keeps_records = False
        """Notices are stored for `jev-compaction log`. A program whose sessions have no names stores nothing."""
        self.record_of: Callable[[str], Record | None] = lambda session: None
        """Finds the host's own file of a session. Where there is one, recall reads it, and we store no copy."""
        self._show, self._to_stderr = show, to_stderr
        self._switches: Switches | None = None
        self._keeps_event_log = any(
            (settings.diagnostics, settings.diagnostics_file, settings.diagnostics_stderr, settings.diagnostics_scores)
        )

    def use_judge(self, own: Judge | None = None) -> None:
        """Takes the program's own judge, or else the one that the settings name. Raises `SettingsError`."""
        jev = None if own else choose_judge(self.settings, self.log, self.service.lines)
        self.judge, self.judge_name = own or jev, type(own).__name__ if own else name_of(jev)

    @property
    def switches(self) -> Switches:
        """The switches for this directory. Raises `LedgerError` for a user with no home folder."""
        self._switches = self._switches or Switches(Path(self.directory) if self.directory else None)
        return self._switches

    def log(self, level: Level, text: str, session: str = "") -> None:
        """Tells the user, with secrets masked. A warning is shown once, and `jev-compaction log` has every time."""
        if level == "debug" and not (self.settings.compaction_debug or self._keeps_event_log):
            return
        from jev_transform.privacy.masking import shareable  # The answer to a shim's hello need not wait for it.

        text = shareable(text, self.settings.secrets)
        self._show_once(level, text)
        if self._keeps_event_log:
            self._add_to_event_log(level, text, session)
        if level != "debug" and self.keeps_records:
            with suppress(LedgerError):
                self.service.activity.note_event(session, level, text)

    def warn_of(self, error: Exception, consequence: str) -> str:
        """Warns that something failed, and returns the warning."""
        # Another exception's own words could hold the text of a conversation.
        unexpected = f"Unexpected {type(error).__name__} in jev-compaction. Please report it."
        text = f"{error if isinstance(error, CompactionError) else unexpected} {consequence}"
        self.log("warn", text)
        return text

    def _show_once(self, level: Level, text: str) -> None:
        warned, first = self.service.warned, object()
        if len(warned) > MOST_WARNINGS:
            warned.clear()
        if level == "info" or (level == "warn" and warned.setdefault(text, first) is first):
            self._show(level, text)
        elif self.settings.compaction_debug:
            self._show("debug", text)

    def _add_to_event_log(self, level: Level, text: str, session: str) -> None:
        from jev_transform.service import event_log

        line = event_log.event_line(self.settings, session, level, text)
        if self.settings.diagnostics_stderr:
            self._to_stderr(line)
        try:
            event_log.append_line(self.settings, line)
        except (SettingsError, LedgerError) as error:
            self._show_once("warn", str(error))
