"""Tells apart the conversations of a gateway that begin alike: by who sends them, and by how they go on.

Those with one opening, or one session id, are a family. A session passes to another sender only with its whole last
request, as when a login's token is renewed. Any other request that goes its own way begins a branch.
"""

import hashlib
import operator
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from jev_transform.errors import LedgerError
from jev_transform.formats.blocks import MARKS, THINKING
from jev_transform.service.front_end import FrontEnd

MOST_BRANCHES = 200
MOST_FAMILIES = 1000
_PASSING = frozenset((*MARKS, *THINKING, "type", "signature", "reasoning_content"))
"""Clients add and drop these fields of old messages, and turn a list of one text into a string."""


class Trail(Struct, array_like=True):
    """Where a session's last request stood. Ledgers and Redis store it, and it has only hashes."""

    time_ms: int
    sender: str
    reply: str
    """Of the model's newest reply."""
    beginnings: list[str]
    """Of the whole history, and then of some shorter beginnings of it."""


class _Hashes:
    """For each message, a hash of the history up to it, and of the reply that it ends, if it is the model's."""

    def __init__(self, messages: Sequence[Any], system: object, earlier: "_Hashes | None") -> None:
        self.messages, self.beginnings, self.replies = messages, [short_hash("\0".join(_said_in(system)))], [""]
        if earlier and earlier.beginnings[0] == self.beginnings[0]:
            same = len(list(takewhile(bool, map(operator.is_, messages, earlier.messages))))
            self.beginnings, self.replies = earlier.beginnings[: same + 1], earlier.replies[: same + 1]
        for message in messages[len(self.beginnings) - 1 :]:
            own, fields = short_hash("\0".join(_said_in(message))), message if isinstance(message, dict) else {}
            is_reply = fields.get("role") == "assistant" or str(fields.get("type")).endswith("_call")
            self.beginnings.append(short_hash(self.beginnings[-1] + own))
            self.replies.append(short_hash(self.replies[-1] + own) if is_reply else "")

    def last_replies(self) -> list[str]:
        """Returns the two newest, the newest last. In the Responses API, a reply is several items."""
        return ["", "", *(each for each, after in pairwise([*self.replies, ""]) if each and not after)][-2:]


class Place(NamedTuple):
    name: str
    trail: Trail
    hashes: _Hashes
    """For as long as these are kept, the next request hashes only its new messages."""
    branch_of: str = ""
    """For a new session, the one with which it shares most."""
    has_same_sender: bool = False


class Conversations:
    """Thread-safe. While the store cannot be used, it goes by what this process has seen."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end, self._lock = front_end, threading.Lock()
        self._families: dict[str, dict[str, Trail]] = {}
        self._hashed: WeakValueDictionary[int, _Hashes] = WeakValueDictionary()
        """By the `id` of their first message."""

    def place(
        self, family: str, sender: str, system: object, messages: Sequence[Any], *, is_named: bool, is_turn: bool
    ) -> Place:
        """Returns the session for a request. `is_named` means that the client itself has said which it is."""
        first = id(messages[0]) if messages else 0
        hashes = self._hashed[first] = _Hashes(messages, system, self._hashed.get(first))
        beginnings, replies = hashes.beginnings, hashes.last_replies()
        depths = {each: depth for depth, each in enumerate(beginnings, 1)}
        sampled = {at for power in range(len(beginnings).bit_length()) for at in (2**power - 1, -(2**power))}
        kept = sorted({beginnings[at] for at in sampled}, key=lambda each: -depths[each])
        own = Trail(time.time_ns() // 10**6, sender and short_hash(f"{family} {sender}"), replies[-1], kept)

        def nearness(trail: Trail) -> tuple[bool, bool, int, bool, bool, int]:
            is_whole, is_own = trail.beginnings[0] in depths, trail.sender == own.sender
            is_answered = trail.reply == replies[-2] and (is_whole or is_own)  # An old message may have been changed.
            is_next = is_answered or trail.beginnings[0] == kept[0] or (is_own and is_named)
            depth = max(depths.get(each, 0) for each in trail.beginnings)
            return is_next, is_next and is_own, depth, is_whole, is_own, trail.time_ms

        stored = self._stored(family)
        with self._lock:
            trails = self._known(family, stored or {})
            nearest = max(trails, key=lambda name: nearness(trails[name]), default="")
            is_next, _, _, is_whole, is_own, _ = nearness(trails[nearest]) if nearest else [False] * 6
            if is_next or is_whole or (is_own and not is_turn):
                place = Place(nearest, own, hashes)
            elif trails or (stored is None and sender):  # An unreadable store may hold another sender's session.
                place = Place(f"{family}~{short_hash(f'{own}')[:8]}", own, hashes, nearest, bool(is_own))
            else:
                place = Place(family, own, hashes)
            if is_turn:
                trails[place.name] = own
        return place

    def store(self, family: str, place: Place) -> None:
        """Lets other processes, and later ones, know where this session stands."""
        front_end, trail = self._front_end, msgspec.json.encode(place.trail).decode()
        with suppress(LedgerError):
            if front_end.store:
                front_end.store.note_trail(family, place.name, trail, front_end.settings.retention_days)
            elif not front_end.switches.is_forgotten(place.name):
                front_end.service.ledger.note_trail(place.name, trail)

    def _stored(self, family: str) -> dict[str, Trail] | None:
        with suppress(LedgerError, msgspec.DecodeError):
            found = (self._front_end.store or self._front_end.service.ledger).trails(family, MOST_BRANCHES)
            return {name: msgspec.json.decode(text, type=Trail) for name, text in found.items()}
        return None

    def _known(self, family: str, stored: dict[str, Trail]) -> dict[str, Trail]:
        """Returns the newest trail of each session, from the store or from memory."""
        both = sorted([*stored.items(), *self._families.pop(family, {}).items()], key=lambda each: each[1].time_ms)
        trails = self._families[family] = dict(both[-2 * MOST_BRANCHES :])
        if len(self._families) > MOST_FAMILIES:
            del self._families[next(iter(self._families))]
        return trails


def _said_in(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(item := pending.pop(), dict):
            pending += [each for name, each in item.items() if name not in _PASSING]
        elif isinstance(item, list):
            pending += item
        elif item is not None:
            yield str(item)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
