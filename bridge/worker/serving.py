"""The process behind a shim: frames in on stdin, frames out on stdout, until stdin ends."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import anyio
import msgspec
from msgspec.structs import replace

from bridge.hosts import host_named
from bridge.records import slash
from bridge.records.activity import Activity
from bridge.records.switches import Switches
from bridge.worker import frames
from bridge.worker.mirrors import Mirror, Mirrors
from bridge.worker.reporter import Reporter
from jev_transform.config.environment import load_settings
from jev_transform.engine import Engine
from jev_transform.errors import CompactionError, InputError, LedgerError, SettingsError
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.request import Request, Trigger
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.recall import recall

Send = Callable[[frames.FromWorker], None]


class Worker:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._settings, self._complaints = load_settings()
        self._ledger, self._activity = Ledger(ledger_path()), Activity()
        self._reporter = Reporter(send, self._activity, self._settings.compaction_debug)
        self._has_judge = True
        try:
            judge = choose_judge(self._settings, self._reporter.log, local_by_default=False)
        except SettingsError as error:
            judge, self._has_judge = None, False
            self._complaints.append(str(error))
        self._judge_name = name_of(judge) if self._has_judge else "none"
        self._engine = Engine(self._settings, judge, self._ledger, self._reporter.log)
        self._mirrors = Mirrors()
        self.host_name = ""
        """Empty until a hello has been accepted."""

    def handle_first(self, line: bytes) -> None:
        with self._replying_to(line):
            frame = frames.decode(line)
            if not isinstance(frame, frames.Hello):
                raise InputError("The shim did not say hello first.")
            self._greet(frame)

    async def handle(self, line: bytes) -> None:
        with self._replying_to(line):
            frame = frames.decode(line)
            if isinstance(frame, frames.Hello):
                self._greet(frame)
            elif isinstance(frame, frames.Prune):
                await self._prune(frame)
            else:
                self._send(replace(self._answer(frame), id=frame.id))

    @contextmanager
    def _replying_to(self, line: bytes) -> Iterator[None]:
        """Every frame gets a reply, so that no failure leaves the host waiting."""
        try:
            yield
        except Exception as error:
            text = f"{_explained(error)} No new cuts are made."
            self._reporter.log("warn", text)
            self._send(frames.Failed(text, id=frames.id_of(line)))

    def _greet(self, hello: frames.Hello) -> None:
        if hello.protocol > frames.PROTOCOL:
            raise InputError("The shim is newer than this worker. Upgrade jev-compaction.")
        self._host = host_named(hello.host)
        actions = frozenset(action for action in self._host.abilities.actions if action in hello.actions)
        self._abilities = replace(self._host.abilities, recall=hello.recall, actions=actions)
        self._switches = Switches(Path(hello.directory) if hello.directory else None)
        self.host_name, settings, log = hello.host, self._settings, self._reporter.log
        if not settings.compaction_disabled:
            for complaint in self._complaints:
                log("warn", complaint)
            log("debug", f"loaded in {hello.host} {hello.version}: {settings.mode} mode, judge {self._judge_name}")
        self._send(frames.Ready(frames.PROTOCOL, settings.compaction_disabled, settings.shape, id=hello.id))
        if not settings.compaction_disabled:
            with suppress(LedgerError):
                self._activity.note_host(hello.host, hello.version)
            with suppress(LedgerError):  # the first request will report what is wrong with the ledger
                self._ledger.expire(time.time())

    async def _prune(self, frame: frames.Prune) -> None:
        if frame.trigger is Trigger.ARRIVAL:
            mirror = Mirror(frame.session, self._abilities)
        else:
            mirror = self._mirrors.get(frame.session, self._abilities)
        patience = frames.Asking(self._settings.total_timeout_ms, id=frame.id)
        async with mirror.lock:
            if not mirror.follow(frame, self._host):
                return self._send(frames.Resend(id=frame.id))
            request = self._request(frame)
            outcome = await self._engine.step(mirror.session, request, on_ask=lambda: self._send(patience))
            edits = None if frame.base and outcome.edits is mirror.edits else outcome.edits
            mirror.revision, mirror.edits = frame.id, outcome.edits
        self._reporter.explain(frame.session, request, outcome)
        pinned = self._settings.pinned
        self._send(frames.Edits(edits, pinned, outcome.report, outcome.tokens, outcome.freed, id=frame.id))
        with suppress(LedgerError):
            if mirror.deleted:  # while the judge was being asked
                self._forget(frame.session)
            elif not frame.dry_run and frame.trigger not in (Trigger.ARRIVAL, Trigger.SUMMARY):
                self._activity.note_request(frame.session, self.host_name, request.model, outcome)
        return None

    def _request(self, frame: frames.Prune) -> Request:
        hold = "there is no judge" if not self._has_judge else self._switches.hold()
        may_refresh = frame.trigger is Trigger.REQUEST and not (hold or frame.dry_run)
        refresh = may_refresh and self._switches.take_refresh(frame.session)
        return Request(
            now=int(time.time() * 1000) if frame.now is None else frame.now,
            model=self._host.read_model(frame.model),
            trigger=Trigger.FORCED if refresh else frame.trigger,
            used=frame.used,
            hold=hold,
            dry_run=frame.dry_run,
        )

    def _answer(self, frame: frames.Recall | frames.Forget | frames.Command) -> frames.Text:
        if isinstance(frame, frames.Recall):
            messages = [self._host.read_message(raw) for raw in frame.messages]
            return frames.Text(*recall(frame.query, frame.session, messages, self._ledger, self._host.page))
        if isinstance(frame, frames.Command):
            context = (self._judge_name, self._settings, self._switches, self._activity)
            return frames.Text(slash.answer(frame.name, frame.session, *context))
        self._forget(frame.session)
        return frames.Text("forgotten")

    def _forget(self, session: str) -> None:
        self._mirrors.forget(session)
        with suppress(LedgerError):
            self._activity.forget(session)
        self._ledger.forget(session)


def _explained(error: Exception) -> str:
    if isinstance(error, CompactionError):
        return str(error)
    if isinstance(error, msgspec.DecodeError | UnicodeDecodeError):
        return f"The host sent a message that we cannot read ({error}). Upgrade jev-compaction."
    # Another exception's own words could hold conversation text or a key.
    return f"Unexpected {type(error).__name__} in the worker. Please report it."


def _lines(source: BinaryIO) -> Iterator[bytes]:
    """An over-long line comes cut short, to be refused, and the rest of it is skipped."""
    while line := source.readline(frames.LARGEST_FRAME + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = source.readline(2**20)
        if not line.isspace():
            yield line


async def _handle_all(worker: Worker, lines: Iterator[bytes]) -> None:
    async with anyio.create_task_group() as tasks:
        # A thread, because Windows cannot poll a pipe.
        while line := await anyio.to_thread.run_sync(lambda: next(lines, b"")):
            tasks.start_soon(worker.handle, line)
        tasks.cancel_scope.cancel()


def serve() -> None:
    # Ctrl-C reaches the host's children too. Whether it ends the session is for the host to say.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sink, sys.stdout = sys.stdout.buffer, sys.stderr

    def send(frame: frames.FromWorker) -> None:
        with suppress(OSError):  # the host has gone, and stdin is about to say so
            sink.write(frames.encode(frame))
            sink.flush()

    worker, lines = Worker(send), _lines(sys.stdin.buffer)
    # The event loop is slow to load, and the hello does not need it.
    while not worker.host_name and (line := next(lines, b"")):
        worker.handle_first(line)
    anyio.run(_handle_all, worker, lines)
