"""What the engine is told about a request, and what it answers."""

from enum import StrEnum

from msgspec import Struct

from jev_transform.cuts import Decision, Edit
from jev_transform.model import Model


class Occasion(StrEnum):
    REQUEST = "request"
    """An ordinary request: the timing decides."""
    FORCED = "forced"
    """A one-off pass: no timing, but every guard."""
    FULL = "full"
    """The host is about to summarise, and will take a pruned history instead if enough is freed."""
    SUMMARY = "summary"
    """The host's summariser is about to read part of the history: apply the ledger, decide nothing."""
    ARRIVAL = "arrival"
    """One step whose results are not stored yet: only shape them."""


class Abilities(Struct, frozen=True, kw_only=True):
    """What differs between hosts, as far as the engine cares."""

    recall: bool = False
    """The model can call `jev_recall`."""
    removes: bool = True
    """A call can be taken out, and not only truncated."""
    drops_reasoning: bool = True
    stores_cuts: bool = False
    """Cuts become part of the host's own history, so only new ones are sent to it."""
    loses_originals: bool = False
    """Originals must be archived before they are cut."""


class Request(Struct, frozen=True, kw_only=True):
    now: int
    """Milliseconds, on the same clock as the messages' times."""
    last_sent: int | None = None
    """When the request before this one was made, for messages that carry no times."""
    model: Model = Model()
    occasion: Occasion = Occasion.REQUEST
    used: int | None = None
    """The host's count of this request's tokens; else the last reported usage is extended."""
    hold: str = ""
    """Why no new cut may be made, such as the user's `off`."""
    dry_run: bool = False


class Outcome(Struct, frozen=True, kw_only=True):
    edits: list[Edit]
    """Everything to apply. The same list object comes back for as long as it holds."""
    report: str
    """What was cut, or why nothing was, with the figures."""
    tokens: int
    """Estimated size of the history after the edits."""
    hidden: int
    """Estimated tokens that all cuts so far keep out of this request."""
    freed: int = 0
    """The part of `hidden` that this request's commit added."""
    saving: float = 0
    """What this request costs less than with no cuts, in plain input tokens. A rewrite makes it negative."""
    decisions: list[Decision] = []
