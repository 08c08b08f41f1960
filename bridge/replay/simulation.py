"""The provider's side of a replay: what each request costs, and whether it still holds what the reply needed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from bridge.replay.evidence import Need, Place
from jev_transform.conversation.history import title_of
from jev_transform.conversation.transcript import (
    CALL_OVERHEAD_TOKENS,
    SYSTEM_TOKENS,
    Message,
    Usage,
    input_tokens,
    message_tokens,
    prose_tokens,
    result_tokens,
    tokens_in,
)
from jev_transform.provider.model import Model, cache_life_s, has_breakpoints, read_share, write_share
from jev_transform.sessions.cuts import Action, Edit

MODELS = {
    "breakpoint": Model(id="claude", input_price=3, cache_read_price=0.3, cache_write_price=3.75),
    "prefix": Model(id="gpt", input_price=3, cache_read_price=0.3),
    "bound": Model(id="claude-5-1", input_price=3, cache_read_price=0.3, cache_write_price=3.75),
    "claude-5": Model(id="claude-5-5", input_price=3, cache_read_price=0.15, cache_write_price=3.75),
    "gpt-6": Model(id="gpt-6.2", input_price=3, cache_read_price=0.15, cache_write_price=3.75),
    "deepseek": Model(id="deepseek", input_price=3, cache_read_price=0.06),
}

Policy = Callable[[Sequence[Message], int], Awaitable[list[Edit]]]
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


@dataclass
class Run:
    points: list[Point] = field(default_factory=list)
    kept: list[Need] = field(default_factory=list)
    lost: list[Need] = field(default_factory=list)
    overflows: int = 0
    fetching: float = 0
    """What it would cost to fetch the lost needs back, in plain input tokens."""
    lost_from: list[str] = field(default_factory=list)
    """For each lost need, the file that it was in, or else the call."""

    @classmethod
    def joined(cls, runs: Sequence["Run"]) -> "Run":
        return cls(
            [point for run in runs for point in run.points],
            [need for run in runs for need in run.kept],
            [need for run in runs for need in run.lost],
            sum(run.overflows for run in runs),
            sum(run.fetching for run in runs),
            [source for run in runs for source in run.lost_from],
        )

    @property
    def cost(self) -> float:
        return sum(point.cost for point in self.points)

    @property
    def tokens(self) -> int:
        return sum(point.tokens for point in self.points)


async def play(messages: Sequence[Message], needs: Sequence[list[Need]], policy: Policy, model: Model) -> Run:
    """One stretch. It ends early where it outgrows the model's limit, since the host would summarise."""
    run, wire = Run(), _Wire()
    last_time, fetched = 0, _Fetched(messages, model)
    for index, reply in enumerate(messages):
        # The replies that a summary keeps follow it, but were requested before it.
        is_kept = reply.time is not None and reply.time < (messages[0].time or 0)
        if index and reply.role == "assistant" and not is_kept:
            now = reply.time or last_time
            unchanged = wire.take(await policy(wire.messages, now), keeps_prefix=not has_breakpoints(model))
            if 0 < model.context_limit < wire.tokens:
                run.overflows = 1
                break
            warm = bool(run.points) and now - last_time <= cache_life_s(model) * 1000
            cached = 0 if not warm else run.points[-1].tokens if unchanged is None else unchanged
            cost = cached * read_share(model) + (wire.tokens - cached) * write_share(model)
            run.points.append(Point(index, wire.tokens, cost, warm and unchanged is not None))
            lost = [need for need in needs[index] if not wire.holds(need)]
            run.kept += [need for need in needs[index] if need not in lost]
            run.lost += lost
            run.lost_from += [_source_of(need, messages) for need in lost]
            run.fetching += fetched.cost(lost, wire.tokens, is_cached=warm and unchanged is None)
            reply, last_time = replace(reply, model=model.id, usage=Usage(prompt=wire.tokens, cached=cached)), now
        wire.append(reply)
    return run


def _source_of(need: Need, messages: Sequence[Message]) -> str:
    calls = [messages[at].calls[place] for at, place in reversed(need.sources)]
    return next((call.paths[0] for call in calls if len(call.paths) == 1), title_of(calls[0]))


class _Fetched:
    """The results that the model would have fetched back. Each then stays in every later request."""

    def __init__(self, messages: Sequence[Message], model: Model) -> None:
        self._messages, self._read, self._write = messages, read_share(model), write_share(model)
        self._places: set[Place] = set()
        self._tokens = 0

    def cost(self, lost: list[Need], request_tokens: int, *, is_cached: bool) -> float:
        """Sending them again, and one more request if this reply needs others."""
        cost, before = self._tokens * (self._read if is_cached else self._write), self._tokens
        for need in lost:
            if self._places.isdisjoint(need.sources):
                at, place = need.sources[-1]
                self._places.add((at, place))
                self._tokens += result_tokens(self._messages[at].calls[place]) + CALL_OVERHEAD_TOKENS
        if self._tokens > before:
            cost += (request_tokens + before) * self._read + (self._tokens - before) * self._write
        return cost


class _Wire:
    """The history as the provider gets it."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._sizes: list[int] = []
        self._edits: _Edits = {}
        self._last: list[Edit] = []
        self._sent = 0
        self.tokens = SYSTEM_TOKENS

    def append(self, message: Message) -> None:
        self.messages.append(message)
        self._sizes.append(message_tokens(message))
        self.tokens += self._sizes[-1]

    def take(self, edits: list[Edit], *, keeps_prefix: bool) -> int | None:
        """Applies a request's edits. If they change what was sent before: the tokens that stay cached."""
        last, sent = self._last, self._sent
        self._last, self._sent = list(edits), len(self.messages)
        # As a rule the edits only gain new ones at their end, and that is quick to see.
        gone, new = ((), edits[len(last) :]) if edits[: len(last)] == last else ({*last} - {*edits}, {*edits} - {*last})
        for edit in gone:
            del self._edits[edit.message, edit.call]
        self._edits.update(((edit.message, edit.call), edit) for edit in new)
        changed = {edit.message for edit in (*gone, *new)}
        for index in changed:
            before, self._sizes[index] = self._sizes[index], self._size(index)
            self.tokens += self._sizes[index] - before
        if min(changed, default=sent) >= sent:
            return None
        return SYSTEM_TOKENS + (sum(self._sizes[: min(changed)]) if keeps_prefix else 0)

    def holds(self, need: Need) -> bool:
        edits = (self._edits.get(place) or self._edits.get((place[0], None)) for place in need.sources)
        return any(not e or e.action is Action.DROP_REASONING or need.text in (e.text or "") for e in edits)

    def _size(self, index: int) -> int:
        message, whole = self.messages[index], self._edits.get((index, None))
        if whole and whole.action is Action.DROP_MESSAGE:
            return 0
        size = prose_tokens(replace(message, reasoning=()) if whole else message)
        for place, call in enumerate(message.calls):
            edit = self._edits.get((index, place))
            if not edit or edit.text is not None:
                size += input_tokens(call) + (tokens_in(edit.text or "") if edit else result_tokens(call))
        return size
