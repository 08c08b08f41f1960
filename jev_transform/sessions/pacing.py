"""What the timing rules remember between requests. It is not stored, since losing it only delays a cut."""

from collections.abc import Mapping

from msgspec import Struct


class Pacing(Struct, frozen=True, kw_only=True):
    """A moment is given as the number of messages that the history had then."""

    carried: Mapping[str, int] = {}
    """For how many requests each call has been sent although it could have been cut."""
    shortfall: Mapping[str, int] = {}
    """How many tokens less than estimated each call's real text would have freed."""
    cut_at: int = 0
    used_after_cut: int = 0
    """The size of the request that the last cut left. It serves until the provider reports the next one."""
    asked_at: int = 0
    """When the judge last answered."""
    silences: int = 0
    """How many times in a row it has left calls unanswered."""
    next_asking: int = 0
    runs_asked_at: int | None = None
    """The reply about whose runs of similar lines the judge was last asked."""
    room_cut_at: int | None = None
    """When the last cut was made, if it was made for room."""
    weighed_at: int | None = None
    """When the candidates were last weighed against the price of a cut."""
    next_weighing: int = 0
    last_reason: object = None
    """The reason to wait that the last weighing found. It is repeated until the next one."""
