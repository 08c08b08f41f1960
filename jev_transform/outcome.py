"""What the engine answers for one request. Sizes are in the provider's tokens."""

from msgspec import Struct
from msgspec.structs import replace

from jev_transform.policy.answers import CallVerdict, Cut, Wait
from jev_transform.policy.reasons import Reason, StillTooLarge
from jev_transform.policy.view import View
from jev_transform.provider.model import Model
from jev_transform.request import Trigger
from jev_transform.sessions.applied import Applied
from jev_transform.sessions.cuts import Edit, Restore
from jev_transform.sessions.session import Session, fetched_back
from jev_transform.timing.cache import Cache, rewrite_cost
from jev_transform.timing.room import limit_of, tokens_used
from jev_transform.timing.summary import summary_tokens, without_cuts, writing_cost
from jev_transform.transcript.history import Entry


class Outcome(Struct, frozen=True, kw_only=True):
    edits: list[Edit]
    """Everything to apply. The same list object comes back for as long as nothing changes."""
    reason: Reason
    """Why a cut was made, or why none was."""
    tokens: int
    """The size of the history after the edits."""
    hidden: int
    """The tokens that all cuts so far keep out of this request."""
    freed: int = 0
    """The part of `hidden` that this request's new cuts added."""
    is_cut: bool = False
    """This request has new cuts, other than the shaping of new results."""
    saving: float = 0
    """How much less this request costs than with no cuts, in plain input tokens.

    Refilling the cache and fetching cut results back are taken off, so it can be negative.
    """
    summaries: int = 0
    """How many summaries the host would have written in this history with no cuts."""
    summary_cost: float = 0
    """What each would have cost, with caching it, in plain input tokens. It is not part of `saving`."""
    replaces_summary: bool = False
    """The host was about to write one, and takes these cuts instead."""
    read_again: int = 0
    """The tokens that this request's cuts have pushed out of the cache."""
    used: int = 0
    limit: int = 0
    """The size of the whole request, and the size that it has to stay under, or 0."""
    bytes: int = 0
    """Roughly how many bytes it has."""
    too_large: str = ""
    """If the request is over a limit on tokens, images or bytes even with its cuts, this gives the sizes."""
    rate: float = 1
    """The provider's tokens for each one in a cut's record."""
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
        if self.freed and self.is_cut:
            return f"cut {self.freed:,} tokens: {self.reason}"
        return f"left alone: {self.reason}"


def outcome_of(answer: Wait | Cut, view: View, before: Applied, restores: tuple[Restore, ...]) -> Outcome:
    """Sums up a request. `before` is what the session's cuts amounted to before its plan was carried out."""
    session, request, cache, settings = view.session, view.request, view.cache, view.tuning.settings
    applied, fetches = session.applied, fetched_back(session)
    touched = () if applied is before else applied.saved.keys() | before.saved.keys()
    changed = [at for at in touched if applied.saved.get(at) != before.saved.get(at)]
    rewrite = rewrite_cost(session, cache, min(changed)) if changed else 0
    newest_cut = len(session.history.messages) - 1 - applied.newest if applied.newest else settings.pinned
    gains = [applied.saved.get(at, 0) - before.saved.get(at, 0) for at in changed]
    # The result that carries a fold's record grows, and that is part of the cut. A restore is not.
    is_fold = isinstance(answer, Cut) and any(cut.fold for cut in answer.cuts)
    freed = max(0, session.counted(sum(gain for gain in gains if gain > 0 or is_fold)))
    limit = limit_of(session, view.model, view.tuning)
    ceiling = min(filter(None, [limit, settings.budget]), default=0)
    used = view.room.used - (freed if request.used else 0)
    unpruned = without_cuts(used + session.hidden, used - session.tokens, limit if session.abilities.summarises else 0)
    if request.trigger is Trigger.FULL:  # The host was about to summarise, whatever the limit.
        limit = used + freed
        unpruned = unpruned._replace(tokens=used - session.tokens + summary_tokens(limit) if freed else used)
    fetching = _cost_of_fetching({newer for _, newer in fetches}, session, cache)
    return Outcome(
        edits=applied.edits,
        reason=answer.reason,
        tokens=session.tokens,
        hidden=session.hidden,
        freed=freed,
        is_cut=isinstance(answer, Cut),
        saving=(unpruned.tokens - used) * cache.carry - rewrite - fetching,
        summaries=unpruned.summaries,
        summary_cost=writing_cost(limit, cache.read) + cache.rewrite * summary_tokens(limit),
        replaces_summary=request.trigger is Trigger.FULL and freed > 0,
        read_again=round(rewrite / cache.rewrite) if cache.rewrite else 0,
        used=used,
        limit=ceiling,
        bytes=view.room.load.bytes,
        too_large="" if session.abilities.summarises else _too_large(answer.reason, view),
        rate=session.meter.rate,
        fetched_back=len({older for older, _ in fetches}),
        pinned=min(settings.pinned, newest_cut),
        model=view.model,
        restores=restores,
        verdicts=answer.verdicts,
    )


def _too_large(reason: Reason, view: View) -> str:
    """Counts only the tokens that we can see, unless a cut has just been found not to be enough."""
    room = view.room
    seen = tokens_used(view.session, replace(view.request, sees_tools=True), room.limit)
    if 0 < room.limit < (used := reason.left if isinstance(reason, StillTooLarge) else seen):
        return f"about {used:,} tokens, against a limit of {room.limit:,}"
    return f"{room.load.images} images and {room.load.bytes // 10**6} MB" if room.load.share() > 1 else ""


def _cost_of_fetching(fetches: set[Entry], session: Session, cache: Cache) -> float:
    """A fetched result is sent again with every request, and a step that does nothing else is one request more."""
    history = session.history
    cost = cache.carry * session.counted(sum(entry.tokens + entry.input_tokens for entry in fetches))
    newest = history.by_message[-1] if fetches else []
    if new := sum(entry.tokens + entry.input_tokens for entry in newest if entry in fetches):
        cost += cache.rewrite * session.counted(new) + (
            cache.carry * session.tokens if fetches.issuperset(newest) else 0
        )
    return cost
