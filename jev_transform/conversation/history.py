"""A transcript with each call's identity and size worked out once, as its message arrives."""

import hashlib
import json
from collections import Counter

from msgspec.structs import replace

from jev_transform.conversation.markers import (
    ID_LENGTH,
    RECALL_TOOL,
    is_marked,
    missing_in,
    page_in,
    parse_id,
    recall_id_in,
)
from jev_transform.conversation.paths import resolved
from jev_transform.conversation.spans import returned_by_tool
from jev_transform.conversation.transcript import (
    ATTACHMENT_TOKENS,
    CHARS_PER_TOKEN,
    SYSTEM_TOKENS,
    UNKNOWN_SPAN,
    Call,
    Kind,
    Message,
    Status,
    input_tokens,
    prose_tokens,
    result_tokens,
    strings_in,
    well_formed,
)

TITLE_CHARS = 120

_SORTED_JSON = json.JSONEncoder(sort_keys=True, default=str)


class Entry:
    """One call in its place. Call ids repeat and part ids change in a fork, so `key` uses neither."""

    __slots__ = (
        *("call", "digest", "directory", "id", "input_tokens", "key", "marked", "message", "paths", "place"),
        *("recalls", "tokens", "turn", "untouchable"),
    )

    def __init__(self, call: Call, message: int, place: int, turn: int, directory: str, seen: Counter[str]) -> None:
        self.call = call
        self.message = message
        self.place = place
        self.turn = turn
        self.directory = directory
        self.paths = tuple(resolved(path, directory) for path in call.paths)
        self.tokens = result_tokens(call)
        self.input_tokens = input_tokens(call)
        self.marked = is_marked(call.result)
        self.untouchable = call.status is Status.RUNNING or call.cleared or self.marked
        """It is in flight, or already cut in the host's own history."""
        self.digest = digest_of(call)
        self.key = _key(self.digest, call.time, seen)
        self.id = (self.marked and recall_id_in(call.result)) or self.digest[:ID_LENGTH]
        """What `jev_recall` knows it by. A result that the host stores as cut has the id of its original."""
        self.recalls: Entry | None = None
        """For a call of `jev_recall`, the call that it brought back."""

    def take_the_place_of(self, original: "Entry") -> None:
        """A recalled result counts as the call that it brings back, so that the same rules protect it."""
        self.recalls, self.paths, call = original.recalls or original, original.paths, original.call
        is_whole = page_in(self.call.result)[1] == 1
        span, to_end = (call.span, call.to_end) if is_whole else returned_by_tool(self.call.result, UNKNOWN_SPAN)[:2]
        kind = Kind.READ if call.kind in (Kind.EDIT, Kind.TODO) else call.kind
        self.call = replace(self.call, kind=kind, paths=call.paths, span=span, to_end=to_end, command=call.command)


