"""What the engine is told about one request, apart from its messages."""

from enum import StrEnum

from msgspec import Struct

from jev_transform.provider.model import Model
from jev_transform.transcript.messages import Media


class Trigger(StrEnum):
    """Why the engine is being asked."""

    REQUEST = "request"
    """The host is about to call the model, and the timing rules decide whether to cut."""
    FORCED = "forced"
    """The user asked for a cut now. The timing rules are skipped, but every guard holds."""
    DEEP = "deep"
    """The user asked for a deep cut now."""
    FULL = "full"
    """The host is about to summarise, and will take a pruned history instead if enough is freed."""
    SUMMARY = "summary"
    """The host's summariser is about to read the history. Earlier cuts apply, and no new ones are made."""
    ARRIVAL = "arrival"
    """The host is about to store new results, which may be shaped but not cut."""


class Request(Struct, frozen=True, kw_only=True):
    now: int
    """Milliseconds, on the same clock as the messages' times."""
    last_sent: int | None = None
    """When the request before this one was made, for messages that carry no times."""
    model: Model = Model()
    trigger: Trigger = Trigger.REQUEST
    used: int | None = None
    """The host's count of this request's tokens. Without it, we add our estimate to the last reported usage."""
    outside_tokens: int = 0
    outside_media: tuple[Media, ...] = ()
    """What we can see beside the transcript, such as a system prompt, or screenshots in items that we never change."""
    sees_tools: bool = False
    """`outside_tokens` has the system prompt and the tools too. Otherwise we assume a size until usage is reported."""
    trusts_usage: bool = True
    """False if the newest reply's usage may be of another history, such as one that has since been shortened."""
    mid_turn: bool = False
    """The last message is the user's, but it came with a tool's result, so the model's turn is not over."""
    new_prefix: bool = False
    """The tools or the system prompt have just changed, so nothing of the history is cached."""
    outside_growth: int = 0
    """How much larger they are than in the request whose usage we know."""
    thinking_is_optional: bool = False
    """The request lets the model choose whether to think, so a turn may go on without its earlier thinking."""
    hold: str = ""
    """Why no new cut may be made, such as the user's `off`."""
    dry_run: bool = False
