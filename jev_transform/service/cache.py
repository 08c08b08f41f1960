"""Sessions between their requests, in bounded memory. One that is let go is read again from its messages."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:  # The answer to a shim's hello need not wait for it.
    from jev_transform.service.state import State

MOST_BYTES = 24 * 2**20
"""Of messages. The session in use and the largest other one do not count, so no size makes them thrash."""
IDLE_S = 3600
MOST_STATE_BYTES = 32 * 2**20
RECORD_BYTES = 600
"""What a remembered state, and each of its cuts, takes apart from the cuts' text."""


class Held(Protocol):
    """What the cache needs to know of a session."""

    lock: threading.Lock
    used: float
    is_deleted: bool

    @property
    def size(self) -> int: ...


Opened = TypeVar("Opened", bound=Held)


class SessionCache:
    """Holds whole sessions, and the much smaller state of those that have no name to be stored under."""

    def __init__(self) -> None:
        # In both, the most recently used is last.
        self._sessions: dict[Hashable, Any] = {}
        self._states: dict[Hashable, State] = {}
        self._state_bytes = 0
        self._lock = threading.Lock()

    def find(self, key: Hashable) -> Any:
        """Returns what `use` has put under this key, or None."""
        return self._sessions.get(key)

    def use(self, key: Hashable, new: Callable[[], Opened]) -> Opened:
        """Returns the session under this key, or a new one that takes that place."""
        with self._lock:
            known = self._sessions.pop(key, None)
            session = self._sessions[key] = known or new()
            session.used = time.monotonic()
        return session

    def trim(self) -> None:
        """Lets go of the sessions that are idle, and of the least recently used until the rest fit."""
        with self._lock:
            older = sorted(list(self._sessions.values())[:-1], key=lambda session: session.size)
            counted = {session: session.size for session in older[:-1]}
            excess, long_ago = sum(counted.values()) - MOST_BYTES, time.monotonic() - IDLE_S
            for key, session in list(self._sessions.items()):
                if (session.used < long_ago or (excess > 0 and session in counted)) and not session.lock.locked():
                    excess -= counted.get(session, 0)
                    del self._sessions[key]

    def drop(self, key: Hashable) -> Held | None:
        """Lets go of the session under this key, and returns it."""
        with self._lock:
            dropped: Held | None = self._sessions.pop(key, None)
        return dropped

    def state_under(self, keys: Iterable[Hashable]) -> "State | None":
        """Returns the state under the first of these keys that has one."""
        with self._lock:
            return next((self._states[key] for key in keys if key in self._states), None)

    def remember(self, key: Hashable, state: "State", in_place_of: Hashable = None) -> None:
        """Keeps a state. When memory is full, those that have been idle for longest are forgotten."""
        with self._lock:
            for old in {key, in_place_of} & self._states.keys():
                self._state_bytes -= _bytes_of(self._states.pop(old))
            self._states[key] = state
            self._state_bytes += _bytes_of(state)
            while self._states and self._state_bytes > MOST_STATE_BYTES:
                self._state_bytes -= _bytes_of(self._states.pop(next(iter(self._states))))

    def after_fork(self) -> None:
        """Lets go of the sessions that the parent's other threads were in the middle of changing."""
        self._lock = threading.Lock()
        self._sessions = {key: session for key, session in self._sessions.items() if not session.lock.locked()}


def _bytes_of(state: "State") -> int:
    records = 1 + len(state.cuts) + len(state.opinions)
    return RECORD_BYTES * records + sum(len(cut.text) for cut in state.cuts)
