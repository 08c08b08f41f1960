"""Leaves old tool output out of a conversation, and keeps what the model still needs.

The names in `__all__` are the public interface; docs/library.md describes them. All else may change.
"""

from typing import TYPE_CHECKING

from jev_transform.errors import CompactionError, InputError, SettingsError
from jev_transform.judges import Candidate, Judge, Score
from jev_transform.transcript.messages import Message

if TYPE_CHECKING:
    from jev_transform.library.compactor import Compaction, Compactor, compact_messages, compact_messages_async

__all__ = [
    "Candidate",
    "Compaction",
    "CompactionError",
    "Compactor",
    "InputError",
    "Judge",
    "Message",
    "Score",
    "SettingsError",
    "compact_messages",
    "compact_messages_async",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads the library at its first use: the worker imports this package too, and never needs it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from jev_transform.library import compactor

        return getattr(compactor, name)
