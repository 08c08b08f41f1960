"""All of one conversation that can be recalled: the history, the host's own record, and what we have stored of it."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import cache

from jev_transform.errors import InputError, LedgerError
from jev_transform.sessions.session import Session
from jev_transform.store.archive import Hit, Original
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.history import (
    History,
    digest_in,
    digest_of,
    reasoning_digest,
    said_digest,
    text_digest,
    title_of,
)
from jev_transform.transcript.markers import ID_LENGTH, RECALL_TOOL, is_marked
from jev_transform.transcript.messages import Call, Kind, Message, Status, strings_in, well_formed

SHORT_INPUT_CHARS = 100
_ID = re.compile(rf'["(]([0-9a-f]{{{ID_LENGTH}}})[")]')
SAID, REASONING = -1, -2
Place = tuple[int, int]
"""A message's index, with a call's place in it or one of the two values above."""
Record = Callable[[], Sequence[Message]]
"""Reads all of a conversation from the host's own file. Raises `InputError`."""


class Memory:
    """Follows one session. Its index of what is not on disk is built in memory, at the first search."""

    def __init__(self, find_record: Callable[[], Record | None] = lambda: None) -> None:
        self._find_record = find_record
        self._history, self._places = History(), dict[str, Place]()
        self._placed = self._stored = self._indexed = 0
        """How many messages of that history have their places noted, are on disk, and are in the index."""
        self._on_disk: set[str] | None = None
        self._dropped: dict[str, Original] = {}
        self._index: Ledger | None = None
        self._in_index: set[str] = set()

    def store(self, session: Session, ledger: Ledger) -> None:
        """Stores what is new in the history, unless the host has it in a file. Raises `LedgerError`."""
        self._follow(session.history)
        if self._find_record():
            ledger.touch(session.name)  # `search` reads the records of the sessions that the ledger knows.
        elif self._stored < len(self._history.messages):
            known = ledger.remembered(session.name) if self._on_disk is None else self._on_disk
            if new := list(self._originals(self._stored, known)):
                ledger.remember(session.name, new)
            self._on_disk = known
            known.update(each.digest for each in new)
            self._stored = len(self._history.messages)

    def hold_dropped(self, before: History, now: History) -> None:
        """Keeps in memory what a summary has taken out of the history, for a session that stores nothing."""
        kept = {digest for _, digest in _digests_in(now)}
        self._follow(before)
        self._dropped |= {each.id: each for each in self._originals(0, kept)}

    def find(
        self, name: str, session: Session, ledger: Ledger, record: Sequence[Message] | None
    ) -> tuple[Original | None, Place | None]:
        """Returns the text with this id, and its place in the host's record or else in the history."""
        self._follow(session.history)
        if record is None and (place := self._places.get(name)):
            return _original_at(self._history.messages[place[0]], place[1], name), place
        if found := text_with(name, self._history.messages if record is None else record):
            return found
        messages = [*self._history.messages, *(record or ())]
        # Only where the host stores cuts does a fork begin with markers. Elsewhere a client could have made one up.
        has_marker = session.abilities.stores_cuts and name in _ids_named(messages, session)
        with suppress(LedgerError):
            for original in ledger.originals(session.name, [name], of_any_session=has_marker):
                return original, None
        found = text_with(name, self._recorded())
        return found[0] if found else self._dropped.get(name), None

    def search(
        self, words: Sequence[str], session: Session, ledger: Ledger, record: Sequence[Message] | None, most: int
    ) -> list[Hit]:
        """Returns the best texts among those that the model no longer sees."""
        self._follow(session.history)
        self._index = index = self._index or Ledger()
        new = list(self._originals(max(self._indexed, self._stored), self._in_index))
        new += [each for each in self._dropped.values() if each.digest not in self._in_index]
        new += self._inherited(session, ledger) if session.abilities.loses_originals else ()
        new += originals_in([*(record or ()), *self._recorded()], self._in_index)
        index.remember("", new)
        self._in_index.update(each.digest for each in new)
        self._indexed = len(self._history.messages)

        cut_ids = cache(lambda: {digest_in(key)[:ID_LENGTH] for key in session.cuts})  # Most searches never need them.

        def is_wanted(digest: str) -> bool:
            return not self._is_in_sight(digest[:ID_LENGTH], session) or digest[:ID_LENGTH] in cut_ids()

        hits = index.search("", words, is_wanted, most)
        with suppress(LedgerError):  # What the host has can still be searched.
            hits += ledger.search(session.name, words, is_wanted, most)
        best = {hit.original.id: hit for hit in hits if hit.tier == min(each.tier for each in hits)}
        return sorted(best.values(), key=lambda hit: hit.rank)[:most]

    def _recorded(self) -> Sequence[Message]:
        """Returns what the host's file has, where we can read one."""
        with suppress(InputError, OSError):
            if read := self._find_record():
                return read()
        return ()

    def _inherited(self, session: Session, ledger: Ledger) -> list[Original]:
        """Returns the originals behind the markers that a fork began with, which are stored under its parent."""
        names = _ids_named(session.history.messages, session)
        with suppress(LedgerError):
            names -= {digest[:ID_LENGTH] for digest in ledger.remembered(session.name) | self._in_index}
            return list(ledger.originals(session.name, sorted(names), of_any_session=True))
        return []

    def _is_in_sight(self, name: str, session: Session) -> bool:
        history = session.history
        at, own = self._places.get(name, (-1, 0))
        if at < history.live_from or at in session.applied.dropped:
            return False
        return own < 0 or not history.messages[at].calls[own].cleared

    def _follow(self, history: History) -> None:
        if history is not self._history:
            self._history, self._places = history, {}
            self._placed = self._stored = self._indexed = 0
        self._places.update((digest[:ID_LENGTH], place) for place, digest in _digests_in(history, self._placed))
        self._placed = len(history.messages)

    def _originals(self, start: int, known: set[str]) -> Iterator[Original]:
        for (at, own), digest in _digests_in(self._history, start):
            if digest not in known and _is_new_text(self._history.messages[at], own):
                yield _original_at(self._history.messages[at], own, digest)


