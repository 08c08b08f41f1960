"""Replays a session once for each alternative: no plugin, the real engine in two modes, and plain masking."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from bridge.hosts import NAMES, Host, Recording, host_named
from bridge.replay.counts import counts_of, model_of
from bridge.replay.evidence import needs_of
from bridge.replay.simulation import Policy, Run, play
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.judges.jev.judge import JevJudge
from jev_transform.outcome import Outcome
from jev_transform.policy.answers import CallVerdict
from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.cuts import LAUNCHED_CLIENT, Action, Edit
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger
from jev_transform.transcript.history import title_of
from jev_transform.transcript.messages import Message, Status

NO_LIMIT = 10**9
GOOD_DEAL = 0.12
LATEST_MS = 10**13
"""A later time than this, in the year 2286, is a mistake in the recording."""
MASKED_AFTER_MESSAGES = 10
MASK = "[This old result has been hidden]"


def no_plugin(messages: Sequence[Message], now: int) -> list[Edit]:
    return []


def masking() -> Policy:
    """Hides every result older than ten messages."""
    edits: list[Edit] = []
    done = 1

    def policy(messages: Sequence[Message], now: int) -> list[Edit]:
        nonlocal edits, done
        old = range(done, done := max(done, len(messages) - MASKED_AFTER_MESSAGES))
        edits = edits + [
            Edit(Action.TRUNCATE, index, place, MASK)
            for index in old
            for place, call in enumerate(messages[index].calls)
            if call.status is not Status.RUNNING and len(call.result) > len(MASK)
        ]
        return edits

    return policy


def pruning(engine: Engine, session: Session, model: Model, collected: dict[int, Outcome] | None = None) -> Policy:
    """Returns the real engine as a policy. `collected` gets each outcome that cut, by the length of its history."""

    def policy(messages: Sequence[Message], now: int) -> list[Edit]:
        session.update(messages, engine.tuning.settings.roles)
        outcome = engine.step(session, Request(now=now, model=model))
        if outcome.freed and collected is not None:
            collected[len(messages)] = outcome
        return outcome.edits

    return policy


NO_PLUGIN, OURS, EAGER, MASKING = ALTERNATIVES = ("no plugin", "jev-compaction", "eager mode", "plain masking")


@dataclass(frozen=True)
class NewCuts:
    """The cuts that one request made."""

    request: int
    """Counted from 0 over the whole session."""
    report: str
    cuts: list[tuple[str, CallVerdict]]
    """Each with its call's title."""


@dataclass
class Comparison:
    name: str
    host: str = ""
    period: tuple[int, ...] = ()
    """The times of its first and last message in milliseconds, where the recording has times."""
    models: list[Model] = field(default_factory=list)
    summaries: int = 0
    """How many the host really wrote. Every alternative keeps them."""
    not_yet_due: int = 0
    """How many of those came when our cuts would have left a good deal of room."""
    runs: dict[str, Run] = field(default_factory=lambda: {name: Run() for name in ALTERNATIVES})
    jev_requests: dict[str, int] = field(default_factory=lambda: dict.fromkeys(ALTERNATIVES, 0))
    new_cuts: list[NewCuts] = field(default_factory=list)

    @property
    def saved(self) -> float:
        """The dollars that we would have saved, with the fetches paid on both sides."""
        ours, plain = self.runs[OURS], self.runs[NO_PLUGIN]
        return plain.cost + plain.fetching - ours.cost - ours.fetching


def compare(
    name: str,
    host: Host,
    recording: Recording,
    simulated: Model | None,
    settings: Settings,
    judge: JevJudge | None,
    alternatives: Sequence[str],
) -> Comparison:
    """Prices a session by its own model and usage, or else as if the `simulated` model had served it."""
    # Every host's sessions are pruned before each request, whenever that host itself would let us cut.
    abilities = LAUNCHED_CLIENT if host.runs_behind_proxy else host.abilities
    abilities = replace(abilities, recall=True, stores_cuts=False, loses_originals=False)
    times = [at for messages in recording.stretches for each in messages if 0 < (at := each.time or 0) < LATEST_MS]
    comparison = Comparison(
        name,
        host=next((each for each in NAMES if host_named(each) is host), ""),
        period=(min(times), max(times)) if times else (),
        summaries=0 if recording.conversations else len(recording.stretches) - 1,
    )
    for messages in recording.stretches:
        model = replace(simulated or model_of(messages), context_limit=settings.context_limit or NO_LIMIT)
        needs, counts = needs_of(messages), counts_of(messages, None if simulated else model)
        first_request, outcomes = len(comparison.runs[OURS].points), dict[int, Outcome]()
        eager = replace(settings, mode="eager")
        policies: dict[str, Policy] = {
            NO_PLUGIN: no_plugin,
            OURS: pruning(Engine(settings, judge, Ledger()), Session(name, abilities), model, outcomes),
            EAGER: pruning(Engine(eager, judge, Ledger()), Session(name, abilities), model),
            MASKING: masking(),
        }
        runs: dict[str, Run] = {}
        for alternative in alternatives:
            asked = judge.requests if judge else 0
            runs[alternative] = play(messages, needs, policies[alternative], model, counts)
            comparison.runs[alternative] = Run.joined([comparison.runs[alternative], runs[alternative]])
            comparison.jev_requests[alternative] += (judge.requests if judge else 0) - asked
        ours, plain = runs[OURS].points, runs[NO_PLUGIN].points
        comparison.models += [model] if ours else []
        if ours and comparison.summaries and messages is not recording.stretches[-1]:
            comparison.not_yet_due += ours[-1].tokens <= (1 - GOOD_DEAL) * plain[-1].tokens
        for request, point in enumerate(ours, first_request):
            if outcome := outcomes.get(point.message):
                cuts = [(title_of(messages[d.message].calls[d.call]), d) for d in outcome.verdicts if d.freed]
                comparison.new_cuts.append(NewCuts(request, outcome.report, cuts))
    return comparison
