"""What the timing remembers of a session between requests. Losing it only delays a cut."""

from collections import Counter
from collections.abc import Iterable

from jev_transform.history import Entry

MESSAGES_BETWEEN_PASSES = 12
"""A pass costs a rewrite of the cache, or a wait for the judge. One hard on the heels of another seldom pays."""


class Pacing:
    def __init__(self) -> None:
        self.carried: Counter[str] = Counter()
        """For how many requests each call has been sent while stale."""
        self.shortfall: Counter[str] = Counter()
        """How many tokens less than estimated each call's real text freed."""
        self.committed_at = 0
        """The history's length at the last commit."""
        self.asked_at = 0
        """The same when the judge was last asked."""
        self.room_cut_at: int | None = None
        self.next_look = 0
        self.last_reason = ""
        self._looked_at: int | None = None

    def passed_lately(self, length: int) -> bool:
        last = max(self.committed_at, self.asked_at)
        return 0 < last < length < last + MESSAGES_BETWEEN_PASSES

    def note_stale(self, entries: Iterable[Entry], length: int, pinned: int, newest_cut: int) -> None:
        for entry in entries:
            if self._looked_at is None:  # a resumed session: guess half of the time that it could have been stale
                self.carried[entry.key] = max(1, (length - pinned - max(entry.message, newest_cut)) // 2)
            else:
                self.carried[entry.key] += max(0, length - self._looked_at)
        self._looked_at = length

    def note_commit(self, keys: Iterable[str], length: int, *, for_room: bool) -> None:
        for key in keys:
            del self.carried[key]
        self.committed_at, self.next_look = length, 0
        self.room_cut_at = length if for_room else None
