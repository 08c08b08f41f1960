"""The worker's copy of each session's messages, kept in step with the shim's by the changes alone."""

import time

import anyio

from bridge.hosts import Host
from bridge.hosts.nesting import check_depth
from bridge.worker.frames import Prune
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.cuts import Edit
from jev_transform.sessions.session import Session

MOST_SESSIONS = 12
IDLE_S = 3600


class Mirror:
    def __init__(self, session: str, abilities: Abilities) -> None:
        self.session = Session(session, abilities)
        self.revision = 0
        """The id of the last `prune` that was answered with edits."""
        self.edits: list[Edit] | None = None
        """What the shim was last sent."""
        self.used = 0.0
        self.deleted = False
        self.lock = anyio.Lock(fast_acquire=True)

    def follow(self, frame: Prune, host: Host) -> bool:
        """False when the frame builds on messages that we do not have."""
        if frame.base not in (0, self.revision):
            return False
        messages = self.session.history.messages[: frame.length] if frame.base else []
        self.revision = 0
        for index, raw in frame.changed:
            if not 0 <= index <= len(messages):
                return False
            message = host.read_message(raw)
            check_depth((call.input for call in message.calls), "A tool's input")
            messages[index : index + 1] = [message]
        if len(messages) != frame.length:
            return False
        self.session.update(messages)
        return True


class Mirrors:
    """Idle sessions are forgotten: the shim sends them again, and the ledger has their cuts."""

    def __init__(self) -> None:
        self._by_name: dict[str, Mirror] = {}

    def get(self, session: str, abilities: Abilities) -> Mirror:
        mirror = self._by_name.pop(session, None) or Mirror(session, abilities)
        mirror.used = time.monotonic()
        for name, other in list(self._by_name.items()):
            idle = len(self._by_name) >= MOST_SESSIONS or mirror.used - other.used > IDLE_S
            if idle and not other.lock.locked():
                del self._by_name[name]
        self._by_name[session] = mirror
        return mirror

    def forget(self, name: str) -> None:
        if mirror := self._by_name.pop(name, None):
            mirror.deleted = True
