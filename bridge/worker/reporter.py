"""Where the worker's words go: to the host as frames, to the activity file, and to the user's event log.

Masking and the two files are imported where they are first used, since the answer to a hello needs none of them.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from bridge.worker import frames
from bridge.worker.configuration import Configuration
from jev_transform.config.settings import Settings
from jev_transform.errors import LedgerError, SettingsError
from jev_transform.log import Level
from jev_transform.request import Request

if TYPE_CHECKING:
    from jev_transform.activity import Activity
    from jev_transform.outcome import Outcome

Send = Callable[[frames.FromWorker], None]

MOST_WARNINGS = 1000


class Reporter:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._hello = frames.Hello(0, "")
        self._settings = Settings()
        self._warned: set[str] = set()

    @cached_property
    def activity(self) -> "Activity":
        """Raises `LedgerError` for a user with no home folder."""
        from jev_transform.activity import Activity

        return Activity()

    def begin(self, hello: frames.Hello, configuration: Configuration) -> None:
        self._hello, self._settings = hello, configuration.settings
        for complaint in configuration.complaints:
            self.log("warn", complaint)
        mode, judge = self._settings.mode, configuration.judge_name
        self.log("debug", f"loaded in {hello.host} {hello.version}: {mode} mode, judge {judge}")

    def log(self, level: Level, text: str, session: str = "") -> None:
        """The user sees each warning once. `jev-compaction log` shows every time that it happened."""
        if level == "debug" and not (self._settings.compaction_debug or self._keeps_event_log):
            return
        from jev_transform.privacy.masking import shareable

        text = shareable(text, self._settings.secrets)
        self._show(level, text)
        if self._keeps_event_log:
            self._add_to_event_log(level, text, session)
        if level != "debug":
            with suppress(LedgerError):
                self.activity.note_event(session, level, text)

    def _show(self, level: Level, text: str) -> None:
        if level == "debug" or (level == "warn" and text in self._warned):
            if self._settings.compaction_debug:
                self._send(frames.Log("debug", text))
        else:
            self._send(frames.Log(level, text, toast=True))
        if level == "warn" and len(self._warned) < MOST_WARNINGS:
            self._warned.add(text)

    @property
    def _keeps_event_log(self) -> bool:
        return bool(self._settings.diagnostics or self._settings.diagnostics_file or self._settings.diagnostics_stderr)

    def _add_to_event_log(self, level: Level, text: str, session: str) -> None:
        from bridge.records import event_log

        line = event_log.event_line(self._settings, session, level, text)
        if self._settings.diagnostics_stderr:
            self._send(frames.Log("debug", line, stderr=True))
        try:
            event_log.append_line(self._settings, line)
        except SettingsError as error:
            self._show("warn", str(error))

    def explain(self, session: str, request: Request, outcome: "Outcome") -> None:
        if self._settings.compaction_debug:
            for each in outcome.verdicts:
                place = f"message {each.message}, call {each.call} ({each.tool}, {each.tokens:,} tokens)"
                self.log("debug", f"{session}: {place}: {each.verdict}: {each.reason}")
        self.log("debug", f"{session}: {outcome.report}", session)
        if outcome.results_cut and not request.dry_run:
            results = "1 old result" if outcome.results_cut == 1 else f"{outcome.results_cut} old results"
            tokens = int(float(f"{outcome.freed:.2g}"))  # It is an estimate, and more digits would hide that.
            shows = f"{self._list_command()} shows {'it' if outcome.results_cut == 1 else 'them'}"
            self.log("info", f"Cut {results} ({tokens:,} tokens). {shows}.", session)
        elif outcome.freed and not request.dry_run and outcome.report.startswith("cut"):
            self.log("info", f"Left out old reasoning ({outcome.freed:,} tokens), to avoid a summary.", session)

    def _list_command(self) -> str:
        """A released shim has no command that lists cuts, and a copied opencode shim has no panel."""
        hello = self._hello
        if hello.host.startswith("opencode"):
            return "/jev" if hello.installed else "`jev-compaction status`"
        return "/jev-cuts" if hello.protocol > 1 else "`jev-compaction status`"

    def note_host(self) -> None:
        """The host is still starting, so this is also the time to compile the mask, which a request would wait for."""
        from jev_transform.privacy.masking import shareable

        with suppress(LedgerError):
            self.activity.note_host(self._hello.host, shareable(self._hello.version))

    def note_request(self, frame: frames.Prune, outcome: "Outcome") -> None:
        project = frame.directory or self._hello.directory
        with suppress(LedgerError):
            self.activity.note_request(
                frame.session,
                self._hello.host,
                outcome.model,
                outcome,
                title=frame.title,
                project=project,
                parent=frame.parent,
            )
