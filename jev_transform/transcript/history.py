"""A transcript with each call's identity and size worked out once, as its message arrives."""

import hashlib
import json
import re
from collections import Counter
from itertools import accumulate, islice
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.privacy.masking import masked, values_to_show
from jev_transform.transcript.markers import (
    FOLDED,
    ID_LENGTH,
    RECALL_TOOL,
    is_marked,
    marker_of,
    missing_in,
    page_in,
    parse_id,
    recall_id_in,
)
from jev_transform.transcript.messages import (
    CHARS_PER_TOKEN,
    UNKNOWN_SPAN,
    Call,
    Kind,
    Message,
    Status,
    input_tokens,
    prose_tokens,
    result_tokens,
    tokens_in,
    well_formed,
)
from jev_transform.transcript.paths import resolved
from jev_transform.transcript.spans import returned_by_tool

TITLE_CHARS = 120
MASKED_CHARS = 1000

_CHANGE_OF_FOLDER = re.compile(r"""\A(?:cd|Set-Location) (?:"[^"]*"|'[^']*'|[^\s;&]+) ?(?:&&|;|\n)\s*(?=\S)""")
_PART_OF_A_WORD = re.compile(r"\A[^ /]* ?")
_SORTED_JSON = json.JSONEncoder(sort_keys=True, default=str)


