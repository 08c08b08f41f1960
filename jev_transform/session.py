"""One conversation between requests: its history, its cuts, and the edits that follow from the two.

Only the cuts are precious, and the ledger has them. All else is rebuilt from the messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.cuts import Action, Cut, Edit, Verdict
from jev_transform.history import Entry, History
from jev_transform.markers import ID_LENGTH
from jev_transform.pacing import Pacing
from jev_transform.request import Abilities
from jev_transform.signals import Signals
from jev_transform.transcript import Message


class Opinion(NamedTuple):
    """What the judge said about a call."""

    verdict: Verdict
    shift: float
    """What its rank adds to the local estimate, in log odds."""
    reason: str
    length: int
    turn: int
    """The history's length and turn when it was asked."""


class Applied(NamedTuple):
    """The cuts that fit the present history."""

    edits: list[Edit]
    saved: dict[int, int]
    """Tokens freed, by message."""
    saved_from: list[int]
    """Tokens freed in each message and all later ones."""
    hidden: int
    newest: int
    """The last message with a truncated or removed call, or 0."""


class Session:
    def __init__(self, name: str, abilities: Abilities) -> None:
        self.name = name
        self.abilities = abilities
        self.cuts: dict[str, Cut] = {}
        self.withdrawn: set[str] = set()
        """The keys of cuts that no longer hold, and that the ledger has yet to drop."""
        self.opinions: dict[str, Opinion] = {}
        self.ledger_version: int | None = None
        """The ledger's `outside_changes` when the cuts were read from it."""
        self.touched_at = 0
        self.pacing = Pacing()
        self.history = History()
        self._signals = Signals(self.history)
        self._applied: Applied | None = None

    def update(self, messages: Sequence[Message]) -> None:
        known = self.history.messages
        if list(messages[: len(known)]) != known:
            self._restart()
        if len(messages) < len(known):
            self.pacing = Pacing()
        for message in messages[len(self.history.messages) :]:
            self.history.append(message)
            if self._concerns_cuts(len(self.history.messages) - 1):
                self._applied = None

    def set_cuts(self, cuts: dict[str, Cut]) -> None:
        if cuts != self.cuts:
            self.cuts, self._applied = cuts, None

    def withdraw_pinned(self, preserve_recent: int) -> None:
        """Takes back the cuts that an undo has brought into the pinned messages."""
        own, unpinned = self.history.by_message, self.history.unpinned(preserve_recent)
        pinned = own[: unpinned.start] + own[unpinned.stop :]
        cuts = (self.cuts.get(entry.key) for entries in pinned for entry in entries)
        if undone := {cut.key for cut in cuts if cut and cut.action is not Action.SHAPE}:
            self.withdrawn |= undone
            self.set_cuts({key: cut for key, cut in self.cuts.items() if key not in undone})

    @property
    def signals(self) -> Signals:
        """Brought up to date only when asked for, so that short sessions never pay for them."""
        self._signals.catch_up()
        return self._signals

    @property
    def applied(self) -> Applied:
        self._applied = self._applied or self._apply()
        return self._applied

    @property
    def tokens(self) -> int:
        return self.history.tokens - self.applied.hidden

    def tokens_from(self, message: int) -> int:
        """The size, as sent, of this message and all later ones."""
        saved = self.applied.saved_from
        return self.history.tokens - self.history.starts[message] - (saved[message] if message < len(saved) else 0)

    def recall_id(self, entry: Entry) -> str | None:
        return entry.digest[:ID_LENGTH] if self.abilities.recall else None

    def freed(self, entry: Entry) -> int:
        cut = self.cuts.get(entry.key)
        return cut.freed if cut else 0

    def as_sent(self) -> tuple[list[Message], list[Entry]]:
        """The messages with the cuts made, each still at its index, and the entry of every call left."""
        messages, entries = [], []
        for message, own in zip(self.history.messages, self.history.by_message, strict=True):
            cuts = [(entry, self.cuts.get(entry.key)) for entry in own]
            left = [(entry, cut) for entry, cut in cuts if not cut or cut.action is not Action.REMOVE]
            calls = [replace(e.call, result=cut.text, attachments=0) if cut else e.call for e, cut in left]
            messages.append(replace(message, calls=tuple(calls)))
            entries += [entry for entry, _ in left]
        return messages, entries

    def _restart(self) -> None:
        self.history = History()
        self._signals = Signals(self.history)
        self._applied = None

    def _concerns_cuts(self, index: int) -> bool:
        own = self.history.by_message[index]
        return self.history.reasoning_keys.get(index) in self.cuts or any(
            entry.marked or entry.key in self.cuts for entry in own
        )

    def _apply(self) -> Applied:
        edits: dict[int, list[Edit]] = defaultdict(list)
        saved: dict[int, int] = defaultdict(int)
        newest = max((entry.message for entry in self.history.entries if entry.marked), default=0)
        for index, place, cut in self._placed_cuts():
            text = cut.text if cut.action in (Action.SHAPE, Action.TRUNCATE) else None
            edits[index].append(Edit(cut.action, index, place, text))
            saved[index] += cut.freed
            if cut.action in (Action.TRUNCATE, Action.REMOVE):
                newest = max(newest, index)
        flat = [edit for index in sorted(edits) for edit in self._or_dropped(index, edits[index])]
        backwards = accumulate(saved.get(index, 0) for index in reversed(range(max(saved, default=0) + 1)))
        return Applied(flat, dict(saved), list(backwards)[::-1], sum(saved.values()), newest)

    def _placed_cuts(self) -> Iterable[tuple[int, int | None, Cut]]:
        for entry in self.history.entries:
            if entry.key in self.cuts and not entry.untouchable:
                yield entry.message, entry.place, self.cuts[entry.key]
        for index, key in self.history.reasoning_keys.items():
            if key in self.cuts:
                yield index, None, self.cuts[key]

    def _or_dropped(self, index: int, edits: list[Edit]) -> list[Edit]:
        """A message left with nothing would merge its neighbours or be refused, so it goes too."""
        message = self.history.messages[index]
        actions = [edit.action for edit in edits]
        emptied = (
            actions.count(Action.REMOVE) == len(message.calls)
            and (not message.reasoning or Action.DROP_REASONING in actions)
            and not (any(text.strip() for text in message.texts) or message.files or message.opaque)
        )
        return [Edit(Action.DROP_MESSAGE, index)] if emptied else edits
