"""Keeps the worker's copy of a session's messages in step with the shim's, by the changes alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Raw

from bridge.hosts import Host
from bridge.hosts.reading import check_depth
from bridge.worker import frames
from jev_transform.sessions.cuts import Edit
from jev_transform.transcript.messages import Message


@dataclass
class LastAnswer:
    """The last `prune` that was answered with edits, on which the shim's next one builds."""

    id: int = 0
    edits: list[Edit] | None = None


def read_messages(host: Host, raws: Iterable[Raw]) -> list[Message]:
    messages = [host.read_message(raw) for raw in raws]
    check_depth((call.input for message in messages for call in message.calls), "A tool's input")
    return messages


def with_changes(host: Host, known: list[Message], frame: frames.Prune) -> list[Message] | None:
    """Returns the history that the frame describes, or None if it builds on messages that we do not have."""
    messages = known[: frame.length if frame.base else 0]
    for (index, _), message in zip(frame.changed, read_messages(host, (raw for _, raw in frame.changed)), strict=True):
        if not 0 <= index <= len(messages):
            return None
        messages[index : index + 1] = [message]
    return messages if len(messages) == frame.length else None
