"""All that can be done with a session, whichever way it came in. A front end only translates messages and edits."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from jev_transform.config.settings import Roles, Settings
from jev_transform.engine import Engine
from jev_transform.errors import InputError, LedgerError
from jev_transform.evidence.roles import in_its_role
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.request import Request, Trigger
from jev_transform.service import notices
from jev_transform.service.activity import first_prompt
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.state import State
from jev_transform.service.stores import NotShared, name_for, store_for
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.meter import Meter
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping, review
from jev_transform.store.ledger import Ledger
from jev_transform.store.memory import Memory
from jev_transform.store.recall import Recalled, Space, recall
from jev_transform.transcript.history import title_of
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import CHARS_PER_TOKEN, Call, Message, Usage, well_formed

BYTES_OF_EMPTY_SESSION = 20_000

Reader = TypeVar("Reader")


class _Sent(NamedTuple):
    """The last request, for as long as the provider has not refused it."""

    request: Request
    outcome: Outcome
    only_for_room: bool


class OpenSession(Generic[Reader]):
    """A session with its ledger and its front end. Whoever shares it between threads holds its `lock`."""

    def __init__(
        self,
        front_end: FrontEnd,
        name: str,
        abilities: Abilities,
        reader: Reader,
        *,
        directory: str = "",
        label: str = "",
    ) -> None:
        """Opens a session. With a `name` its cuts are kept on disk, and with neither that nor a `label` in memory.

        A `label` is a framework's thread id, which joins it to a stored session only if their histories agree.
        """
        self.front_end = front_end
        self.reader = reader
        """What the front end keeps in order to read only the messages that have changed."""
        self.session = Session("", abilities, directory)
        self.lock, self.used, self.is_deleted = threading.Lock(), time.monotonic(), False
        self.last = State(cuts=[])
        """What is remembered of the last request. The cuts themselves are in the session."""
        self.exported: object = None
        self.remembered_as: Hashable = None
        """For a framework: the state that it was last handed, and the key under which the cache has that state."""
        self._label = well_formed(label)
        self._sent: _Sent | None = None
        self.hints: Roles = ()
        """What the tools say of themselves. The settings come first."""
        self._store_as(well_formed(name))

    @property
    def size(self) -> int:
        """Roughly the bytes of its messages."""
        history = self.session.history
        attached = sum(media.size for entry in history.with_attachments for media in entry.call.media)
        # A host that keeps a record sends us no attachment, only its size.
        attached = 0 if self.session.abilities.keeps_record else attached + history.prompt_bytes
        return BYTES_OF_EMPTY_SESSION + CHARS_PER_TOKEN * history.tokens + attached

    def follow(self, transcript: Sequence[Message], state: Callable[[], State | None] = lambda: None) -> None:
        """Takes the whole, uncut history, and then any state from which this session is to carry on."""
        session, before = self.session, self.session.history
        session.update(transcript, self._roles)
        if session.history is not before and self._has_to_remember and not session.name:
            self.memory.hold_dropped(before, session.history)
        if earlier := state():
            self.load(earlier)
        if self._label:
            self._claim_name()

    def prune(
        self, request: Request, *, on_ask: Callable[[], None] = lambda: None, only_for_room: bool = False, **about: str
    ) -> Outcome:
        """Returns the edits for this request. `about` may have the session's `title` and `parent`, for `status`.

        Raises `LedgerError` if the earlier cuts cannot be read.
        """
        session, settings = self.session, self.front_end.settings
        if settings.compaction_disabled:
            reason = reasons.OnHold("JEV_COMPACTION_DISABLED is set")
            return Outcome(edits=[], reason=reason, tokens=session.counted(session.history.tokens), hidden=0)
        self._leave_if_forgotten()
        for_room, prune = replace(settings, mode="room"), partial(self._prune, request, on_ask, about)
        if request.trigger is Trigger.SUMMARY:
            self.catch_up()
            return prune(settings)
        try:
            return self._store.change(self, partial(prune, for_room if only_for_room else settings))
        except NotShared:  # Nobody else will see a new cut, so only one that the request needs is made.
            return self._prune(replace(request, trigger=Trigger.REQUEST), on_ask, about, for_room)

    def with_known_cuts(self, request: Request, only_for_room: bool) -> Outcome:
        """Stands in for `prune` when that cannot read the ledger. A refusal of this request is still learnt from."""
        session = self.session
        outcome = Outcome(
            edits=session.applied.edits,
            reason=reasons.LedgerUnreadable(),
            tokens=session.tokens,
            hidden=session.hidden,
            used=session.tokens + session.counted(request.outside_tokens),
            bytes=self.size - BYTES_OF_EMPTY_SESSION,
            model=request.model,
        )
        self.last = replace(self.last, used=outcome.used, too_large=False)
        self._sent = _Sent(request, outcome, only_for_room)
        return outcome

    def _prune(
        self, request: Request, on_ask: Callable[[], None], about: dict[str, str], settings: Settings
    ) -> Outcome:
        session, front_end = self.session, self.front_end
        request = self._with_switches(replace(request, last_sent=self.last.last_sent))
        is_sent = not (request.dry_run or request.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY))
        if is_sent:
            self._learn_from_reply()
            self.last = replace(self.last, last_sent=request.now, steps=len(session.history.messages))
        outcome = self._engine(settings).step(session, request, on_ask)
        self._leave_if_forgotten()  # That may have happened while the judge was being asked.
        notices.explain(front_end, session, request, outcome)
        notices.warn_of_limits(front_end, session, request, outcome, used_before=self.last.used)
        if is_sent:
            if outcome.too_large and not self.last.too_large:
                text = f"This request is still too large: {outcome.too_large}. Nothing more can be cut now"
                front_end.log("warn", f"{text}, so shorten or summarise the history.", session.name)
            self.last = replace(self.last, used=outcome.used, limit=outcome.limit, too_large=bool(outcome.too_large))
            self._sent = _Sent(request, outcome, settings.mode == "room")
        if session.name and not (request.dry_run or self.is_deleted):
            self._remember(request, outcome)
        if self.is_deleted:  # The user deleted it while the judge was being asked.
            front_end.service.forget(session.name)
        elif is_sent:
            model = replace(outcome.model, context_limit=settings.context_limit or outcome.model.context_limit)
            project = session.directory or front_end.directory
            messages = session.history.messages
            prompt = first_prompt(messages) if settings.memory and session.name and not about.get("title") else ""
            self._store.note_request(replace(outcome, model=model), messages, **about, project=project, prompt=prompt)
        front_end.service.sessions.trim()
        front_end.service.keep_house(front_end.settings if session.name else None)
        return outcome

    def recall(self, query: str, page: PageSize, record: Sequence[Message] | None = None) -> Recalled:
        """Answers `jev_recall`. `record` is the conversation as the host has stored it, if it can be read."""
        session = self.session
        if record is not None and not session.history.messages and not session.abilities.keeps_record:
            session.update(record, self._roles)
        with suppress(LedgerError):
            bookkeeping.read(self._ledger, session)
        return recall(query, session, self.memory, self._ledger, Space(page, self.last.used, self.last.limit), record)

    def refusal(self, call: Call) -> str | None:
        """Returns what to tell the model in place of running this call, or None to let it run."""
        front_end, call = self.front_end, in_its_role(call, self._roles)
        settings = front_end.settings
        if settings.compaction_disabled or not (found := self._engine(settings).refusal(self.session, call)):
            return None
        front_end.log("info", f"Refused {title_of(call)[:80]}: {found.problem}.", self.session.name)
        self._store.note_refused_write()
        return found.text

    def restore(self, marker_id: str | None) -> list[str]:
        """Takes back one cut, or all. Returns the ids that are newly restored."""
        return self._store.change(self, partial(self._restore, marker_id))

    def note_overflow(self, tokens: int, window: int, is_for_bytes: bool) -> None:
        """Learns from the provider's refusal of the last request. Zero means that it did not give that size."""
        if not self._sent:
            return
        refused, self._sent = self._sent, None

        def note() -> None:
            if is_for_bytes:
                self.session.note_refused_bytes(refused.outcome.bytes)
            else:
                self.last = replace(self.last, used=tokens or max(self.last.used, window))
                self.session.note_refusal(refused.outcome.model.id, self.last.used, window)

        self._share(note)

    def retry(self, tokens: int, window: int, is_for_bytes: bool) -> Outcome | None:
        """Learns from such a refusal, and prunes the same request again. None means that it is no smaller."""
        if not (sent := self._sent):
            return None
        self.note_overflow(tokens, window, is_for_bytes)
        outcome = self.prune(replace(sent.request, outside_growth=0), only_for_room=sent.only_for_room)
        return outcome if outcome.edits != sent.outcome.edits else None

    def export(self) -> State:
        """Returns all that another process needs in order to send the same bytes."""
        session, records = self.session, self.session.records
        with suppress(LedgerError):
            if self._ledger.version() != session.ledger_version:
                records = records | self._ledger.records(session.name)
        cuts = [cut for key, cut in records.items() if key not in session.withdrawn]
        learnt = {"pacing": session.pacing, "scale": session.scale, "has_bound_thinking": session.has_bound_thinking}
        return replace(self.last, cuts=cuts, opinions=dict(session.opinions), **learnt)

    def load(self, state: State) -> None:
        """Carries on from exported state, in addition to what the ledger has. Raises `InputError` if it is damaged."""
        self._take_all_but_cuts(state)
        self.session.has_bound_thinking |= state.has_bound_thinking
        self.session.meter = Meter(self.session.history, state.scale.rate)
        self.session.set_records({cut.key: cut for cut in state.cuts})
        self._store_own_records()

    def note_usage(self, usage: Usage, row: int) -> None:
        """Keeps the usage of the reply that will stand at this index, for whichever process gets the next request."""

        def note() -> None:
            self.last = replace(self.last, usages={row: usage})

        self._share(note)

    def catch_up(self) -> None:
        """Takes in what other processes have done with this session."""
        self._store.catch_up(self)

    def _share(self, change: Callable[[], None]) -> None:
        """Makes a change that is no cut. If the store cannot be used, only this process has it."""
        try:
            self._store.change(self, change)
        except LedgerError:
            change()

    def _learn_from_reply(self) -> None:
        """A reply shows that the last request was accepted, so any smaller limit that a refusal taught was wrong."""
        session, last = self.session, self._sent
        if last and (session.history.last_reply or 0) >= (self.last.steps or 0) > 0:
            session.note_accepted_bytes(last.outcome.bytes)
            if 0 < session.scale.window < last.outcome.used:
                session.scale = replace(session.scale, window=0, window_of="")

    def _restore(self, marker_id: str | None) -> list[str]:
        if marker_id is None and not self._ledger.knows(self.session.name):
            return []
        return list(dict.fromkeys(cut.id for cut in review.restore(self._ledger, marker_id, self.session.name).cuts))

    def start_from(self, state: State) -> None:
        """Takes this state in place of all that the session has."""
        session = self.session
        if state.cuts == [replace(cut, lineage="") for cut in session.records.values()]:
            self._take_all_but_cuts(state)
            return
        self._store.ledger, session.ledger_version, session.has_restarted = Ledger(), None, True
        self.load(state)

    def _take_all_but_cuts(self, state: State) -> None:
        self.last, self.session.pacing = replace(state, cuts=[], opinions={}), state.pacing
        self.session.opinions, self.session.scale = dict(state.opinions), state.scale

    @property
    def _roles(self) -> Roles:
        return self.front_end.settings.roles + self.hints

    @property
    def _has_to_remember(self) -> bool:
        abilities = self.session.abilities
        return abilities.recall and not abilities.keeps_record and self.front_end.settings.memory

    def _remember(self, request: Request, outcome: Outcome) -> None:
        """Stores what a summary would put out of reach. A program gives no notice of one, so we store at once."""
        session, is_summary = self.session, request.trigger in (Trigger.SUMMARY, Trigger.FULL)
        if self._has_to_remember and (is_summary or not session.abilities.summarises):
            try:
                self.memory.store(session, self._ledger)
            except LedgerError as error:
                self.front_end.warn_of(error, "What a summary drops may not be found again.")
        is_averted = request.trigger is Trigger.FULL and (outcome.freed or outcome.restores)
        if is_summary and session.abilities.loses_originals and not is_averted:
            bookkeeping.note_summary(self._ledger, session)

    def _engine(self, settings: Settings) -> Engine:
        return Engine(settings, self.front_end.judge, self._ledger, self.front_end.log)

    @property
    def _ledger(self) -> Ledger:
        return self._store.ledger

    def _store_as(self, name: str) -> None:
        self._store, self.memory = store_for(self.front_end, name), Memory(partial(self.front_end.record_of, name))
        self.session.name, self.session.ledger_version = self._store.name, None

    def _leave_if_forgotten(self) -> None:
        """After `forget`, a session goes on in memory with the cuts that it has."""
        if (name := self.session.name) and self.front_end.switches.is_forgotten(name):
            with suppress(LedgerError):
                self._ledger.forget(name)
            self._store_as(name)
            self._store_own_records()

    def _store_own_records(self) -> None:
        session = self.session
        try:
            if session.records:
                self._ledger.commit(session.name, session.records.values())
            if session.opinions:
                self._ledger.note_opinions(session.name, session.opinions)
        except LedgerError as error:
            session.unstored = dict(session.records)
            self.front_end.warn_of(error, "The cuts are kept in memory until that is mended.")
        except OverflowError:
            raise InputError("This state is damaged: one of its numbers is too large.") from None

    def _claim_name(self) -> None:
        """Finds the name for the label. That is settled once the history has an origin."""
        history = self.session.history
        origin = self.last.origin or history.origin()
        label, self._label = self._label, "" if origin else self._label
        try:
            name = name_for(self.front_end, label, origin, history)
        except LedgerError as error:  # Servers often have no folder to write to.
            self.front_end.warn_of(error, "Cuts are made, but not kept on disk.")
            name = self._label = ""
        self.last = replace(self.last, origin=origin)
        if name != self.session.name:
            self._store_as(name)
            self._store_own_records()

    def _with_switches(self, request: Request) -> Request:
        """Applies the user's `off` and `refresh`."""
        hold, name = request.hold or self.front_end.hold, self.session.name
        with suppress(LedgerError):  # With no home folder there are no switches.
            hold = hold or self.front_end.switches.hold(name)
            may_refresh = name and request.trigger is Trigger.REQUEST and not (hold or request.dry_run)
            if may_refresh and (asked := self.front_end.switches.take_refresh(name)):
                return replace(request, trigger=asked)
        return replace(request, hold=hold)
