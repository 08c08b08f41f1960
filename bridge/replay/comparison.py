"""Replays a session once for each alternative."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from bridge.hosts import Host, Recording
from bridge.replay.evidence import needs_of
from bridge.replay.policies import masking, no_plugin, pruning
from bridge.replay.simulation import Policy, Run, play
from jev_transform.config.settings import Settings
from jev_transform.conversation.history import title_of
from jev_transform.engine import Engine
from jev_transform.judges.jev.judge import JevJudge
from jev_transform.outcome import Outcome
from jev_transform.policy.answers import CallVerdict
from jev_transform.provider.model import Model
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger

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
    runs: dict[str, Run] = field(default_factory=lambda: {name: Run() for name in ALTERNATIVES})
    jev_requests: dict[str, int] = field(default_factory=lambda: dict.fromkeys(ALTERNATIVES, 0))
    new_cuts: list[NewCuts] = field(default_factory=list)


async def compare(
    name: str, host: Host, recording: Recording, model: Model, settings: Settings, judge: JevJudge | None
) -> Comparison:
    # Every host's sessions are pruned before each request, whenever that host itself would let us cut.
    abilities = replace(host.abilities, recall=True, stores_cuts=False, loses_originals=False)
    comparison = Comparison(name)
    for messages in recording.stretches:
        needs, first_request = needs_of(messages), len(comparison.runs[OURS].points)
        outcomes: dict[int, Outcome] = {}
        eager = replace(settings, mode="eager")
        policies: dict[str, Policy] = {
            NO_PLUGIN: no_plugin,
            OURS: pruning(Engine(settings, judge, Ledger()), Session(name, abilities), model, outcomes),
            EAGER: pruning(Engine(eager, judge, Ledger()), Session(name, abilities), model),
            MASKING: masking(),
        }
        for alternative, policy in policies.items():
            asked = judge.requests if judge else 0
            run = await play(messages, needs, policy, model)
            comparison.runs[alternative] = Run.joined([comparison.runs[alternative], run])
            comparison.jev_requests[alternative] += (judge.requests if judge else 0) - asked
        for request, point in enumerate(comparison.runs[OURS].points[first_request:], first_request):
            if outcome := outcomes.get(point.message):
                cuts = [(title_of(messages[d.message].calls[d.call]), d) for d in outcome.verdicts if d.freed]
                comparison.new_cuts.append(NewCuts(request, outcome.report, cuts))
    return comparison
