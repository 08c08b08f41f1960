"""What the engine answers for one request."""

from msgspec import Struct

from jev_transform.policy.answers import CallVerdict, Cut, Wait
from jev_transform.policy.reasons import Reason
from jev_transform.sessions.applied import Applied
from jev_transform.sessions.cuts import Edit
from jev_transform.sessions.session import Session
from jev_transform.timing.cache import Cache, rewrite_cost


class Outcome(Struct, frozen=True, kw_only=True):
    edits: list[Edit]
    """Everything to apply. The same list object comes back for as long as nothing changes."""
    reason: Reason
    """Why a cut was made, or why none was."""
    tokens: int
    """The estimated size of the history after the edits."""
    hidden: int
    """The estimated tokens that all cuts so far keep out of this request."""
    freed: int = 0
    """The part of `hidden` that this request's new cuts added."""
    saving: float = 0
    """How much less this request costs than with no cuts, in plain input tokens. It can be negative."""
    verdicts: tuple[CallVerdict, ...] = ()

    @property
    def results_cut(self) -> int:
        return sum(each.freed > 0 for each in self.verdicts)

    @property
    def report(self) -> str:
        if self.results_cut:
            return f"cut {self.results_cut} of {len(self.verdicts)} results: {self.reason}"
        return f"left alone: {self.reason}"


def outcome_of(answer: Wait | Cut, session: Session, before: Applied, cache: Cache) -> Outcome:
    """`before` is what the session's cuts amounted to before this request's plan was carried out."""
    applied = session.applied
    hidden = applied.hidden + session.history.hidden
    changed = [] if applied is before else [at for at in applied.saved if applied.saved[at] != before.saved.get(at)]
    rewrite = rewrite_cost(session, cache, min(changed)) if changed else 0
    return Outcome(
        edits=applied.edits,
        reason=answer.reason,
        tokens=session.tokens,
        hidden=hidden,
        freed=applied.hidden - before.hidden,
        saving=hidden * cache.carry - rewrite,
        verdicts=answer.verdicts,
    )
