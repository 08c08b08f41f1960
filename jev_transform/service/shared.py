"""Keeps one conversation in step with the other processes that serve it, through its value in Redis.

The value is the exported state: the cuts with their stand-ins, and no original result.
"""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jev_transform.errors import InputError, LedgerError
from jev_transform.outcome import Outcome
from jev_transform.request import Request, Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.redis_store import VERSION_BYTES, RedisStore
from jev_transform.service.state import State, as_json, from_json

MOST_RACES = 3

Result = TypeVar("Result")


class SharedState:
    def __init__(
        self,
        front_end: FrontEnd,
        store: RedisStore,
        name: str,
        export: Callable[[], State],
        start_from: Callable[[State], None],
    ) -> None:
        """`export` gives the session's state, and `start_from` replaces it."""
        self._front_end, self._store, self._name = front_end, store, name
        self._export, self._start_from = export, start_from
        self._value = b""
        """The value as this process last saw it."""

    def prune(self, request: Request, prune: Callable[[Request], Outcome]) -> Outcome:
        """Prunes from the newest state. A new cut counts only once the store has it, so that all processes agree."""
        if request.trigger is Trigger.SUMMARY:
            self.catch_up()
            return prune(request)
        with suppress(LedgerError):
            return self.change(lambda: prune(request))
        return prune(replace(request, hold="the store cannot be used"))

    def change(self, make: Callable[[], Result]) -> Result:
        """Makes a change to the newest state, and stores it. Raises `LedgerError`, and then nothing has changed."""
        for _ in range(MOST_RACES):
            self._fetch()
            known, result, is_saved = self._export(), make(), False
            try:
                if is_saved := self._save():
                    return result
            finally:
                if not is_saved:
                    self._start_from(known)
        raise LedgerError("Other processes keep changing this conversation. Try again.")

    def catch_up(self) -> None:
        with suppress(LedgerError):
            self._fetch()

    def _fetch(self) -> None:
        try:
            value = self._store.read(self._name)
            if value != self._value and (state := _unpacked(value)):
                self._start_from(state)
        except (LedgerError, InputError) as error:
            raise self._warned_of(error) from None
        self._value = value

    def _save(self) -> bool:
        """Returns False if another process has written first."""
        packed = zlib.compress(msgspec.json.encode(as_json(self._export())), 1)
        value = _hash(packed) + packed
        try:
            is_saved = self._store.write(self._name, value, self._value, self._front_end.settings.retention_days)
        except LedgerError as error:
            raise self._warned_of(error) from None
        self._value = value if is_saved else self._value
        return is_saved

    def _warned_of(self, error: Exception) -> LedgerError:
        self._front_end.warn_of(error, "Requests go on with the cuts that this process knows, and no new ones.")
        return LedgerError(str(error))


def _unpacked(value: bytes) -> State | None:
    """Returns None for a value that is absent or damaged. Raises `InputError` for one from a newer release."""
    packed = value[VERSION_BYTES:]
    return from_json(msgspec.json.decode(zlib.decompress(packed))) if value[:VERSION_BYTES] == _hash(packed) else None


def _hash(packed: bytes) -> bytes:
    return hashlib.sha256(packed).digest()[:VERSION_BYTES]