class Entry:
    """One call in its place. Its `key` comes from all of its content, with its time or else its id."""

    __slots__ = (
        *("call", "digest", "directory", "id", "input_tokens", "key", "marked", "message", "paths", "place"),
        *("old_key", "recalls", "tokens", "turn", "untouchable"),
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
        self.untouchable = (
            call.status is Status.RUNNING or call.cleared or self.marked or (call.opaque and not call.result)
        )
        """It is in flight, already cut in the host's own history, or has nothing that we understand."""
        plain = text_digest(call)
        self.digest = _with_attachments(plain, call)
        self.old_key = _key(plain, call.time, seen)
        """The key that release 0.1.0 gave it, which did not tell look-alikes apart."""
        is_plain = self.digest == plain and not call.id
        self.key = self.old_key if is_plain else _key(f"{self.digest}~{_digest(call.id)[:8]}", call.time, seen)
        self.id = (self.marked and recall_id_in(call.result)) or self.digest[:ID_LENGTH]
        """What `jev_recall` knows it by. A result that the host stores as cut has the id of its original."""
        self.recalls: Entry | None = None
        """For a call of `jev_recall`, the call that it brought back."""

    @property
    def carries_record(self) -> bool:
        """The host has stored the record of a fold as its result."""
        return self.marked and FOLDED in marker_of(self.call.result)

    def take_the_place_of(self, original: "Entry") -> None:
        """Makes a recalled result count as the call that it brings back, so that the same rules protect it."""
        self.recalls, self.paths, call = original.recalls or original, original.paths, original.call
        is_whole = page_in(self.call.result)[1] == 1
        span, to_end = (call.span, call.to_end) if is_whole else returned_by_tool(self.call.result, UNKNOWN_SPAN)[:2]
        kind = Kind.READ if call.kind in (Kind.EDIT, Kind.TODO) else call.kind
        self.call = replace(self.call, kind=kind, paths=call.paths, span=span, to_end=to_end, command=call.command)


class Report(NamedTuple):
    """A text that the host has put into a user message."""

    key: str
    message: int
    place: int
    text: str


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
        self.reports: dict[int, list[Report]] = {}
        self.places: dict[str, int] = {}
        """The message of each call, block of reasoning and report, by its key."""
        self.new_keys: dict[str, str] = {}
        """The key of each call or block of reasoning, by the different one that release 0.1.0 gave it."""
        self.sizes: list[int] = []
        self.reasoning_sizes: dict[int, int] = {}
        """The size of each message, and the part of it that is reasoning. `Meter` corrects both from the usage."""
        self.readable_reasoning: dict[int, int] = {}
        """The size of the reasoning's text alone."""
        self.starts: list[int] = []
        """The tokens before each message."""
        self.live_from = 0
        """The first message that the model still gets. Those before it are behind the provider's own summary."""
        self.tokens = 0
        self.hidden = 0
        """Tokens that the markers in the host's own history stand for."""
        self.turn = 0
        self.last_prompt = 0
        """The message that began the current turn. A prompt at index 0 counts as 1, since 0 means no prompt yet."""
        self.last_reply: int | None = None
        self.replies = self.resent = 0
        """The number of requests so far, and the sizes of their histories added up."""
        self._lineage: list[str] = []
        self._seen: Counter[str] = Counter()

    def unpinned(self, preserve_recent: int) -> range:
        """Returns the messages that may be cut: all but the first and the newest."""
        first = max(1, self.live_from)
        return range(first, max(first, len(self.messages) - preserve_recent))

    def append(self, message: Message) -> None:
        index = len(self.messages)
        for media in message.media:
            self.prompt_images += media.is_image
            self.prompt_bytes += media.size
        if message.role == "user":
            # Claude Code writes one prompt as several messages, and its own notes in the user's role.
            is_prompt = not message.from_host and (self.last_reply or 0) >= self.last_prompt
            self.turn, self.last_prompt = (self.turn + 1, index or 1) if is_prompt else (self.turn, self.last_prompt)
        else:
            self.last_reply = index
            self.replies += 1
            self.resent += self.tokens - (self.starts[self.live_from] if self.starts else 0)
        self.live_from = index if message.replaces_earlier else self.live_from
        self.directory = message.directory or self.directory
        entries = [
            Entry(call, index, at, self.turn, self.directory, self._seen) for at, call in enumerate(message.calls)
        ]
        size = prose_tokens(message)
        for entry in entries:
            self._add(entry)
            size += entry.tokens + entry.input_tokens
        if message.reasoning:
            self.reasoning_keys[index] = self._reasoning_key(message)
            self.readable_reasoning[index] = sum(map(tokens_in, message.reasoning))
            self.reasoning_sizes[index] = self.readable_reasoning[index] + message.sealed_tokens
            self.places[self.reasoning_keys[index]] = index
        for place in message.reports:
            key = _key(f"{said_digest(message)}~{place}", message.time, self._seen)
            self.reports.setdefault(index, []).append(Report(key, index, place, message.texts[place]))
            self.places[key] = index
        self.messages.append(message)
        self.by_message.append(entries)
        self.sizes.append(size)
        self.starts.append(self.tokens)
        self.tokens += size
        self.hidden += sum(missing_in(entry.call.result) for entry in entries if entry.marked) // CHARS_PER_TOKEN

    def recount(self, first: int) -> None:
        """Adds the sizes up again, after those from this message on have been corrected."""
        *self.starts[first:], self.tokens = accumulate(self.sizes[first:], initial=self.starts[first])

    def lineage(self) -> list[str]:
        """Returns for each message a hash of it and all before it. Sessions share one only if they began alike."""
        for index in range(len(self._lineage), len(self.messages)):
            message = self.messages[index]
            # Hosts add passing reminders to a prompt's text, so its time is the steadier name.
            own = message.texts if message.time is None else (str(message.time),)
            self._lineage.append(
                _digest(*self._lineage[-1:], *own, *(entry.old_key for entry in self.by_message[index]))
            )
        return self._lineage

    def keys(self) -> list[str]:
        """Returns the key of all that can be cut."""
        return [*self.places, *self.new_keys]

    def origin(self) -> str:
        """Returns a hash of the history up to its first call, with that call's id. It is empty until there is one."""
        first = next((entry for entry in self.entries if entry.call.status is not Status.RUNNING), None)
        return _digest(self.lineage()[first.message], first.call.id) if first else ""

    def next_call(self, message: int) -> str:
        """Returns a hash of the first call after this message, which tells it from a twin that has the same id."""
        later = (entries[0].call for entries in islice(self.by_message, message + 1, None) if entries)
        return _digest(call.tool, _SORTED_JSON.encode(call.input))[:8] if (call := next(later, None)) else ""

    def _reasoning_key(self, message: Message) -> str:
        name = f"reasoning-{reasoning_digest(message)}"
        key = _key(name, message.time, self._seen)
        if message.time is None:
            calls = (f"{call.id} {_SORTED_JSON.encode(call.input)}" for call in message.calls)
            self.new_keys[key] = _key(f"{name}~{_digest(message.signatures, *calls)[:8]}", None, self._seen)
        return self.new_keys.get(key, key)

    def _add(self, entry: Entry) -> None:
        call = entry.call
        if call.tool.endswith(RECALL_TOOL) and call.status is Status.OK:
            wanted = parse_id(str(call.input.get("query")))
            original = self.by_id.get(wanted[0]) if wanted else None
            if original and not original.carries_record and _brings_back(entry, original):
                entry.take_the_place_of(original)
        self.entries.append(entry)
        self.by_key[entry.key], self.places[entry.key], self.by_id[entry.id] = entry, entry.message, entry
        if entry.old_key != entry.key:
            self.new_keys[entry.old_key] = entry.key
        self.by_id.setdefault(entry.old_key[:ID_LENGTH], entry)
        if entry.marked:
            self.marked.append(entry)
        elif call.attachments and not call.cleared:
            self.with_attachments.append(entry)


def _brings_back(recall: Entry, original: Entry) -> bool:
    """A recall can also answer that the original is gone, or that there is no such page."""
    text, start = recall.call.result, original.call.result[:40].partition("\n")[0].partition("[jev:")[0]
    return recall.marked or page_in(text)[1] > 1 or (start.strip() in text and "stored history" not in text[:100])


def digest_of(call: Call) -> str:
    """Returns a hash of the call's content. Ledgers and markers store it, so it must never change."""
    return _with_attachments(text_digest(call), call)


def text_digest(call: Call) -> str:
    """Returns that hash without the attachments, as release 0.1.0 stored it."""
    return _digest(call.tool, _SORTED_JSON.encode(call.input), call.result)


def _with_attachments(digest: str, call: Call) -> str:
    """A shim sends no file's content, so there the time of the call tells two screenshots apart."""
    return _digest(digest, *(each.digest or str(call.time) for each in call.media)) if call.media else digest


def reasoning_digest(message: Message) -> str:
    """Returns a hash of a reply's reasoning. Ledgers store it, so it must never change."""
    return _digest(*message.reasoning, *message.texts, *(call.tool for call in message.calls))


def said_digest(message: Message) -> str:
    """Returns a hash of a message's texts. Ledgers store it, so it must never change."""
    return hashlib.sha256("\0".join([message.role, *message.texts]).encode(errors="replace")).hexdigest()[:32]


def digest_in(key: str) -> str:
    return key.removeprefix("reasoning-").partition("#")[0].partition("@")[0].partition("~")[0]


def title_of(call: Call) -> str:
    """Returns the tool, with its file or command. Secrets are masked first, while their names are still there."""
    if call.paths and call.kind in (Kind.READ, Kind.EDIT) and not call.command:
        return well_formed(" ".join([call.tool, *call.paths[0][-TITLE_CHARS:].split()]))
    command = _CHANGE_OF_FOLDER.sub("", call.command)
    subject = " ".join(masked((command or " ".join(values_to_show(call.input)))[:MASKED_CHARS]).split())
    if len(subject) > TITLE_CHARS:
        # Commands often differ only at their end. The user's own keys are masked only when a title is shown, and a
        # part of one would not be recognised, so words stay whole.
        start = subject[: 2 * TITLE_CHARS // 3]
        end = subject[-TITLE_CHARS // 3 :] if 0 < len(command) < MASKED_CHARS else ""
        subject = f"{start.rpartition(' ')[0] or start} ... {_PART_OF_A_WORD.sub('', end)}"
    return well_formed(f"{call.tool} {subject}".strip())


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
