"""What a shim and its worker say to each other: one JSON object a line, tagged by `type`.

A worker speaks one protocol. To a shim of another it answers only that it is switched off, with a warning.
"""

import re

import msgspec
from msgspec import Raw, Struct

from bridge.hosts.reading import too_deep
from jev_transform.errors import InputError
from jev_transform.log import Level
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Edit, Restore

RELEASE = "0.3.0"
"""`make shim` copies the version here and into the shims."""
PROTOCOL = 3
"""Raised with every change to the frames. `make shim` copies it into the shims."""
LARGEST_FRAME = 256 * 2**20


class Frame(Struct, tag_field="type", tag=str.lower, kw_only=True):
    id: int = 0
    """Chosen by the shim and repeated in the reply."""


# From the shim.


class Hello(Frame):
    protocol: int
    host: str
    """Which module of `bridge.hosts` reads its messages."""
    version: str = ""
    directory: str = ""
    recall: bool = False
    """The model is offered `jev_recall`."""
    installed: bool = False
    """`jev-compaction install` wrote this shim, and so opencode has our panel too."""
    release: str = ""
    settings: Raw = Raw(b"null")
    """Our settings in the host's own form, which `Host.read_settings` reads."""


class Configure(Frame, tag="settings"):
    """Replaces the `settings` of the hello. The answer is `ready`."""

    settings: Raw = Raw(b"null")


class Prune(Frame):
    """The history is `length` messages long; `changed` has those that differ from frame `base`."""

    session: str
    length: int
    changed: list[tuple[int, Raw]]
    base: int = 0
    """The id of this session's last answered `prune`, or 0 when `changed` is everything."""
    now: int | None = None
    model: Raw = Raw(b"null")
    """The host's own record of the model."""
    used: int | None = None
    """The host's count of the coming request's tokens, if it keeps one."""
    trigger: Trigger = Trigger.REQUEST
    dry_run: bool = False
    """Decide and report, but store nothing."""
    only_if_full: bool = False
    """No request follows. Unless `used` is over the model's limit, the answer is an empty `text`."""
    recall: bool | None = None
    """This agent is offered `jev_recall`. Without it, the hello's word stands."""
    title: str = ""
    parent: str = ""
    """The session that started this one, if it is a subagent's."""
    directory: str = ""
    """The session's folder, where that differs from the hello's."""


class Guard(Frame):
    """The host is about to run this call. The answer is `text`: the refusal, or nothing if the call may run."""

    session: str
    tool: str
    input: object = None
    messages: list[Raw] = []
    """The history of the last request. A shim sends it only after a `resend`."""
    directory: str = ""
    recall: bool | None = None


class Recall(Frame):
    session: str
    query: str
    messages: list[Raw] = []
    """The session's history as the host stores it, with the originals."""


class Forget(Frame):
    session: str


class Command(Frame):
    """A slash command inside a host. `bridge.reports.slash` has the names."""

    name: str
    session: str = ""
    argument: str = ""
    """What the user typed after the name."""


class Ping(Frame):
    """Asks whether a worker that is late with an answer is still alive."""


# From the worker.


class Ready(Frame):
    protocol: int
    disabled: bool
    shapes: bool = False
    unguarded: list[str] = []
    """The host's tools that only read, and so need no `guard` frame."""
    shells: list[str] = []
    may_write: str = ""
    """A call of one of the `shells` needs none either, unless this pattern is found in its `command`, in any case."""


class Asking(Frame):
    """Not yet the reply: a hosted judge is being asked, so allow this much longer."""

    ms: int


class Edits(Frame):
    edits: list[Edit] | None
    """Every edit for this history; null when they are the same as for `base`."""
    pinned: int
    """The number of newest messages that only `shape` and the two drops may touch."""
    report: str
    tokens: int
    """Estimated size after the edits."""
    freed: int
    """Estimated tokens that this request's new cuts freed."""
    restores: tuple[Restore, ...] = ()
    """Originals to put back, for a shim whose host stores cuts."""


class Resend(Frame):
    """The worker lacks the messages that the frame builds on: send all of them."""


class Text(Frame):
    text: str
    message: int | None = None
    call: int | None = None
    """For a recall, where the call stands in `messages`, so that the shim can add its attachments."""


class Failed(Frame):
    """The worker has already warned. The shim carries on with the edits that it last had."""

    text: str


class Log(Frame):
    level: Level
    text: str
    toast: bool = False
    stderr: bool = False
    """Print the text to the host's stderr as it is, and nowhere else."""


FromShim = Hello | Configure | Prune | Guard | Recall | Forget | Command | Ping
FromWorker = Ready | Asking | Edits | Resend | Text | Failed | Log

_decoder = msgspec.json.Decoder[FromShim](FromShim)
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))", re.IGNORECASE)
_LEADING_ID = re.compile(rb'"id": ?(\d{1,15})[,}]')


def decode(line: bytes | bytearray) -> FromShim:
    if len(line) > LARGEST_FRAME:
        raise InputError(f"A frame is larger than {LARGEST_FRAME // 2**20} MB.")
    try:
        try:
            return _decoder.decode(line)
        except msgspec.DecodeError:  # JavaScript strings can hold half a surrogate pair, which msgspec refuses.
            return _decoder.decode(_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], line))
    except RecursionError:
        raise too_deep("A tool's input") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"A frame from the shim cannot be read: {error}.") from error


def id_of(line: bytes | bytearray) -> int:
    """Returns the id of a frame that cannot be decoded, so that its sender is not left waiting."""
    match = _LEADING_ID.search(line, 0, 80)
    return int(match[1]) if match else 0


def encode(frame: FromWorker) -> bytes:
    return msgspec.json.encode(frame) + b"\n"
