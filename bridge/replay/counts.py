"""What the provider counted for each recorded request, and the size of each message in those terms."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model
from jev_transform.sessions.meter import Meter
from jev_transform.transcript.history import History
from jev_transform.transcript.messages import SYSTEM_TOKENS, Message, Usage

ASSUMED_PRICE = 3
LEAST_DROP_TOKENS = 5000
LEAST_DROP_SHARE = 0.1
"""A count that falls short by more than both of these shows that the host has pruned the history itself."""


class Counts(NamedTuple):
    history: History
    """Its sizes are in our estimates, corrected by the usage."""
    rate: float
    """The provider's tokens for each of those."""
    sizes: dict[int, int]
    """The size of each request with no pruning, by the index of its reply."""
    usages: dict[int, Usage]
    """What was recorded for it, where we believe that."""


def model_of(messages: Sequence[Message]) -> Model:
    """Returns the model that wrote most of the replies, with its list prices and the cache that it mostly used."""
    names = Counter(each.model for each in messages if each.model)
    lives = Counter(each.usage.cache_life_s for each in messages if each.usage and each.usage.cache_life_s)
    model = Model(id=max(names, key=names.__getitem__, default=""))
    return replace(with_list_prices(model, wait=True), cache_life_s=max(lives, key=lives.__getitem__, default=0))


def counts_of(messages: Sequence[Message], model: Model | None = None) -> Counts:
    """Follows the usage that was recorded for this model. With no model, every size is our own estimate."""
    history = History()
    meter, sizes, usages = Meter(history), dict[int, int](), dict[int, Usage]()
    size, measured, cleared = SYSTEM_TOKENS, 0, 0
    for index, message in enumerate(messages):
        size, measured = size + round(meter.rate * (history.tokens - measured)), history.tokens
        history.append(message)
        if model:
            meter.catch_up(model)
            measured = history.starts[index]
        if (usage := message.usage) and meter.last_report == index:
            drop = size - cleared - usage.prompt
            if sizes and drop > max(LEAST_DROP_TOKENS, LEAST_DROP_SHARE * usage.prompt):
                cleared += drop
            else:
                cached = usage.cached + cleared if usage.cached > usage.prompt / 2 else usage.cached
                usages[index] = replace(usage, prompt=usage.prompt + cleared, cached=cached)
            size = usage.prompt + cleared
        # The replies that a summary keeps follow it, but were requested before it.
        is_kept = message.time is not None and message.time < (messages[0].time or 0)
        if index and message.role == "assistant" and not is_kept:
            sizes[index] = size
    return Counts(history, meter.rate, sizes, usages)