class History:
    """Only ever grows. When a message changes, its session starts a new one."""

    def __init__(self, directory: str = "") -> None:
        self.directory = directory
        """The working folder of the newest message that names one, or else the project's."""
        self.messages: list[Message] = []
        self.entries: list[Entry] = []
        self.by_key: dict[str, Entry] = {}
        self.by_id: dict[str, Entry] = {}
        """The newest call with each marker id. Where the host stores cuts, that can be the cut call."""
        self.marked: list[Entry] = []
        self.with_attachments: list[Entry] = []
        self.prompt_images = self.prompt_bytes = 0
        """The user's own attachments, which are never cut."""
        self.by_message: list[list[Entry]] = []
        self.reasoning_keys: dict[int, str] = {}
        self.starts: list[int] = []
        """The tokens before each message."""
        self.tokens = 0
        self.hidden = 0
        """Tokens that the markers in the host's own history stand for."""
        self.turn = 0
        self.last_prompt = 0
        """The message that began the current turn. A prompt at index 0 counts as 1, since 0 means no prompt yet."""
        self.last_reply: int | None = None
        self.last_report: int | None = None
        """The last reply whose usage is about this history, and not the one before a summary."""
        self.resent = 0
        """The sizes of all requests so far, added up."""
        self._lineage: list[str] = []
        self._newest_time = 0
        self._seen: Counter[str] = Counter()

    def unpinned(self, preserve_recent: int) -> range:
        """The messages that may be cut: all but the first and the newest."""
        return range(1, max(1, len(self.messages) - preserve_recent))

    def messages_with(self, keys: set[str]) -> set[int]:
        """The messages that hold a call or reasoning with one of these keys."""
        of_calls = {self.by_key[key].message for key in keys if key in self.by_key}
        return of_calls | {index for index, key in self.reasoning_keys.items() if key in keys}

    def append(self, message: Message) -> None:
        index = len(self.messages)
        self._size_attachments(message)
        self.prompt_images += sum(each.is_image for each in message.media)
        self.prompt_bytes += sum(each.size for each in message.media)
        if message.role == "user":
            # Claude Code writes one prompt as several messages, and its own notes in the user's role.
            is_prompt = not message.from_host and (self.last_reply or 0) >= self.last_prompt
            self.turn, self.last_prompt = (self.turn + 1, index or 1) if is_prompt else (self.turn, self.last_prompt)
        else:
            self.last_reply = index
            self.resent += SYSTEM_TOKENS + self.tokens
        if message.time is None or message.time >= self._newest_time:
            self._newest_time = message.time or 0
            self.last_report = index if message.usage else self.last_report
        self.directory = message.directory or self.directory
        entries = [
            Entry(call, index, at, self.turn, self.directory, self._seen) for at, call in enumerate(message.calls)
        ]
        for entry in entries:
            self._link(entry)
        if message.reasoning:
            self.reasoning_keys[index] = _key(f"reasoning-{reasoning_digest(message)}", message.time, self._seen)
        size = prose_tokens(message) + sum(entry.tokens + entry.input_tokens for entry in entries)
        self.messages.append(message)
        self.entries += entries
        self.by_key.update((entry.key, entry) for entry in entries)
        self.by_message.append(entries)
        self.starts.append(self.tokens)
        self.tokens += size
        self.hidden += sum(missing_in(entry.call.result) for entry in entries if entry.marked) // CHARS_PER_TOKEN

    def lineage(self) -> list[str]:
        """For each message, a hash of it and all before it. Two sessions share one only if they began alike."""
        for index in range(len(self._lineage), len(self.messages)):
            message = self.messages[index]
            # Hosts add passing reminders to a prompt's text, so its time is the steadier name.
            own = message.texts if message.time is None else (str(message.time),)
            self._lineage.append(_digest(*self._lineage[-1:], *own, *(entry.key for entry in self.by_message[index])))
        return self._lineage

    def _link(self, entry: Entry) -> None:
        call = entry.call
        if call.tool.endswith(RECALL_TOOL) and call.status is Status.OK:
            wanted = parse_id(str(call.input.get("query")))
            original = self.by_id.get(wanted[0]) if wanted else None
            if original and _brings_back(entry, original):
                entry.take_the_place_of(original)
        self.by_id[entry.id] = entry
        if entry.marked:
            self.marked.append(entry)
        elif call.attachments and not call.cleared:
            self.with_attachments.append(entry)

    def _size_attachments(self, reply: Message) -> None:
        """Only the provider knows what a PDF costs. The jump in the usage that it reports for this reply tells us."""
        at = self.last_reply
        before = None if at is None else self.messages[at].usage
        if at is None or not (before and reply.usage and self.with_attachments[-1:]):
            return
        if not (
            entries := [entry for entry in self.by_message[at] if entry.call.attachments and not entry.untouchable]
        ):
            return
        jump = reply.usage.prompt - before.prompt
        share = (jump - max(0, before.output) - sum(entry.tokens for entry in self.by_message[at])) // len(entries)
        share -= (self.tokens - self.starts[at + 1]) // len(entries) if at + 1 < len(self.starts) else 0
        for entry in entries:
            has_document = any(not each.is_image for each in entry.call.media)
            # A cut between the two requests makes the jump too small, so only a guess from bytes is ever lowered.
            if share > ATTACHMENT_TOKENS or (share < 0 < jump and has_document):
                change = max(share, ATTACHMENT_TOKENS - entry.tokens)
                entry.tokens += change
                self.tokens += change
                self.starts[at + 1 :] = [start + change for start in self.starts[at + 1 :]]


def _brings_back(recall: Entry, original: Entry) -> bool:
    """A recall can also answer that the original is gone, or that there is no such page."""
    text, start = recall.call.result, original.call.result[:40].partition("\n")[0].partition("[jev:")[0]
    return recall.marked or page_in(text)[1] > 1 or (start.strip() in text and "stored history" not in text[:100])


def digest_of(call: Call) -> str:
    """Stored in ledgers and markers: it must never change."""
    return _digest(call.tool, _SORTED_JSON.encode(call.input), call.result)


def reasoning_digest(message: Message) -> str:
    """Stored in ledgers: it must never change."""
    return _digest(*message.reasoning, *message.texts, *(call.tool for call in message.calls))


def digest_in(key: str) -> str:
    return key.removeprefix("reasoning-").partition("#")[0].partition("@")[0]


def title_of(call: Call) -> str:
    """The tool, with its file or command."""
    named = call.paths[0][-TITLE_CHARS:] if call.paths and call.kind in (Kind.READ, Kind.EDIT) else ""
    subject = call.command or named or " ".join(text[: TITLE_CHARS + 1] for text in strings_in(call.input))
    words = subject[:TITLE_CHARS].split()
    # A title is masked only when it is shown, and the start of a secret would no longer be recognised.
    if len(subject) > TITLE_CHARS and len(words) > 1:
        words[-1] = "..."
    return well_formed(" ".join([call.tool, *words]))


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
