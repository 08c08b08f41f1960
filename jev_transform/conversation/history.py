"""A transcript with each call's identity and size worked out once, as its message arrives."""

import hashlib
import json
from collections import Counter

from jev_transform.conversation.markers import is_marked, missing_in
from jev_transform.conversation.transcript import (
    CHARS_PER_TOKEN,
    SYSTEM_TOKENS,
    Call,
    Message,
    Status,
    input_tokens,
    prose_tokens,
    result_tokens,
    strings_in,
    well_formed,
)

TITLE_CHARS = 120


class Entry:
    """One call in its place. Call ids repeat and part ids change in a fork, so `key` uses neither."""

    __slots__ = ("call", "digest", "input_tokens", "key", "marked", "message", "place", "tokens", "turn")

    def __init__(self, call: Call, message: int, place: int, turn: int, seen: Counter[str]) -> None:
        self.call = call
        self.message = message
        self.place = place
        self.turn = turn
        self.tokens = result_tokens(call)
        self.input_tokens = input_tokens(call)
        self.marked = is_marked(call.result)
        self.digest = digest_of(call)
        self.key = _key(self.digest, call.time, seen)

    @property
    def untouchable(self) -> bool:
        """In flight, or already cut in the host's own history."""
        return self.call.status is Status.RUNNING or self.call.cleared or self.marked


class History:
    """Only ever grows. When a message changes, its session starts a new one."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.entries: list[Entry] = []
        self.by_key: dict[str, Entry] = {}
        self.by_message: list[list[Entry]] = []
        self.reasoning_keys: dict[int, str] = {}
        self.starts: list[int] = []
        """The tokens before each message."""
        self.tokens = 0
        self.hidden = 0
        """Tokens that the markers in the host's own history stand for."""
        self.turn = 0
        self.last_reply: int | None = None
        self.last_report: int | None = None
        """The last reply whose usage is about this history, and not the one before a summary."""
        self.resent = 0
        """The sizes of all requests so far, added up."""
        self._newest_time = 0
        self._seen: Counter[str] = Counter()

    def unpinned(self, preserve_recent: int) -> range:
        """The messages that may be cut: all but the first and the newest."""
        return range(1, max(1, len(self.messages) - preserve_recent))

    def append(self, message: Message) -> None:
        index = len(self.messages)
        if message.role == "user":
            self.turn += 1
        else:
            self.last_reply = index
            self.resent += SYSTEM_TOKENS + self.tokens
        if message.time is None or message.time >= self._newest_time:
            self._newest_time = message.time or 0
            self.last_report = index if message.usage else self.last_report
        entries = [Entry(call, index, at, self.turn, self._seen) for at, call in enumerate(message.calls)]
        if message.reasoning:
            digest = _digest(*message.reasoning, *message.texts, *(entry.call.tool for entry in entries))
            self.reasoning_keys[index] = _key(f"reasoning-{digest}", message.time, self._seen)
        size = prose_tokens(message) + sum(entry.tokens + entry.input_tokens for entry in entries)
        self.messages.append(message)
        self.entries += entries
        self.by_key.update((entry.key, entry) for entry in entries)
        self.by_message.append(entries)
        self.starts.append(self.tokens)
        self.tokens += size
        self.hidden += sum(missing_in(entry.call.result) for entry in entries) // CHARS_PER_TOKEN


def digest_of(call: Call) -> str:
    """Stored in ledgers and markers: it must never change."""
    return _digest(call.tool, json.dumps(call.input, sort_keys=True, default=str), call.result)


def digest_in(key: str) -> str:
    return key.partition("#")[0].partition("@")[0]


def title_of(call: Call) -> str:
    subject = call.command or " ".join(text[:TITLE_CHARS] for text in strings_in(call.input))
    return well_formed(" ".join([call.tool, *subject[:TITLE_CHARS].split()]))


def _digest(*texts: str) -> str:
    hasher = hashlib.sha256()
    for text in texts:
        hasher.update(text.encode(errors="surrogatepass"))
        hasher.update(b"\0")
    return hasher.hexdigest()[:32]


def _key(digest: str, time: int | None, seen: Counter[str]) -> str:
    name = digest if time is None else f"{digest}@{time}"
    seen[name] += 1
    return f"{name}#{seen[name]}"
