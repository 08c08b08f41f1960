"""A host's messages in our neutral form. Nothing here knows a host or a tool's name.

One `Message` is one step: a user's prompt, or a reply together with the results of its calls.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Literal

from msgspec import Struct

CHARS_PER_TOKEN = 4
USUAL_DENSE_SHARE = 0.17
DENSE_TOKENS = 0.8
_NOT_DENSE = bytes(byte for byte in range(256) if byte not in b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
ATTACHMENT_TOKENS = 1000
CALL_OVERHEAD_TOKENS = 10
SYSTEM_TOKENS = 10_000
"""Assumed for the system prompt and tool list, which no transcript has, until the provider has reported a usage."""
WHOLE_FILE = (1, 1 << 30)
UNKNOWN_SPAN = (0, 0)
DOCUMENT_BYTES_PER_TOKEN = 20
LARGEST_DOCUMENT_TOKENS = 60_000
"""Rough figures for a PDF, which hold only until the provider has reported the next usage."""


class Kind(StrEnum):
    READ = "read"
    SEARCH = "search"
    WEB = "web"
    COMMAND = "command"
    EDIT = "edit"
    TODO = "todo"
    SKILL = "skill"
    SUBAGENT = "subagent"
    QUESTION = "question"
    OTHER = "other"


ONLY_READS = (Kind.READ, Kind.SEARCH, Kind.WEB)
"""The kinds of call that have no side effects."""


class Status(StrEnum):
    RUNNING = "running"
    OK = "ok"
    FAILED = "failed"


class Media(Struct, frozen=True):
    """An image, a PDF or another file that is sent with a message or a result."""

    mime: str = ""
    size: int = 0
    """The bytes that it takes in a request, which is the length of its base64. Zero means unknown."""
    digest: str = ""
    """A hash of its content or address, where we get to see that."""

    @property
    def is_image(self) -> bool:
        return not self.mime or self.mime.startswith("image")

    @property
    def tokens(self) -> int:
        """Providers scale images down, so only a document's cost grows with its size."""
        if self.mime.startswith("text/"):
            return self.size // CHARS_PER_TOKEN
        size = 0 if self.is_image else min(self.size // DOCUMENT_BYTES_PER_TOKEN, LARGEST_DOCUMENT_TOKENS)
        return max(ATTACHMENT_TOKENS, size)


class Call(Struct, frozen=True, kw_only=True):
    """One tool call with its result. `calls.make_call` fills in what the input implies."""

    tool: str
    kind: Kind
    input: Mapping[str, object]
    status: Status
    result: str = ""
    id: str = ""
    """The provider's id for the call, where the format keeps it. Some providers give every call the same one."""
    attachments: int = 0
    media: tuple[Media, ...] = ()
    """The type and size of its attachments, where the host tells them."""
    time: int | None = None
    """When it ran, in milliseconds, if the host keeps that stable across restarts and forks."""
    carries_rules: bool = False
    """The result embeds standing instructions that the host will not send again."""
    cleared: bool = False
    """The host no longer sends this result."""
    opaque: bool = False
    """The result has a block that we do not know. That stays, and so does the call."""
    paths: tuple[str, ...] = ()
    span: tuple[int, int] = WHOLE_FILE
    """The first and last line that a read returned."""
    to_end: bool = False
    """As far as we can tell, the file ends with that line."""
    numbered: tuple[int, int] = (0, 0)
    """The offsets in the result between which there is nothing but the file's lines, each with its number."""
    folder: str = ""
    """The working folder that the call names. `paths` are already joined to it."""
    command: str = ""
    replaced: str = ""
    """The existing text that an edit had to quote."""
    inner: tuple["Call", ...] = ()
    """For a script that calls other tools, the calls that are written out in it."""

    @property
    def is_whole_file(self) -> bool:
        return self.span[0] == 1 and self.to_end

    @property
    def images(self) -> int:
        return self.attachments - sum(not each.is_image for each in self.media)


class Usage(Struct, frozen=True, kw_only=True):
    """What the provider reported for the request that produced a reply."""

    prompt: int
    """All input tokens, cached or not."""
    cached: int = 0
    output: int = 0
    """With the reasoning."""
    cache_life_s: int = 0
    """The life of what this request wrote to the cache, if the provider says."""


class Message(Struct, frozen=True, kw_only=True):
    role: Literal["user", "assistant"]
    texts: tuple[str, ...] = ()
    reasoning: tuple[str, ...] = ()
    """One entry a block, even where its text is hidden."""
    files: tuple[str, ...] = ()
    """Names of attached files."""
    media: tuple[Media, ...] = ()
    """The type and size of those files, where the host tells them."""
    other_tokens: int = 0
    """The size of whatever else it sends, such as the result of a tool that the provider ran itself."""
    sealed_tokens: int = 0
    """A guess at the size of its encrypted reasoning, which serves until the usage shows it."""
    replaces_earlier: bool = False
    """It holds the provider's own summary, so the model gets none of the messages before it."""
    from_host: bool = False
    """It has the user's role, but the host wrote it: a notification, a reminder or a summary."""
    reports: tuple[int, ...] = ()
    """Which of its texts are reports that the host delivers, such as a subagent's."""
    directory: str = ""
    """The working folder of its calls, if the host tells it."""
    calls: tuple[Call, ...] = ()
    signed: bool = False
    """A provider's signature or item id hangs on some part of it."""
    signatures: str = ""
    """Those of its reasoning, where we get to see them. They tell apart blocks that have no text."""
    is_answered_late: bool = False
    """One of its results came after a later reply."""
    holds_late_result: bool = False
    """Such a result of an earlier step came together with its own."""
    follows_system: bool = False
    """A system message stands just before it, in the middle of the history."""
    reasoning_needs_calls: bool = False
    """Its reasoning is an item of OpenAI's Responses API, which is refused without the call that it led to."""
    opaque: bool = False
    """It has content that we do not understand, so it is never dropped."""
    time: int | None = None
    """When it was begun, in milliseconds."""
    model: str = ""
    """Who wrote a reply, spelt like `Model.id`."""
    usage: Usage | None = None


def tokens_in(text: str) -> int:
    """Estimates the tokens in a text. `Meter` learns what the provider counts for each of these.

    It goes by bytes, so that scripts with few characters a token are not undercounted. Digits and capitals beyond their
    usual share count extra: tables of figures, hashes and base64 take three times the tokens of prose.
    """
    data = text.encode(errors="replace")
    dense = len(data.translate(None, _NOT_DENSE))
    return len(data) // CHARS_PER_TOKEN + int(DENSE_TOKENS * max(0, dense - USUAL_DENSE_SHARE * len(data)))


def attachment_tokens(count: int, media: tuple[Media, ...]) -> int:
    return ATTACHMENT_TOKENS * max(0, count - len(media)) + sum(each.tokens for each in media)


def result_tokens(call: Call) -> int:
    return 0 if call.cleared else tokens_in(call.result) + attachment_tokens(call.attachments, call.media)


def input_tokens(call: Call) -> int:
    return CALL_OVERHEAD_TOKENS + sum(map(tokens_in, strings_in(call.input)))


def is_by_user(message: Message) -> bool:
    """Tells whether the user wrote a message, and not the host in the user's role."""
    return message.role == "user" and not message.from_host


def prose_tokens(message: Message) -> int:
    """Returns the size of all that a message sends apart from its calls."""
    files = attachment_tokens(0, message.media) if message.media else 0
    return sum(map(tokens_in, message.texts + message.reasoning)) + message.other_tokens + message.sealed_tokens + files


def strings_in(value: object) -> Iterator[str]:
    """Returns every string inside a JSON value, in order, however deeply it nests."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending.extend(reversed(item.values()))
        elif isinstance(item, list):
            pending.extend(reversed(item))


def written_in(message: Message) -> str:
    """Returns all that a message's author wrote: text, reasoning and tool inputs."""
    inputs = (text for call in message.calls for text in strings_in(call.input))
    return "\n".join([*message.texts, *message.reasoning, *inputs])


def well_formed(text: str) -> str:
    """Replaces half a surrogate pair, which providers reject, with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
