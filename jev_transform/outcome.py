"""What the engine answers for one request."""

from msgspec import Struct

from jev_transform.conversation.history import Entry
from jev_transform.policy.answers import CallVerdict, Cut, Wait
from jev_transform.policy.reasons import LastResort, Reason, StillTooLarge
from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.applied import Applied
from jev_transform.sessions.cuts import Edit, Restore
from jev_transform.sessions.fetching import fetched_back
from jev_transform.sessions.session import Session
from jev_transform.timing.cache import Cache, cache_state, rewrite_cost
from jev_transform.tuning import Tuning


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
    """How much less this request costs than with no cuts, in plain input tokens.

    Refilling the cache and fetching cut results back are taken off, so it can be negative.
    """
    fetched_back: int = 0
    """How many cut results the model has fetched back in this history, by recall or by reading again."""
    pinned: int = 0
    """The number of newest messages in which no call is truncated or removed."""
    model: Model = Model()
    """The request's model, completed from the price list."""
    restores: tuple[Restore, ...] = ()
    """For a host that stores cuts, the originals that it has to put back."""
    verdicts: tuple[CallVerdict, ...] = ()

    @property
    def results_cut(self) -> int:
        return sum(each.freed > 0 for each in self.verdicts)

    @property
    def report(self) -> str:
        if self.results_cut:
            return f"cut {self.results_cut} of {len(self.verdicts)} results: {self.reason}"
        if self.freed and isinstance(self.reason, LastResort | StillTooLarge):
            return f"cut {self.freed:,} tokens: {self.reason}"
        return f"left alone: {self.reason}"


def outcome_of(
    answer: Wait | Cut,
    session: Session,
    request: Request,
    before: Applied,
    restores: tuple[Restore, ...],
    tuning: Tuning,
) -> Outcome:
    """`before` is what the session's cuts amounted to before this request's plan was carried out."""
    applied, cache, fetches = session.applied, cache_state(session.history, request, tuning), fetched_back(session)
    hidden = applied.hidden + session.history.hidden
    touched = () if applied is before else applied.saved.keys() | before.saved.keys()
    changed = [at for at in touched if applied.saved.get(at) != before.saved.get(at)]
    rewrite = rewrite_cost(session, cache, min(changed)) if changed else 0
    newest_cut = len(session.history.messages) - 1 - applied.newest if applied.newest else tuning.settings.pinned
    return Outcome(
        edits=applied.edits,
        reason=answer.reason,
        tokens=session.tokens,
        hidden=hidden,
        freed=sum(max(0, applied.saved.get(at, 0) - before.saved.get(at, 0)) for at in changed),
        saving=hidden * cache.carry - rewrite - _cost_of_fetching({newer for _, newer in fetches}, session, cache),
        fetched_back=len({older for older, _ in fetches}),
        pinned=min(tuning.settings.pinned, newest_cut),
        model=request.model,
        restores=restores,
        verdicts=answer.verdicts,
    )


def _cost_of_fetching(fetches: set[Entry], session: Session, cache: Cache) -> float:
    """A fetched result is sent again with every request, and a step that does nothing else is one request more."""
    history = session.history
    cost = sum(cache.carry * (entry.tokens + entry.input_tokens) for entry in fetches)
    newest = history.by_message[-1] if fetches else []
    if new := sum(entry.tokens + entry.input_tokens for entry in newest if entry in fetches):
        cost += cache.rewrite * new + (cache.carry * session.tokens if fetches.issuperset(newest) else 0)
    return cost