def _ids_named(messages: Sequence[Message], session: Session) -> set[str]:
    """Returns the ids that the markers give, and that the records of folds list."""
    texts = [call.result for message in messages for call in message.calls if is_marked(call.result)]
    return {name for text in [*texts, *(cut.steps for cut in session.records.values())] for name in _ID.findall(text)}


def text_with(name: str, messages: Sequence[Message]) -> tuple[Original, Place] | None:
    """Returns the text with this id, and its place."""
    for at, message in enumerate(messages):
        for own, digest in _digests(message):
            call = message.calls[own] if own >= 0 else None
            if digest.startswith(name) or (call and call.media and text_digest(call).startswith(name)):
                return _original_at(message, own, name), (at, own)
    return None


def originals_in(messages: Sequence[Message], known: Container[str] = ()) -> Iterator[Original]:
    """Returns all that can be recalled of these messages, except what has one of the `known` digests."""
    for message in messages:
        for own, digest in _digests(message):
            if digest not in known and _is_new_text(message, own):
                yield _original_at(message, own, digest)


def original_of(call: Call, digest: str) -> Original:
    arguments = (f"{name}:\n" + "\n".join(list(strings_in(each)) or [str(each)]) for name, each in call.input.items())
    given = "" if call.kind is Kind.READ else "\n\n".join(arguments)
    is_told = len(given) <= SHORT_INPUT_CHARS and call.kind not in (Kind.EDIT, Kind.TODO)
    return Original(digest, title_of(call), well_formed(call.result), "" if is_told else well_formed(given))


def _original_at(message: Message, own: int, digest: str) -> Original:
    if own >= 0:
        return original_of(message.calls[own], digest)
    if own == REASONING:
        return Original(digest, "your earlier reasoning", well_formed("\n".join(message.reasoning)))
    who = "you" if message.role == "assistant" else "the host" if message.from_host else "the user"
    return Original(digest, f"what {who} said", well_formed("\n".join(message.texts)))


def _digests(message: Message, of_calls: Sequence[str] = ()) -> Iterator[tuple[int, str]]:
    """Returns the place and the digest of each thing in a message that can be recalled."""
    if any(map(str.strip, message.texts)):
        yield SAID, said_digest(message)
    if any(message.reasoning):
        yield REASONING, reasoning_digest(message)
    for place, call in enumerate(message.calls):
        if call.status is not Status.RUNNING and not is_marked(call.result):
            yield place, of_calls[place] if of_calls else digest_of(call)


def _digests_in(history: History, start: int = 0) -> Iterator[tuple[Place, str]]:
    for at in range(start, len(history.messages)):
        known = [entry.digest for entry in history.by_message[at]]
        yield from (((at, own), digest) for own, digest in _digests(history.messages[at], known))


def _is_new_text(message: Message, own: int) -> bool:
    """An answer of `jev_recall` only repeats something else."""
    return own < 0 or not message.calls[own].tool.endswith(RECALL_TOOL)
