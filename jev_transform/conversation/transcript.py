"""A host's messages in our neutral form. Nothing here knows a host or a tool's name.

One `Message` is one step: a user's prompt, or a reply together with the results of its calls.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Literal

from msgspec import Struct

CHARS_PER_TOKEN = 4
ATTACHMENT_TOKENS = 1000
CALL_OVERHEAD_TOKENS = 10
SYSTEM_TOKENS = 10_000
"""Assumed for the system prompt and tool list, which no transcript has."""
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
    attachments: int = 0
    media: tuple[Media, ...] = ()
    """The type and size of its attachments, where the host tells them."""
    time: int | None = None
    """When it ran, in milliseconds, if the host keeps that stable across restarts and forks."""
    carries_rules: bool = False
    """The result embeds standing instructions that the host will not send again."""
    cleared: bool = False
    """The host no longer sends this result."""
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
    from_host: bool = False
    """It has the user's role, but the host wrote it: a notification, a reminder or a summary."""
    directory: str = ""
    """The working folder of its calls, if the host tells it."""
    calls: tuple[Call, ...] = ()
    signed: bool = False
    """A provider's signature or item id hangs on some part of it."""
    opaque: bool = False
    """It has content that we do not understand, so it is never dropped."""
    time: int | None = None
    """When it was begun, in milliseconds."""
    model: str = ""
    """Who wrote a reply, spelt like `Model.id`."""
    usage: Usage | None = None


def tokens_in(text: str) -> int:
    """An estimate by bytes, so that scripts with few characters a token are not undercounted."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // CHARS_PER_TOKEN


def attachment_tokens(count: int, media: tuple[Media, ...]) -> int:
    return ATTACHMENT_TOKENS * max(0, count - len(media)) + sum(each.tokens for each in media)


def result_tokens(call: Call) -> int:
    return 0 if call.cleared else tokens_in(call.result) + attachment_tokens(call.attachments, call.media)


def input_tokens(call: Call) -> int:
    return CALL_OVERHEAD_TOKENS + sum(map(tokens_in, strings_in(call.input)))


def prose_tokens(message: Message) -> int:
    """All that a message sends apart from its calls."""
    files = attachment_tokens(0, message.media) if message.media else 0
    return sum(map(tokens_in, message.texts + message.reasoning)) + message.other_tokens + files


def message_tokens(message: Message) -> int:
    return prose_tokens(message) + sum(input_tokens(call) + result_tokens(call) for call in message.calls)


def strings_in(value: object) -> Iterator[str]:
    """Every string inside a JSON value, in order, however deeply it nests."""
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
    """All that a message's author wrote: text, reasoning and tool inputs."""
    inputs = (text for call in message.calls for text in strings_in(call.input))
    return "\n".join([*message.texts, *message.reasoning, *inputs])


def well_formed(text: str) -> str:
    """Replaces half a surrogate pair, which providers reject, with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
