"""Where a session's cuts are kept: in memory, in the ledger on disk, or in Redis. A session treats all three alike."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from jev_transform.errors import InputError, LedgerError
from jev_transform.outcome import Outcome
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.redis_store import FORGOTTEN, RedisStore, state_in, value_of
from jev_transform.service.state import State, as_json, from_json
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.history import History
from jev_transform.transcript.messages import Message

MOST_RACES = 3

Result = TypeVar("Result")


class NotShared(LedgerError):
    """Other processes cannot be told of a change."""


class Stateful(Protocol):
    def export(self) -> State: ...
    def start_from(self, state: State) -> None: ...


class Store:
    """Keeps a session in memory, so that nobody else sees or changes it."""

    def __init__(self, ledger: Ledger | None = None, name: str = "") -> None:
        self.ledger = ledger or Ledger()
        self.name = name
        """The name under which commands find the session. It is empty unless the session is on disk."""

    def catch_up(self, session: Stateful) -> None:
        """Takes in what other processes have done with the session, if that can be read."""

    def change(self, session: Stateful, make: Callable[[], Result]) -> Result:
        """Makes a change to the newest state, and stores it. Raises `NotShared`, and then nothing has changed."""
        return make()

    def note_request(self, outcome: Outcome, messages: Sequence[Message], **about: str) -> None:
        """Adds a request to the figures that `status` shows."""

    def note_refused_write(self) -> None:
        """Adds a call that the write guard refused to those figures."""


def store_for(front_end: FrontEnd, name: str) -> Store:
    """Raises `LedgerError` for a user with no home folder."""
    if not name:
        return Store()
    if front_end.store:
        return _InRedis(front_end, front_end.store, name)
    return Store() if front_end.switches.is_forgotten(name) else _OnDisk(front_end, name)


def name_for(front_end: FrontEnd, label: str, origin: str, history: History) -> str:
    """Returns the name of the session that a framework calls `label`, or "" if it can have none yet."""
    if front_end.store:
        return origin and f"{label}~{origin}"
    return front_end.service.ledger.claim(label, origin, history.keys(), history.lineage())


class _OnDisk(Store):
    def __init__(self, front_end: FrontEnd, name: str) -> None:
        super().__init__(front_end.service.ledger, name)
        self._service, self._host = front_end.service, front_end.host
        front_end.keeps_records = True

    def note_request(self, outcome: Outcome, messages: Sequence[Message], **about: str) -> None:
        with suppress(LedgerError):
            self._service.activity.note_request(self.name, self._host, outcome.model, outcome, messages, **about)

    def note_refused_write(self) -> None:
        with suppress(LedgerError):
            self._service.activity.note_refusal(self.name)


class _InRedis(Store):
    """The value is the exported state: the cuts with their stand-ins, and no original result.

    A change counts only once Redis has it, so that all processes agree.
    """

    def __init__(self, front_end: FrontEnd, redis: RedisStore, key: str) -> None:
        super().__init__()
        self._front_end, self._redis, self._key = front_end, redis, key
        self._value = b""
        """The value as this process last saw it."""
        self._has_failed = False

    def change(self, session: Stateful, make: Callable[[], Result]) -> Result:
        for _ in range(MOST_RACES):
            self._fetch(session)
            known, result, is_saved = session.export(), make(), False
            try:
                if is_saved := self._save(session.export()):
                    return result
            finally:
                if not is_saved:
                    session.start_from(known)
        raise NotShared("Other processes keep changing this conversation. Try again.")

    def catch_up(self, session: Stateful) -> None:
        with suppress(LedgerError):
            self._fetch(session)

    def _fetch(self, session: Stateful) -> None:
        try:
            value = self._redis.read(self._key)
            if value != self._value and (found := state_in(value)):
                state = from_json(found)
                # The requests that this process has served meanwhile are what the provider has counted and cached.
                if not (self._has_failed and (state.last_sent or 0) < (session.export().last_sent or 0)):
                    session.start_from(state)
        except (LedgerError, InputError) as error:
            raise self._warned_of(error) from None
        self._value, self._has_failed = value, False

    def _save(self, state: State) -> bool:
        """Returns False if another process has written first."""
        if self._value == FORGOTTEN:
            return True
        value = value_of(as_json(state))
        try:
            is_saved = self._redis.write(self._key, value, self._value, self._front_end.settings.retention_days)
        except LedgerError as error:
            raise self._warned_of(error) from None
        self._value = value if is_saved else self._value
        return is_saved

    def _warned_of(self, error: Exception) -> LedgerError:
        self._has_failed = True
        self._front_end.warn_of(
            error, "Requests go on with the cuts that this process knows, and new ones only for room."
        )
        return NotShared(str(error))
