"""All that can be done with a session, whichever way it came in. A front end only translates messages and edits."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from msgspec.structs import replace

from jev_transform.config.settings import Roles
from jev_transform.engine import Engine
from jev_transform.errors import InputError, LedgerError
from jev_transform.evidence.roles import in_its_role
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.request import Request, Trigger
from jev_transform.service import notices
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.shared import SharedState
from jev_transform.service.state import State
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
        self._label, self._model = well_formed(label), ""
        self._shared: SharedState | None = None
        self.hints: Roles = ()
        """What the tools say of themselves. The settings come first."""
        self._store_as(well_formed(name))

    @property
    def size(self) -> int:
        """Roughly the bytes of its messages."""
        return BYTES_OF_EMPTY_SESSION + CHARS_PER_TOKEN * self.session.history.tokens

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
        self, request: Request, *, on_ask: Callable[[], None] = lambda: None, title: str = "", parent: str = ""
    ) -> Outcome:
        """Returns the edits for this request. Raises `LedgerError` if the earlier cuts cannot be read."""
        if not self._shared or self.front_end.settings.compaction_disabled:
            return self._prune(request, on_ask, title, parent)
        return self._shared.prune(request, lambda each: self._prune(each, on_ask, title, parent))

    def _prune(self, request: Request, on_ask: Callable[[], None], title: str, parent: str) -> Outcome:
        session, front_end = self.session, self.front_end
        if front_end.settings.compaction_disabled:
            reason = reasons.OnHold("JEV_COMPACTION_DISABLED is set")
            return Outcome(edits=[], reason=reason, tokens=session.counted(session.history.tokens), hidden=0)
        request = self._with_switches(replace(request, last_sent=self.last.last_sent))
        is_sent = not (request.dry_run or request.trigger in (Trigger.ARRIVAL, Trigger.SUMMARY))
        if is_sent:
            self.last = replace(self.last, last_sent=request.now, steps=len(session.history.messages))
        outcome, self._model = self._engine().step(session, request, on_ask), request.model.id
        notices.explain(front_end, session, request, outcome)
        notices.warn_of_limits(front_end, session, request, outcome, used_before=self.last.used)
        if is_sent:
            self.last = replace(self.last, used=outcome.used, limit=outcome.limit)
        if session.name and not (request.dry_run or self.is_deleted):
            self._remember(request, outcome)
        if self.is_deleted:  # The user deleted it while the judge was being asked.
            front_end.service.forget(session.name)
        elif is_sent and session.name:
            model = replace(
                outcome.model, context_limit=front_end.settings.context_limit or outcome.model.context_limit
            )
            about = {"title": title, "parent": parent, "project": session.directory or front_end.directory}
            with suppress(LedgerError):
                front_end.service.activity.note_request(session.name, front_end.host, model, outcome, **about)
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
        front_end, name = self.front_end, self.session.name
        call = in_its_role(call, self._roles)
        if front_end.settings.compaction_disabled or not (found := self._engine().refusal(self.session, call)):
            return None
        front_end.log("info", f"Refused {title_of(call)[:80]}: {found.problem}.", name)
        with suppress(LedgerError):
            if name:
                front_end.service.activity.note_refusal(name)
        return found.text

    def restore(self, marker_id: str | None) -> list[str]:
        """Takes back one cut, or all. Returns the ids that are newly restored."""
        restore = partial(self._restore, marker_id)
        return self._shared.change(restore) if self._shared else restore()

    def note_overflow(self, tokens: int, window: int) -> None:
        """Learns from the provider's refusal of the last request. Zero means that it did not give that size."""
        session, tokens = self.session, tokens or max(self.last.used, window)
        outside = tokens - session.tokens

        def note() -> None:
            # With no figures at all, we know only that this size is too much.
            session.scale = replace(session.scale, outside=outside, window=window or tokens, window_of=self._model)
            session.pacing = replace(session.pacing, room_cut_at=None)
            self.last = replace(self.last, used=tokens)

        self._share(note)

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
        if self._shared:
            self._shared.catch_up()

    def _share(self, change: Callable[[], None]) -> None:
        """Makes a change that is no cut. If the store cannot be used, only this process has it."""
        with suppress(LedgerError):
            if self._shared:
                return self._shared.change(change)
        return change()

    def _restore(self, marker_id: str | None) -> list[str]:
        if marker_id is None and not self._ledger.knows(self.session.name):
            return []
        return list(dict.fromkeys(cut.id for cut in review.restore(self._ledger, marker_id, self.session.name).cuts))

    def _start_from(self, state: State) -> None:
        """Takes this state in place of all that the session has."""
        session = self.session
        if state.cuts == [replace(cut, lineage="") for cut in session.records.values()]:
            self._take_all_but_cuts(state)
            return
        self._ledger, session.ledger_version, session.has_restarted = Ledger(), None, True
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

    def _engine(self) -> Engine:
        front_end = self.front_end
        return Engine(front_end.settings, front_end.judge, self._ledger, front_end.log)

    def _store_as(self, name: str) -> None:
        if name and (store := self.front_end.store):
            self._shared, name = SharedState(self.front_end, store, name, self.export, self._start_from), ""
        self._ledger = self.front_end.service.ledger if name else Ledger()
        self.session.name, self.session.ledger_version = name, None
        self.memory = Memory()
        self.front_end.keeps_records |= bool(name)

    def _store_own_records(self) -> None:
        session = self.session
        try:
            if session.records:
                self._ledger.commit(session.name, session.records.values())
            if session.opinions:
                self._ledger.note_opinions(session.name, session.opinions)
        except LedgerError as error:
            self.front_end.warn_of(error, "The state's cuts are not stored there.")
        except OverflowError:
            raise InputError("This state is damaged: one of its numbers is too large.") from None

    def _claim_name(self) -> None:
        """Finds the name for the label. That is settled once the history has an origin."""
        history = self.session.history
        origin = self.last.origin or history.origin()
        label, self._label = self._label, "" if origin else self._label
        if self.front_end.store:
            self.last = replace(self.last, origin=origin)
            self._store_as(origin and f"{label}~{origin}")
            return
        try:
            name = self.front_end.service.ledger.claim(label, origin, history.keys(), history.lineage())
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
            if may_refresh and self.front_end.switches.take_refresh(name):
                return replace(request, trigger=Trigger.FORCED)
        return replace(request, hold=hold)
