"""What is decided: verdicts, the cuts that the ledger stores, and the edits that a shim applies."""

from enum import IntEnum, StrEnum

from msgspec import Struct

from jev_transform.conversation.history import digest_in
from jev_transform.conversation.markers import ID_LENGTH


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
    RESTORE = "restore"
    """Only for a host that stores cuts. Elsewhere a restored result is simply no longer edited."""


class Standing(IntEnum):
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
    title: str = ""
    """The tool, with its file or command. It is not masked."""
    paths: tuple[str, ...] = ()
    distance: int = 0
    """How far its message was from the end of the history when it was first cut. Zero means unknown."""
    lineage: str = ""
    """A hash of the conversation up to its message."""
    standing: Standing = Standing.CUT

    @property
    def id(self) -> str:
        """The id that its marker shows."""
        return digest_in(self.key)[:ID_LENGTH]


class Edit(Struct, frozen=True, omit_defaults=True):
    """One change to the outgoing messages. Both positions count from 0, before any edit is applied.

    `shape` and `truncate` replace the call's result with `text` and take its attachments away.
    `remove` takes out the call and its result. The other two concern a whole message.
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
