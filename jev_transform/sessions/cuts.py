"""What is decided: verdicts, the cuts that the ledger stores, the edits that follow, and which a host can apply."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from msgspec import Struct

from jev_transform.transcript.history import digest_in
from jev_transform.transcript.markers import ID_LENGTH, recall_id_in


class Verdict(StrEnum):
    KEEP = "keep"
    TRUNCATE = "truncate"
    REMOVE = "remove"


class Action(StrEnum):
    SHAPE = "shape"
    TRUNCATE = "truncate"
    REMOVE = "remove"
    DROP_REASONING = "drop_reasoning"
    DROP_MESSAGE = "drop_message"
    CUT_REPORT = "cut_report"
    RESTORE = "restore"
    """Only for a host that stores cuts. Elsewhere a restored result is simply no longer edited."""


class CutStatus(IntEnum):
    """The numbers are stored in the ledger."""

    CUT = 0
    WANTED_BACK = 1
    """The user has asked for the original, which is sent from the next request that may change the history."""
    RESTORED = 2


class CutRecord(Struct, frozen=True):
    """One cut, as the ledger stores it."""

    key: str
    action: Action
    text: str
    """The exact text that stands in for the result."""
    tool: str
    freed: int
    """Estimated tokens saved against the original."""
    reason: str
    """A code, which `reasons.worded` puts into words."""
    title: str = ""
    """The tool, with its file or command. It is not masked."""
    paths: tuple[str, ...] = ()
    distance: int = 0
    """How far its message was from the end of the history when it was first cut. Zero means unknown."""
    lineage: str = ""
    """A hash of the conversation up to its message."""
    standing: CutStatus = CutStatus.CUT
    next_call: str = ""
    """A hash of the call that followed it, for a call with no time. Some providers give every call the same id."""
    fold: str = ""
    """For a step that is folded, the key of the call whose result carries the record. That call has its own."""
    steps: str = ""
    """For that call, the record in full. `text` may have only a count."""
    is_behind: bool = False
    """Its call is no longer in the history, as after the host's summary."""

    @property
    def id(self) -> str:
        """The id that its marker shows."""
        return recall_id_in(self.text) or digest_in(self.key)[:ID_LENGTH]

    @property
    def is_refill(self) -> bool:
        """It is no cut: the result only pointed back at a text that was cut, and this is that text."""
        return self.action is Action.SHAPE and self.freed < 0


class Edit(Struct, frozen=True, omit_defaults=True):
    """One change to the outgoing messages. Both positions count from 0, before any edit is applied.

    `shape` and `truncate` replace the call's result with `text` and take its attachments away.
    `remove` takes out the call and its result. `cut_report` replaces the message's text at position `call`.
    The other two concern a whole message.
    """

    action: Action
    message: int
    call: int | None = None
    text: str | None = None


class Restore(Struct, frozen=True, omit_defaults=True):
    """Tells a host that stores cuts to put an original back."""

    id: str
    message: int | None = None
    call: int | None = None
    """Where the text that stands in is now. None if the call was removed."""
    text: str | None = None
    """The original, if the host has kept no copy."""
    reasoning: bool = False
    """The call was folded, and the reasoning of its step comes back with it."""


class Abilities(Struct, frozen=True, kw_only=True):
    recall: bool = False
    """The model can call `jev_recall`."""
    actions: frozenset[Action] = frozenset(Action)
    """The edits that the host and its shim can apply. No other is planned or sent."""
    stores_cuts: bool = False
    """Cuts become part of the host's own history, so only new ones are sent to it."""
    loses_originals: bool = False
    """The host keeps no copy of a result that was cut, so we archive it first."""
    keeps_record: bool = True
    """The shim can read all of the conversation from the host, also after a summary. Otherwise we store it."""
    summarises: bool = True
    """The host writes a summary when the context is full. Otherwise a request that is too large fails."""
    inherits: bool = True
    """A new session that begins like a stored one is its fork, and takes over its cuts."""
    measures_first: bool = False
    """The host adds each step's results to the last request's size, and may summarise, before we see them."""

    @property
    def removes(self) -> bool:
        return Action.REMOVE in self.actions and Action.DROP_MESSAGE in self.actions

    @property
    def drops_reasoning(self) -> bool:
        return Action.DROP_REASONING in self.actions


LAUNCHED_CLIENT = Abilities(keeps_record=False, measures_first=True)
"""Claude Code or Codex behind the proxy."""


class Opinion(NamedTuple):
    """What the judge said about a call."""

    scores: tuple[float, float]
    """`keep_call` and `keep_result`."""
    shift: float
    """What the call's rank among the judge's answers adds to the local estimate, in log odds."""
    length: int
    turn: int
    """The number of messages, and of user turns, when the judge was asked."""
