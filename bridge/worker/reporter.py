"""Where the worker's words go: to the host as frames, and to the activity file."""

from collections.abc import Callable
from contextlib import suppress

from bridge.records.activity import Activity
from bridge.worker import frames
from jev_transform.errors import LedgerError
from jev_transform.log import Level
from jev_transform.outcome import Outcome
from jev_transform.request import Request


class Reporter:
    def __init__(self, send: Callable[[frames.FromWorker], None], activity: Activity, debug: bool) -> None:
        self._send, self._activity, self._debug = send, activity, debug
        self._warned: set[str] = set()

    def log(self, level: Level, text: str, session: str = "") -> None:
        """The user sees each warning once. `jev-compaction log` shows every time that it happened."""
        if level == "debug" or (level == "warn" and text in self._warned):
            if self._debug:
                self._send(frames.Log("debug", text))
        else:
            self._send(frames.Log(level, text, toast=True))
        if level == "warn":
            self._warned.add(text)
        if level != "debug":
            with suppress(LedgerError):
                self._activity.note_event(session, level, text)

    def explain(self, session: str, request: Request, outcome: Outcome) -> None:
        if self._debug:
            for each in outcome.verdicts:
                place = f"message {each.message}, call {each.call} ({each.tool}, {each.tokens:,} tokens)"
                self.log("debug", f"{session}: {place}: {each.verdict}: {each.reason}")
            self.log("debug", f"{session}: {outcome.report}")
        if any(each.freed for each in outcome.verdicts) and not request.dry_run:
            self.log("info", f"Freed {outcome.freed:,} tokens: {outcome.report}.", session)
