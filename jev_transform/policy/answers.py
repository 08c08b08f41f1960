"""The three answers that `plan` can give. Each carries the verdicts so far and the pacing to remember."""

from msgspec import Struct

from jev_transform.policy.reasons import Reason
from jev_transform.sessions.cuts import CutRecord, Verdict
from jev_transform.sessions.session import Pacing


class CallVerdict(Struct, frozen=True):
    """What a plan decided about one call, and why."""

    message: int
    call: int
    tool: str
    verdict: Verdict
    reason: Reason
    tokens: int
    """The estimated size of the result before this plan."""
    freed: int = 0


class Wait(Struct, frozen=True):
    """Make no new cut in this request."""

    reason: Reason
    pacing: Pacing
    verdicts: tuple[CallVerdict, ...] = ()


class Ask(Struct, frozen=True):
    """Ask the judge about the calls with these keys, and then plan again."""

    candidates: tuple[str, ...]
    pacing: Pacing
    verdicts: tuple[CallVerdict, ...] = ()
    runs: tuple[tuple[str, range], ...] = ()
    """For `JEV_SHAPE=jev`, the question is instead whether these lines of these results are routine."""


class Cut(Struct, frozen=True):
    """Store these cuts, and apply them from this request on. A record that stands as restored takes a cut back."""

    cuts: tuple[CutRecord, ...]
    reason: Reason
    pacing: Pacing
    verdicts: tuple[CallVerdict, ...] = ()


Answer = Wait | Ask | Cut
