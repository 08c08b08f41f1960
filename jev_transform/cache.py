"""The state of the provider's prompt cache, and what a change to old messages would cost."""

from typing import NamedTuple

from jev_transform.history import History
from jev_transform.model import cache_life_s, has_breakpoints, read_share, write_share
from jev_transform.request import Request
from jev_transform.settings import Settings

REPLIES_TO_TRUST = 4


class Cache(NamedTuple):
    """Costs are in plain input tokens."""

    read: float
    write: float
    keeps_prefix: bool
    cold: str
    """Why nothing is cached for this request; empty when the cache is warm."""

    @property
    def carry(self) -> float:
        """The cost of sending an old token once more."""
        return self.write if self.cold else self.read

    @property
    def rewrite(self) -> float:
        """The extra cost of a token that a change pushes out of the cache."""
        return self.write - self.carry


def cache_state(history: History, request: Request, settings: Settings) -> Cache:
    model = request.model
    return Cache(read_share(model), write_share(model), not has_breakpoints(model), _cold(history, request, settings))


def _cold(history: History, request: Request, settings: Settings) -> str:
    if history.last_reply is None:
        return ""
    model, last = request.model, history.messages[history.last_reply]
    life = cache_life_s(model) if settings.cache_ttl_s is None else settings.cache_ttl_s
    since = request.last_sent if last.time is None else last.time
    if since is not None and request.now - since > life * 1000:
        return f"the cache expired after {(request.now - since) // 1000} s idle"
    if last.model and model.id and last.model != model.id:
        return "the model changed"
    # Local servers keep a cache without reporting it, so only a priced model is believed.
    if model.input_price and not model.cache_read_price:
        usages = [message.usage for message in history.messages[-3 * REPLIES_TO_TRUST :] if message.usage]
        if len(usages) >= REPLIES_TO_TRUST and not any(usage.cached for usage in usages):
            return "the provider caches nothing"
    return ""
