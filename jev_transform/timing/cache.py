"""The state of the provider's prompt cache, and what a change to old messages would cost.

Costs are counted in plain input tokens: a token that is neither read from the cache nor written to it costs 1.
"""

from enum import Enum, auto
from typing import NamedTuple

from jev_transform.provider.model import Model, cache_life_s, has_breakpoints, read_share, write_share
from jev_transform.request import Request
from jev_transform.sessions.session import Session
from jev_transform.transcript.history import History
from jev_transform.transcript.messages import SYSTEM_TOKENS
from jev_transform.tuning import Tuning

REPLIES_TO_TRUST = 4
"""After this many replies with no cached tokens, we believe that the provider has no cache."""


class Cold(Enum):
    """Why the provider has nothing cached for this request."""

    EXPIRED = auto()
    NEW_MODEL = auto()
    NEW_PREFIX = auto()
    NO_CACHE = auto()


class Cache(NamedTuple):
    read: float
    write: float
    keeps_prefix: bool
    """After a change, the messages before it are still cached."""
    cold: Cold | None

    @property
    def carry(self) -> float:
        """The cost of sending an old token once more."""
        return self.write if self.cold else self.read

    @property
    def rewrite(self) -> float:
        """The extra cost of a token that a change pushes out of the cache."""
        return self.write - self.carry


def cache_state(history: History, request: Request, model: Model, tuning: Tuning) -> Cache:
    cold = _cold(history, request, model, tuning)
    return Cache(read_share(model), write_share(model), not has_breakpoints(model), cold)


def rewrite_cost(session: Session, cache: Cache, first_change: int) -> float:
    """Returns what it costs to cache again all that a change to this message pushes out."""
    unsent = session.history.last_reply or 0
    if first_change >= unsent or cache.cold:
        return 0
    # Of what lies outside the transcript, hosts keep only the tools and the system prompt before a cache mark.
    unmarked = max(0, (session.scale.outside or 0) - SYSTEM_TOKENS)
    lost = session.tokens_from(first_change) if cache.keeps_prefix else session.tokens + unmarked
    return cache.rewrite * (lost - session.tokens_from(unsent))


def _cold(history: History, request: Request, model: Model, tuning: Tuning) -> Cold | None:
    if history.last_reply is None:
        return None
    last, settings = history.messages[history.last_reply], tuning.settings
    life = cache_life_s(model) if settings.cache_ttl_s is None else settings.cache_ttl_s
    since = request.last_sent if last.time is None else last.time
    if since is not None and request.now - max(since, model.warm_until) > life * 1000:
        return Cold.EXPIRED
    if request.new_prefix:
        return Cold.NEW_PREFIX
    if last.model and model.id and last.model != model.id:
        return Cold.NEW_MODEL
    # Local servers keep a cache without reporting it, so we believe the usage only of a model that has a price.
    if model.input_price and not (model.cache_read_price or model.list_prices):
        usages = [message.usage for message in history.messages[-3 * REPLIES_TO_TRUST :] if message.usage]
        if len(usages) >= REPLIES_TO_TRUST and not any(usage.cached for usage in usages):
            return Cold.NO_CACHE
    return None
