"""What is decided: verdicts, the cuts that the ledger stores, and the edits that a shim applies."""

from enum import StrEnum

from msgspec import Struct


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


class Edit(Struct, frozen=True, omit_defaults=True):
    """One change to the outgoing messages. Both positions count from 0, before any edit is applied.

    `shape` and `truncate` replace the call's result with `text` and take its attachments away.
    `remove` takes out the call and its result. The other two concern a whole message.
    """

    action: Action
    message: int
    call: int | None = None
    text: str | None = None
