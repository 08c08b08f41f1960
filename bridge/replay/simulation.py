"""The provider's side of a replay: what each request costs, and whether it still holds what the reply needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from bridge.replay.counts import ASSUMED_PRICE, Counts, counts_of
from bridge.replay.evidence import WRITTEN, Need, Place
from jev_transform.provider.model import Model, cache_life_s, has_breakpoints, read_share, write_share
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.timing.summary import summary_tokens, writing_cost
from jev_transform.transcript.history import title_of
from jev_transform.transcript.messages import (
    CALL_OVERHEAD_TOKENS,
    Message,
    Usage,
    result_tokens,
    tokens_in,
    written_in,
)

MODELS = {
    "breakpoint": Model(id="claude-4-6", input_price=3, cache_read_price=0.3, cache_write_price=3.75),
    "prefix": Model(id="gpt", input_price=3, cache_read_price=0.3),
    "bound": Model(id="claude-5-1", input_price=3, cache_read_price=0.3, cache_write_price=3.75),
    "claude-5": Model(id="claude-5-5", input_price=3, cache_read_price=0.15, cache_write_price=3.75),
    "gpt-6": Model(id="gpt-6.2", input_price=3, cache_read_price=0.15, cache_write_price=3.75),
    "deepseek": Model(id="deepseek", input_price=3, cache_read_price=0.06),
}

STAYS_CACHED = 15_000
"""The tools and the start of the system prompt have a cache mark of their own, which no cut disturbs."""
MOST_OUTSIDE = 0.4
"""Unless they are small, the tools and the system prompt take no more than this share of the limit."""
LEAST_HIT = 0.8
"""A recorded request that found less than this share of the last one in the cache was a miss."""

Policy = Callable[[Sequence[Message], int], list[Edit]]
"""The edits for a history, at a time in milliseconds."""

_Edits = dict[tuple[int, int | None], Edit]


class Point(NamedTuple):
    """One request."""

    message: int
    """The index of the reply that it produced."""
    tokens: int
    cost: float
    """In plain input tokens."""
    broke_cache: bool
    dollars: float


@dataclass
class Run:
    points: list[Point] = field(default_factory=list)
    kept: list[Need] = field(default_factory=list)
    lost: list[Need] = field(default_factory=list)
    overflows: int = 0
    """How often the history outgrew the limit, and was summarised."""
    fetching: float = 0
    """What it would cost to fetch the lost needs back, in dollars."""
    lost_from: list[str] = field(default_factory=list)
    """For each lost need, the file that it was in, or else the call."""
    fetches: int = 0
    """The requests that needed something fetched back."""

    @classmethod
    def joined(cls, runs: Sequence["Run"]) -> "Run":
        return cls(
            [point for run in runs for point in run.points],
            [need for run in runs for need in run.kept],
            [need for run in runs for need in run.lost],
            sum(run.overflows for run in runs),
            sum(run.fetching for run in runs),
            [source for run in runs for source in run.lost_from],
            sum(run.fetches for run in runs),
        )

    @property
    def cost(self) -> float:
        """In dollars."""
        return sum(point.dollars for point in self.points)

    @property
    def tokens(self) -> int:
        return sum(point.tokens for point in self.points)


def play(
    messages: Sequence[Message], needs: Sequence[list[Need]], policy: Policy, model: Model, counts: Counts | None = None
) -> Run:
    """Plays one stretch. Where it outgrows the model's limit, the host's summary is paid for, and it goes on.

    With recorded `counts`, a request costs what it really did, less what was left out. Otherwise all is simulated.
    """
    counts = counts or counts_of(messages)
    run, wire, fetched = Run(), _Wire(counts), _Fetched(messages, model, counts.rate)
    price, read = (model.input_price or ASSUMED_PRICE) / 1e6, read_share(model)
    last_time = 0
    for index, reply in enumerate(messages):
        if index in counts.sizes:
            now, cost, recorded = reply.time or last_time, 0.0, counts.usages.get(index)
            unchanged = wire.take(policy(wire.messages, now), keeps_prefix=not has_breakpoints(model))
            if 0 < model.context_limit < wire.tokens and index > wire.start + 2:
                run.overflows, cost = run.overflows + 1, writing_cost(wire.tokens, read)
                unchanged = wire.summarise(model.context_limit)
            is_warm = bool(run.points) and now - last_time <= cache_life_s(model) * 1000
            last = run.points[-1] if run.points else None
            cached = min(wire.tokens, _cached(recorded, last, counts, unchanged, is_warm=is_warm))
            cost += cached * read + (wire.tokens - cached) * write_share(model)
            run.points.append(Point(index, wire.tokens, cost, is_warm and unchanged is not None, cost * price))
            lost = [need for need in needs[index] if not wire.holds(need)]
            run.kept += [need for need in needs[index] if need not in lost]
            run.lost += lost
            run.lost_from += [_source_of(need, messages) for need in lost]
            if unchanged is not None:
                fetched.forget()
            run.fetching += price * fetched.cost(lost, wire.tokens, is_cached=is_warm and unchanged is None)
            usage = replace(recorded or Usage(prompt=0), prompt=wire.tokens, cached=cached)
            reply, last_time = replace(reply, model=model.id, usage=usage), now
        wire.messages.append(reply)
    run.fetches = fetched.count
    return run


def _cached(recorded: Usage | None, last: Point | None, counts: Counts, unchanged: int | None, *, is_warm: bool) -> int:
    """Returns the tokens that come from the cache. `unchanged` is what a change to old messages has left of it."""
    if not last:
        return recorded.cached if recorded else 0
    usable = last.tokens if unchanged is None else unchanged
    if not recorded:
        return usable if is_warm else 0
    if unchanged is None and recorded.cached >= LEAST_HIT * counts.sizes[last.message]:
        return max(0, recorded.cached - counts.sizes[last.message] + last.tokens)
    return min(recorded.cached, usable)


def _source_of(need: Need, messages: Sequence[Message]) -> str:
    calls = [messages[at].calls[place] for at, place in reversed(need.sources) if place != WRITTEN]
    other = title_of(calls[0]) if calls else "what the model wrote"
    return next((call.paths[0] for call in calls if len(call.paths) == 1), other)


class _Fetched:
    """The results that the model would have fetched back. Each is sent with every request until the next cut."""

    def __init__(self, messages: Sequence[Message], model: Model, rate: float) -> None:
        self._messages, self._read, self._write = messages, rate * read_share(model), rate * write_share(model)
        self._rate = rate
        self._places: set[Place] = set()
        self._tokens = self.count = 0

    def forget(self) -> None:
        self._places, self._tokens = set(), 0

    def cost(self, lost: list[Need], request_tokens: int, *, is_cached: bool) -> float:
        """Sending them again, and one more request if this reply needs others."""
        cost, before = self._tokens * (self._read if is_cached else self._write), self._tokens
        for need in lost:
            if self._places.isdisjoint(need.sources):
                at, place = need.sources[-1]
                self._places.add((at, place))
                source = self._messages[at]
                size = tokens_in(written_in(source)) if place == WRITTEN else result_tokens(source.calls[place])
                self._tokens += size + CALL_OVERHEAD_TOKENS
        if self._tokens > before:
            self.count += 1
            cost += (request_tokens / self._rate + before) * self._read + (self._tokens - before) * self._write
        return cost


class _Wire:
    """The history as the provider gets it."""

    def __init__(self, counts: Counts) -> None:
        self.messages: list[Message] = []
        self.start = 0
        """The first message after the newest summary."""
        self._counts = counts
        self._saved: dict[int, int] = {}
        self._left_out = 0.0
        self._edits: _Edits = {}
        self._last: list[Edit] = []
        self._sent = 0

    @property
    def tokens(self) -> int:
        whole = self._counts.sizes[len(self.messages)]
        return max(self._outside(), round(whole - self._counts.rate * self._left_out))

    def take(self, edits: list[Edit], *, keeps_prefix: bool) -> int | None:
        """Applies a request's edits. If they change what was sent before, returns the tokens that stay cached."""
        last, sent = self._last, self._sent
        self._last, self._sent = list(edits), len(self.messages)
        # As a rule the edits only gain new ones at their end, and that is quick to see.
        gone, new = ((), edits[len(last) :]) if edits[: len(last)] == last else ({*last} - {*edits}, {*edits} - {*last})
        for edit in gone:
            del self._edits[edit.message, edit.call]
        self._edits.update(((edit.message, edit.call), edit) for edit in new)
        changed = {edit.message for edit in (*gone, *new) if edit.message >= self.start}
        for index in changed:
            self._set_saved(index, self._saved_in(index))
        if (first := min(changed, default=sent)) >= sent:
            return None
        if not keeps_prefix:
            return self._outside()
        sizes = self._counts.history.sizes
        later = sum(sizes[at] - self._saved.get(at, 0) for at in range(first, len(self.messages)))
        return max(self._outside(), self.tokens - round(self._counts.rate * later))

    def summarise(self, limit: int) -> int:
        """Replaces all but the newest message with a summary. Returns the tokens that stay cached."""
        self.start, own = len(self.messages) - 1, round(summary_tokens(limit) / self._counts.rate)
        for index in range(self.start):
            self._set_saved(index, self._counts.history.sizes[index] - (0 if index else own))
        # A recorded count can include history that the recording does not show, which a summary replaces too.
        unseen = self.tokens / self._counts.rate - own - self._counts.history.sizes[self.start]
        self._left_out += max(0, unseen - max(self._outside(), MOST_OUTSIDE * limit) / self._counts.rate)
        nothing = Message(role="user", from_host=True)
        newest = replace(self.messages[-1], usage=None)
        self.messages = [replace(nothing, other_tokens=own), *[nothing] * (self.start - 1), newest]
        return self._outside()

    def holds(self, need: Need) -> bool:
        """Tells whether the text is still in one of its places, or in anything that stands in for a cut."""
        is_left = (self._is_whole(*place) for place in reversed(need.sources) if place[0] >= self.start)
        return any(is_left) or any(need.text in (e.text or "") for e in self._last if e.message >= self.start)

    def _is_whole(self, message: int, place: int) -> bool:
        whole = self._edits.get((message, None))
        if whole and whole.action is Action.DROP_MESSAGE:
            return False
        is_report = place == WRITTEN and self.messages[message].role == "user"
        return not any(
            (message, each) in self._edits for each in (self.messages[message].reports if is_report else [place])
        )

    def _outside(self) -> int:
        """Returns the part of the system prompt and tools that stays cached whatever happens to the history."""
        first, size = next(iter(self._counts.sizes.items()))
        return min(STAYS_CACHED, max(0, size - round(self._counts.rate * self._counts.history.starts[first])))

    def _set_saved(self, index: int, saved: int) -> None:
        self._left_out += saved - self._saved.get(index, 0)
        self._saved[index] = saved

    def _saved_in(self, index: int) -> int:
        history, whole = self._counts.history, self._edits.get((index, None))
        if whole and whole.action is Action.DROP_MESSAGE:
            return history.sizes[index]
        saved = history.reasoning_sizes.get(index, 0) if whole else 0
        for report in history.reports.get(index, ()):
            if edit := self._edits.get((index, report.place)):
                saved += tokens_in(report.text) - tokens_in(edit.text or "")
        for entry in history.by_message[index]:
            if edit := self._edits.get((index, entry.place)):
                saved += entry.tokens + (entry.input_tokens if edit.text is None else -tokens_in(edit.text))
        return saved
