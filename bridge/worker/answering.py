"""What the worker does with each frame. `accept` is called by one thread; the work that it returns may run in any."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bridge.hosts import host_named
from bridge.hosts.nesting import check_depth
from bridge.records.switches import Switches
from bridge.worker import frames
from bridge.worker.configuration import NO_JUDGE, Configuration
from bridge.worker.mirrors import Mirror, Mirrors, read_messages
from bridge.worker.reporter import Reporter, Send
from jev_transform.conversation.calls import files_replaced, make_call, text_written
from jev_transform.conversation.kinds import guessed_kind
from jev_transform.conversation.shell import MAY_WRITE
from jev_transform.conversation.transcript import Call, Kind, Status
from jev_transform.errors import CompactionError, InputError, LedgerError
from jev_transform.judges.blocking import finished
from jev_transform.request import Request, Trigger
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.recall import recall

SMALL_FRAME = 4000
KINDS_THAT_NEVER_WRITE = (Kind.READ, Kind.SEARCH, Kind.WEB, Kind.TODO, Kind.SKILL, Kind.SUBAGENT, Kind.QUESTION)


class Worker:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._reporter = Reporter(send)
        self._mirrors = Mirrors()
        self._serving = False
        """A hello has been accepted."""

    def accept(self, line: bytes | bytearray) -> Callable[[], None] | None:
        """Answers a frame that later ones depend on, or that takes no time. For any other, returns the work to do."""
        with self._replying_to(frames.id_of(line)):
            frame = frames.decode(line)
            if isinstance(frame, frames.Hello):
                self._greet(frame)
            elif not self._serving:
                raise InputError("The shim did not say hello first.")
            elif isinstance(frame, frames.Configure):
                self._configure(frame.settings, frame.id)
            elif isinstance(frame, frames.Ping) or self._needs_nothing(frame, len(line)):
                self._send(frames.Text("", id=frame.id))
            else:
                return partial(self._answer, frame)
        return None

    def tidy(self) -> bool:
        """One small step of housekeeping. True while there is more to do."""
        self._mirrors.trim()
        with suppress(LedgerError):  # A request will report what is wrong with the ledger.
            if self._serving and not (settings := self._configuration.settings).compaction_disabled:
                ledger, activity, days = self._ledger, self._reporter.activity, settings.retention_days
                return ledger.tidy(days, settings.archive_max_bytes) or activity.tidy(ledger.trusted_time(), days)
        return False

    @contextmanager
    def _replying_to(self, frame_id: int) -> Iterator[None]:
        """Every frame gets a reply, so that no failure leaves the host waiting."""
        try:
            yield
        except Exception as error:
            text = f"{_explained(error)} No new cuts are made."
            self._reporter.log("warn", text)
            self._send(frames.Failed(text, id=frame_id))

    def _greet(self, hello: frames.Hello) -> None:
        if hello.protocol > frames.PROTOCOL:
            raise InputError("The shim is newer than this worker. Upgrade jev-compaction.")
        self._host, self._hello = host_named(hello.host), hello
        self._ledger = Ledger(ledger_path())
        self._switches = Switches(Path(hello.directory) if hello.directory else None)
        self._configure(hello.settings, hello.id)
        self._serving = True

    def _configure(self, own_settings: Raw, frame_id: int) -> None:
        self._configuration = Configuration(self._host, own_settings, self._ledger, self._reporter.log)
        settings = self._configuration.settings
        if not settings.compaction_disabled:
            self._reporter.begin(self._hello, self._configuration)
        ready = frames.Ready(
            frames.PROTOCOL,
            settings.compaction_disabled,
            bool(settings.shape),
            unguarded=[tool for tool, kind in self._host.kinds.items() if kind in KINDS_THAT_NEVER_WRITE],
            shells=[tool for tool, kind in self._host.kinds.items() if kind is Kind.COMMAND],
            may_write=MAY_WRITE,
            id=frame_id,
        )
        self._send(ready)
        if not settings.compaction_disabled:
            self._reporter.note_host()

    def _needs_nothing(self, frame: frames.FromShim, size: int) -> bool:
        if isinstance(frame, frames.Guard):
            return size < SMALL_FRAME and not _writes(self._call_in(frame))
        if isinstance(frame, frames.Prune) and frame.only_if_full:
            return (frame.used or 0) <= self._host.read_model(frame.model).context_limit
        return False

    def _answer(self, frame: frames.Prune | frames.Guard | frames.Recall | frames.Forget | frames.Command) -> None:
        with self._replying_to(frame.id):
            match frame:
                case frames.Prune():
                    self._prune(frame)
                    return
                case frames.Guard():
                    reply = self._guard(frame)
                case frames.Recall():
                    messages = read_messages(self._host, frame.messages)
                    reply = frames.Text(*recall(frame.query, frame.session, messages, self._ledger, self._host.page))
                case frames.Command():
                    reply = frames.Text(self._command(frame))
                case frames.Forget():
                    self._forget(frame.session)
                    reply = frames.Text("forgotten")
            self._send(replace(reply, id=frame.id))

    def _prune(self, frame: frames.Prune) -> None:
        engine = self._configuration.engine
        # New results on their own, or the part of a history that a summariser reads, must not replace our copy.
        is_passing = frame.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY) and not frame.base
        mirror = (
            self._new_mirror(frame)
            if is_passing
            else self._mirrors.use(frame.session, partial(self._new_mirror, frame))
        )
        patience = frames.Asking(engine.tuning.settings.total_timeout_ms, id=frame.id)
        with mirror.lock:
            mirror.session.abilities = self._abilities(frame.recall)
            if not mirror.follow(self._host, frame.base, frame.length, frame.changed):
                return self._send(frames.Resend(id=frame.id))
            request = self._request(frame)
            outcome = finished(engine.step(mirror.session, request, on_ask=lambda: self._send(patience)))
            edits = None if frame.base and outcome.edits is mirror.edits else outcome.edits
            mirror.revision, mirror.edits = frame.id, outcome.edits
        self._reporter.explain(frame.session, request, outcome)
        if mirror.deleted:  # The user deleted it while the judge was being asked.
            self._forget(frame.session)
        figures = (outcome.pinned, outcome.report, outcome.tokens, outcome.freed)
        self._send(frames.Edits(edits, *figures, outcome.restores, id=frame.id))
        self._mirrors.trim()
        if not (mirror.deleted or frame.dry_run or frame.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY)):
            self._reporter.note_request(frame, outcome)
        return None

    def _guard(self, frame: frames.Guard) -> frames.Text | frames.Resend:
        if not _writes(call := self._call_in(frame)):
            return frames.Text("")
        if frame.messages:
            mirror = self._new_mirror(frame)
            mirror.session.update(read_messages(self._host, frame.messages))
        elif (found := self._mirrors.find(frame.session)) and found.revision:
            mirror = found
        else:
            return frames.Resend()
        with mirror.lock:
            return frames.Text(self._configuration.engine.refusal(mirror.session, call) or "")

    def _call_in(self, frame: frames.Guard) -> Call:
        check_depth([frame.input], "A tool's input")
        kind = self._host.kinds.get(frame.tool) or guessed_kind(frame.tool, frame.input)
        return make_call(frame.tool, kind, frame.input, Status.RUNNING)

    def _new_mirror(self, frame: frames.Prune | frames.Guard) -> Mirror:
        return Mirror(Session(frame.session, self._abilities(frame.recall), frame.directory or self._hello.directory))

    def _abilities(self, has_recall: bool | None) -> Abilities:
        own, hello = self._host.abilities, self._hello
        actions = frozenset(action for action in own.actions if action in hello.actions)
        return replace(own, recall=hello.recall if has_recall is None else has_recall, actions=actions)

    def _request(self, frame: frames.Prune) -> Request:
        hold = "there is no judge" if self._configuration.judge_name == NO_JUDGE else self._switches.hold()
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

    def _command(self, frame: frames.Command) -> str:
        from bridge.records import slash  # Commands are rare, and the worker starts sooner without them.

        context = (
            self._configuration.judge_name,
            self._configuration.settings,
            self._switches,
            self._reporter.activity,
        )
        return slash.answer(frame.name, frame.session, *context, argument=frame.argument)

    def _forget(self, session: str) -> None:
        self._mirrors.forget(session)
        with suppress(LedgerError):
            self._reporter.activity.forget(session)
        self._ledger.forget(session)


def _writes(call: Call) -> bool:
    return bool(text_written(call) or files_replaced(call))


def _explained(error: Exception) -> str:
    if isinstance(error, CompactionError):
        return str(error)
    if isinstance(error, msgspec.DecodeError | UnicodeDecodeError):
        return f"The host sent a message that we cannot read ({error}). Upgrade jev-compaction."
    # Another exception's own words could hold conversation text or a key.
    return f"Unexpected {type(error).__name__} in the worker. Please report it."
