"""Translates between a shim's frames and the core. One thread calls `accept`, and any may run the work it returns."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bridge.hosts import host_named
from bridge.hosts.reading import check_depth
from bridge.worker import frames
from bridge.worker.changes import LastAnswer, read_messages, with_changes
from jev_transform.config.environment import load_settings, state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError, LedgerError, SettingsError
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.request import Request, Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from jev_transform.sessions.cuts import Abilities
from jev_transform.store.database import PATIENCE_MS
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Call, Kind, Status
from jev_transform.transcript.shell import MAY_WRITE
from jev_transform.transcript.writes import NEVER_WRITES, may_be_refused

if TYPE_CHECKING:
    from jev_transform.service.sessions import OpenSession

SMALL_FRAME = 4000


class Worker:
    def __init__(self, send: Callable[[frames.FromWorker], None]) -> None:
        self._send, self._service = send, service(PATIENCE_MS)
        self._hello, self._is_greeted = frames.Hello(0, ""), False
        self._front_end = self._front_end_with(Settings())

    def accept(self, line: bytes | bytearray) -> Callable[[], None] | None:
        """Answers a frame that later ones depend on, or that takes no time. For any other, returns the work to do."""
        with self._replying_to(frames.id_of(line)):
            frame = frames.decode(line)
            if isinstance(frame, frames.Hello):
                self._greet(frame)
            elif not self._is_greeted:
                raise InputError("The shim did not say hello first.")
            elif isinstance(frame, frames.Configure):
                self._configure(frame.settings, frame.id)
            elif isinstance(frame, frames.Ping) or self._needs_nothing(frame, len(line)):
                self._send(frames.Text("", id=frame.id))
            else:
                return partial(self._answer, frame)
        return None

    @contextmanager
    def _replying_to(self, frame_id: int) -> Iterator[None]:
        """Answers any failure with `failed`, so that the host is never left waiting."""
        try:
            try:
                yield
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                advice = "Upgrade jev-compaction."
                raise InputError(f"The host sent a message that we cannot read ({error}). {advice}") from None
        except Exception as error:
            from jev_transform.engine import ONLY_FOR_ROOM  # The same words make it one warning with the engine's.

            consequence = ONLY_FOR_ROOM if isinstance(error, LedgerError) else "No new cuts are made."
            self._send(frames.Failed(self._front_end.warn_of(error, consequence), id=frame_id))

    def _greet(self, hello: frames.Hello) -> None:
        if hello.protocol != frames.PROTOCOL:
            if not load_settings()[0].compaction_disabled:
                self._send(frames.Log("warn", f"Nothing is pruned. {_out_of_date(hello)}", toast=True))
            self._send(frames.Ready(frames.PROTOCOL, disabled=True, id=hello.id))
            return
        self._host, self._hello = host_named(hello.host), hello
        state_folder()  # A user with no home folder hears of it now.
        self._configure(hello.settings, hello.id)
        self._is_greeted = True

    def _configure(self, own_settings: Raw, frame_id: int) -> None:
        host, hello = self._host, self._hello
        values, unplaced = host.read_settings(own_settings) if host.read_settings else ({}, [])
        settings, complaints = load_settings(values)
        front_end, is_on = self._front_end_with(settings), not settings.compaction_disabled
        try:
            choose_endpoint(settings)  # Unlike a program, a host prunes only once the user has chosen a judge.
            front_end.use_judge()
        except SettingsError as error:
            front_end.judge_name, front_end.hold = "none", "there is no judge"
            complaints.append(str(error))
        self._front_end = front_end
        if is_on:
            for complaint in unplaced + complaints + host.complaints_in(hello.directory):
                front_end.log("warn", complaint)
            if hello.release != frames.RELEASE:
                front_end.log("warn", _out_of_date(hello))
            judging = f"{settings.mode} mode, judge {front_end.judge_name}"
            front_end.log("debug", f"loaded in {hello.host} {hello.version}: {judging}")
        unguarded = [tool for tool, kind in host.dialect.kinds.items() if kind in NEVER_WRITES]
        shells = [tool for tool, kind in host.dialect.kinds.items() if kind is Kind.COMMAND]
        self._send(
            frames.Ready(frames.PROTOCOL, not is_on, bool(settings.shape), unguarded, shells, MAY_WRITE, id=frame_id)
        )
        if is_on:  # The host is still starting, so this is also the time to compile the mask.
            from jev_transform.privacy.masking import shareable

            self._service.keep_house(settings)
            with suppress(LedgerError):
                self._service.activity.note_host(hello.host, shareable(hello.version))

    def _front_end_with(self, settings: Settings) -> FrontEnd:
        hello = self._hello
        front_end = FrontEnd(
            self._service,
            hello.host,
            settings,
            lambda level, text: self._send(frames.Log(level, text, toast=level != "debug")),
            directory=hello.directory,
            to_stderr=lambda line: self._send(frames.Log("debug", line, stderr=True)),
        )
        front_end.keeps_records = True
        if hello.host == "claude-code":
            from bridge.hosts.records import record_of  # The other hosts' workers start sooner without it.

            front_end.record_of = record_of
        if hello.installed or not hello.host.startswith("opencode"):  # A plain copy of opencode's shim has no panel.
            front_end.list_command = "/jev" if hello.host.startswith("opencode") else "/jev-cuts"
        return front_end

    def _needs_nothing(self, frame: frames.FromShim, size: int) -> bool:
        if isinstance(frame, frames.Guard):
            return size < SMALL_FRAME and not may_be_refused(self._call_in(frame))
        if isinstance(frame, frames.Prune) and frame.only_if_full:
            return (frame.used or 0) <= self._host.read_model(frame.model).context_limit
        return False

    def _answer(self, frame: frames.Prune | frames.Guard | frames.Recall | frames.Forget | frames.Command) -> None:
        with self._replying_to(frame.id):
            reply: frames.FromWorker
            match frame:
                case frames.Prune():
                    reply = self._prune(frame)
                case frames.Guard():
                    reply = self._guard(frame)
                case frames.Recall():
                    stored = read_messages(self._host, frame.messages)
                    opened = self._service.sessions.find(frame.session) or self._open(frame.session)
                    with opened.lock:
                        reply = frames.Text(*opened.recall(frame.query, self._host.page, stored))
                case frames.Command():
                    from bridge.reports import slash  # Commands are rare, and the worker starts sooner without them.

                    reply = frames.Text(slash.answer(frame.name, frame.session, self._front_end, frame.argument))
                case frames.Forget():
                    self._service.forget(frame.session)
                    reply = frames.Text("forgotten")
            self._send(replace(reply, id=frame.id))

    def _prune(self, frame: frames.Prune) -> frames.Edits | frames.Resend:
        new = partial(self._open, frame.session, frame.directory)
        # New results on their own, or the part of a history that a summariser reads, must not replace our copy.
        is_partial_history = frame.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY) and not frame.base
        opened = new() if is_partial_history else self._service.sessions.use(frame.session, new)
        with opened.lock:
            last: LastAnswer = opened.reader
            if frame.base not in (0, last.id):
                return frames.Resend()
            last.id = 0
            if (messages := with_changes(self._host, opened.session.history.messages, frame)) is None:
                return frames.Resend()
            opened.front_end, opened.session.abilities = self._front_end, self._abilities(frame.recall)
            opened.follow(messages)
            request = Request(
                now=int(time.time() * 1000) if frame.now is None else frame.now,
                model=self._host.read_model(frame.model),
                trigger=frame.trigger,
                used=frame.used,
                dry_run=frame.dry_run,
            )
            on_ask = partial(self._send, frames.Asking(self._front_end.settings.total_timeout_ms, id=frame.id))
            outcome = opened.prune(request, on_ask=on_ask, title=frame.title, parent=frame.parent)
            edits = None if frame.base and outcome.edits is last.edits else outcome.edits
            last.id, last.edits = frame.id, outcome.edits
        return frames.Edits(edits, outcome.pinned, outcome.report, outcome.tokens, outcome.freed, outcome.restores)

    def _guard(self, frame: frames.Guard) -> frames.Text | frames.Resend:
        if not may_be_refused(call := self._call_in(frame)):
            return frames.Text("")
        if frame.messages:
            opened = self._open(frame.session, frame.directory, frame.recall)
            opened.follow(read_messages(self._host, frame.messages))
        elif (found := self._service.sessions.find(frame.session)) and found.reader.id:
            opened = found
        else:
            return frames.Resend()
        with opened.lock:
            return frames.Text(opened.refusal(call) or "")

    def _call_in(self, frame: frames.Guard) -> Call:
        check_depth([frame.input], "A tool's input")
        return make_call(frame.tool, self._host.dialect.kind_of(frame.tool, frame.input), frame.input, Status.RUNNING)

    def _open(self, name: str, directory: str = "", has_recall: bool | None = None) -> "OpenSession[LastAnswer]":
        from jev_transform.service.sessions import OpenSession  # The answer to a hello needs no engine.

        abilities, directory = self._abilities(has_recall), directory or self._hello.directory
        return OpenSession(self._front_end, name, abilities, LastAnswer(), directory=directory)

    def _abilities(self, has_recall: bool | None) -> Abilities:
        return replace(self._host.abilities, recall=self._hello.recall if has_recall is None else has_recall)


def _out_of_date(hello: frames.Hello) -> str:
    fix = f"Run `jev-compaction install {hello.host.removesuffix('2')}`"
    if hello.release and not (hello.installed or hello.host.startswith("opencode")):
        fix = "Run `git pull` in the clone that the host loads it from, install jev-compaction from there"
    return f"This plugin is not from the release of jev-compaction, {frames.RELEASE}. {fix}, and restart the host."
