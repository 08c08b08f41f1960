"""One conversation between requests: its history, its cuts, and the edits that follow from the two.

The ledger holds the cuts. Everything else can be rebuilt from the messages.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.conversation.history import Entry, History, digest_in
from jev_transform.conversation.transcript import Message
from jev_transform.evidence.signals import Signals
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.applied import apply_cuts
from jev_transform.sessions.cuts import Action, CutRecord, Standing
from jev_transform.sessions.pacing import Pacing


class Opinion(NamedTuple):
    """What the judge said about a call."""

    scores: tuple[float, float]
    """`keep_call` and `keep_result`."""
    shift: float
    """What the call's rank among the judge's answers adds to the local estimate, in log odds."""
    length: int
    turn: int
    """The number of messages, and of user turns, when the judge was asked."""


class Session:
    def __init__(self, name: str, abilities: Abilities, directory: str = "") -> None:
        """`directory` is the project's folder. It stands in where a message does not name its own."""
        self.directory = directory
        self.name = name
        self.abilities = abilities
        self.records: dict[str, CutRecord] = {}
        """All that the ledger has for this session, restored cuts included."""
        self.restored: frozenset[str] = frozenset()
        """The digests of the results that the user has restored, and that are never cut again."""
        self.wanted_back: list[str] = []
        """The keys of the cuts that the user has asked to have back, and that are not restored yet."""
        self.cuts: dict[str, CutRecord] = {}
        """The cuts to apply. Where the host stores cuts, these are only the ones of the latest request."""
        self.withdrawn: set[str] = set()
        """The keys of cuts that no longer hold, and that the ledger has yet to drop."""
        self.opinions: dict[str, Opinion] = {}
        self.ledger_version: int | None = None
        """The ledger's `outside_changes` when the cuts were read from it."""
        self.touched_at = 0
        self.pacing = Pacing()
        self.history = History(self.directory)
        self.signals = Signals(self.history)
        self.applied = apply_cuts(self.history, self.cuts, abilities.actions)

    def update(self, messages: Sequence[Message]) -> None:
        """Follows the host's history. If an old message has changed, all of them are read again."""
        known = self.history.messages
        restarts = list(messages[: len(known)]) != known
        if restarts:
            self.history = History(self.directory)
            self.signals = Signals(self.history)
        if len(messages) < len(known):
            self.pacing = Pacing()
        new = range(len(self.history.messages), len(messages))
        for index in new:
            self.history.append(messages[index])
        self.signals.catch_up()
        if restarts:
            self.applied = apply_cuts(self.history, self.cuts, self.abilities.actions)
        elif any(map(self._concerns_cuts, new)):
            self._apply_again(new)

    def set_cuts(self, cuts: dict[str, CutRecord]) -> None:
        before = self.cuts
        if cuts != before:
            self.cuts = cuts
            changed = {key for key, cut in cuts.items() if cut is not before.get(key)} | (before.keys() - cuts.keys())
            self._apply_again(self.history.messages_with(changed))

    def set_records(self, records: dict[str, CutRecord]) -> None:
        self.records = records
        # Few records have another standing, so these are the only ones that need a closer look.
        others = {key: cut.standing for key, cut in records.items() if cut.standing}
        restored = {key for key, standing in others.items() if standing is Standing.RESTORED}
        self.restored = frozenset(map(digest_in, restored))
        self.wanted_back = [key for key in others if key not in restored]
        if not self.abilities.stores_cuts:
            self.set_cuts({key: cut for key, cut in records.items() if key not in restored})

    def withdraw_pinned(self, settings: Settings) -> None:
        """After an undo, messages that were cut can be the newest again. Their cuts are taken back.

        A cut that the last resort made among the newest messages stays, unless its message has moved nearer the end.
        """
        own, unpinned = self.history.by_message, self.history.unpinned(settings.pinned)
        undone = set()
        for entry in (entry for entries in own[: unpinned.start] + own[unpinned.stop :] for entry in entries):
            cut = self.cuts.get(entry.key)
            if cut and cut.action is not Action.SHAPE:
                stays = settings.preserve_recent is None and 0 < cut.distance <= len(own) - entry.message
                undone |= set() if stays else {cut.key}
        if undone:
            self.withdrawn |= undone
            self.set_records({key: cut for key, cut in self.records.items() if key not in undone})

    def stand_ins(self) -> list[tuple[Entry, CutRecord | None]]:
        """Every call that the model no longer sees as it was, with its record if the ledger has one."""
        by_key = self.history.by_key
        found: list[tuple[Entry, CutRecord | None]] = [
            (by_key[key], cut) for key, cut in self.cuts.items() if key in by_key
        ]
        if self.abilities.stores_cuts and self.history.marked:
            by_text = {cut.text.strip(): cut for cut in self.records.values()}
            found += [(entry, by_text.get(entry.call.result.strip())) for entry in self.history.marked]
        return found

    @property
    def tokens(self) -> int:
        return self.history.tokens - self.applied.hidden

    def tokens_from(self, message: int) -> int:
        """The size, as sent, of this message and all later ones."""
        saved = self.applied.saved_from
        return self.history.tokens - self.history.starts[message] - (saved[message] if message < len(saved) else 0)

    def recall_id(self, entry: Entry) -> str | None:
        return entry.id if self.abilities.recall else None

    def freed(self, entry: Entry) -> int:
        cut = self.cuts.get(entry.key)
        return cut.freed if cut else 0

    def as_sent(self) -> tuple[list[Message], list[Entry]]:
        """The messages with the cuts made, each still at its index, and the entry of every call that is left."""
        messages, entries = [], []
        for message, own in zip(self.history.messages, self.history.by_message, strict=True):
            cuts = [(entry, self.cuts.get(entry.key)) for entry in own]
            left = [(entry, cut) for entry, cut in cuts if not cut or cut.action is not Action.REMOVE]
            calls = [
                replace(e.call, result=cut.text, attachments=0, media=(), numbered=(0, 0)) if cut else e.call
                for e, cut in left
            ]
            messages.append(replace(message, calls=tuple(calls)))
            entries += [entry for entry, _ in left]
        return messages, entries

    def _apply_again(self, touched: Iterable[int]) -> None:
        self.applied = apply_cuts(self.history, self.cuts, self.abilities.actions, self.applied, touched)

    def _concerns_cuts(self, index: int) -> bool:
        own = self.history.by_message[index]
        return self.history.reasoning_keys.get(index) in self.cuts or any(
            entry.marked or entry.key in self.cuts for entry in own
        )
