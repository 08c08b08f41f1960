"""Adds up the runs of many sessions, each against the same session with no plugin."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from bridge.replay.simulation import Run

LEAST_LINES_TO_RANK = 20


class Figures(Struct, frozen=True):
    bill: float
    net_bill: float
    """The bill with one more request each time that a reply needed something that was cut."""
    fetches_per_100: float
    """How many of a hundred requests needed that."""
    median_bill: float
    worst_bill: float
    sent: float
    tokens: int
    peak: int
    names_kept: float
    lines_kept: float
    worst_lines_kept: float
    """Among sessions whose edits quoted at least twenty lines."""
    cache_breaks: int
    overflows: int
    """The summaries at `JEV_CONTEXT_LIMIT`."""
    jev_requests: int
    dollars: float


class Loss(Struct, frozen=True):
    """What replies needed from one file or call after it was cut."""

    source: str
    names: int
    lines: int


def losses(runs: Sequence[Run]) -> list[Loss]:
    """Returns what was needed after its cut, by file or call, the greatest first."""
    run = Run.joined(runs)
    counts = Counter(zip(run.lost_from, (need.kind for need in run.lost), strict=True))
    return [Loss(each, counts[each, "name"], counts[each, "line"]) for each, _ in Counter(run.lost_from).most_common()]


def figures(runs: Sequence[Run], unpruned: Sequence[Run], jev_requests: int = 0) -> Figures:
    ours, plain = Run.joined(runs), Run.joined(unpruned)
    bills = [run.cost / base.cost for run, base in zip(runs, unpruned, strict=True) if base.cost] or [1]
    return Figures(
        bill=round(ours.cost / plain.cost if plain.cost else 1, 3),
        net_bill=round((ours.cost + ours.fetching) / plain.cost if plain.cost else 1, 3),
        fetches_per_100=round(100 * ours.fetches / max(1, len(ours.points)), 1),
        median_bill=round(median(bills), 3),
        worst_bill=round(max(bills), 3),
        sent=round(ours.tokens / plain.tokens if plain.tokens else 1, 3),
        tokens=ours.tokens,
        peak=max((point.tokens for point in ours.points), default=0),
        names_kept=_kept(ours, "name"),
        lines_kept=_kept(ours, "line"),
        worst_lines_kept=min((_kept(run, "line", LEAST_LINES_TO_RANK) for run in runs), default=1),
        cache_breaks=sum(point.broke_cache for point in ours.points),
        overflows=ours.overflows,
        jev_requests=jev_requests,
        dollars=round(ours.cost, 4),
    )


def _kept(run: Run, kind: str, least: int = 1) -> float:
    kept, lost = (sum(need.kind == kind for need in needs) for needs in (run.kept, run.lost))
    return round(kept / (kept + lost), 3) if kept + lost >= least else 1
