"""The worker's copy of each session's messages, kept in step with the shim's by the changes alone."""

import threading
import time
from collections.abc import Callable, Iterable

from msgspec import Raw

from bridge.hosts import Host
from bridge.hosts.nesting import check_depth
from jev_transform.conversation.transcript import Message
from jev_transform.sessions.cuts import Edit
from jev_transform.sessions.session import Session

MOST_BYTES = 24 * 2**20
"""Of messages as JSON. The session in use and the largest other one do not count, so no size makes them thrash."""
BYTES_OF_EMPTY_SESSION = 20_000
IDLE_S = 3600


def read_messages(host: Host, raws: Iterable[Raw]) -> list[Message]:
    messages = [host.read_message(raw) for raw in raws]
    check_depth((call.input for message in messages for call in message.calls), "A tool's input")
    return messages


class Mirror:
    """Whoever reads or changes it holds its `lock`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.revision = 0
        """The id of the last `prune` that was answered with edits."""
        self.edits: list[Edit] | None = None
        """What the shim was last sent."""
        self.used = time.monotonic()
        self.deleted = False
        self.lock = threading.Lock()
        self.size = BYTES_OF_EMPTY_SESSION
        self._sizes: list[int] = []

    def follow(self, host: Host, base: int, length: int, changed: list[tuple[int, Raw]]) -> bool:
        """False when the changes build on messages that we do not have."""
        if base not in (0, self.revision):
            return False
        kept = slice(length if base else 0)
        messages, sizes = self.session.history.messages[kept], self._sizes[kept]
        self.revision = 0
        for (index, raw), message in zip(changed, read_messages(host, (raw for _, raw in changed)), strict=True):
            if not 0 <= index <= len(messages):
                return False
            messages[index : index + 1], sizes[index : index + 1] = [message], [len(raw)]
        if len(messages) != length:
            return False
        self.session.update(messages)
        self._sizes, self.size = sizes, BYTES_OF_EMPTY_SESSION + sum(sizes)
        return True


class Mirrors:
    """A session that is let go loses nothing: the shim sends it again, and the ledger has its cuts."""

    def __init__(self) -> None:
        self._by_name: dict[str, Mirror] = {}
        """The most recently used is last."""
        self._lock = threading.Lock()

    def find(self, name: str) -> Mirror | None:
        return self._by_name.get(name)

    def use(self, name: str, new: Callable[[], Mirror]) -> Mirror:
        with self._lock:
            mirror = self._by_name.pop(name, None) or new()
            self._by_name[name] = mirror
            mirror.used = time.monotonic()
        return mirror

    def trim(self) -> None:
        """Lets go of the sessions that are idle, and of the least recently used until the rest fit."""
        with self._lock:
            older = list(self._by_name.values())[:-1]
            largest = max(older, key=lambda mirror: mirror.size, default=None)
            counted = {mirror: mirror.size for mirror in older if mirror is not largest}
            excess, long_ago = sum(counted.values()) - MOST_BYTES, time.monotonic() - IDLE_S
            for name, mirror in list(self._by_name.items()):
                if (mirror.used < long_ago or (excess > 0 and mirror in counted)) and not mirror.lock.locked():
                    excess -= counted.get(mirror, 0)
                    del self._by_name[name]

    def forget(self, name: str) -> None:
        with self._lock:
            if mirror := self._by_name.pop(name, None):
                mirror.deleted = True
