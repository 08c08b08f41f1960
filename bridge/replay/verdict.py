"""Answers "should I use this?" in a few lines, for the terminal and the page alike."""

from collections.abc import Sequence

from bridge.replay.comparison import NO_PLUGIN, OURS, TRIED_BUDGET, Comparison
from bridge.replay.counts import ASSUMED_PRICE
from bridge.replay.figures import Figures, figures
from bridge.reports.wording import counted, dollars

LITTLE = 0.03
"""A saving below this share of the bill is not worth installing anything for."""
CLEARLY_MORE = 0.05
"""A budget costs evidence, so it is suggested only if it saves this share of the bill on top."""


def figures_of(comparisons: Sequence[Comparison], name: str) -> Figures:
    runs, unpruned = ([each.runs[which] for each in comparisons] for which in (name, NO_PLUGIN))
    return figures(runs, unpruned, sum(each.jev_requests[name] for each in comparisons))


def verdict(comparisons: Sequence[Comparison], limit: int | None, budget: int) -> list[str]:
    ours, plain = figures_of(comparisons, OURS), figures_of(comparisons, NO_PLUGIN)
    return [
        _money(ours, plain, len(comparisons)),
        _summaries(comparisons, ours, plain, limit),
        f"Evidence kept: {ours.names_kept:.1%} of the names and {ours.lines_kept:.1%} of the lines that later replies "
        "needed" + (f", against {plain.names_kept:.1%} and {plain.lines_kept:.1%} without us." if limit else "."),
        *(_budget_kept(comparisons, budget) if budget else _budget_suggested(comparisons, ours, plain)),
        *dict.fromkeys(each.advice for each in comparisons),
    ]


def pricing(comparisons: Sequence[Comparison]) -> str:
    """Says what the dollars are, for sessions that were priced by their own models."""
    unpriced = {model.id or "an unnamed model" for one in comparisons for model in one.models if not model.input_price}
    assumed = f" For {', '.join(sorted(unpriced))}, ${ASSUMED_PRICE} a million tokens is assumed." if unpriced else ""
    return f"Each session has its own model's list prices, and its recorded token counts and cache misses.{assumed}"


def _money(ours: Figures, plain: Figures, sessions: int) -> str:
    saved, whole = plain.dollars - ours.dollars, f"{dollars(plain.dollars)} of input in {counted(sessions, 'session')}"
    if saved < 0:
        return f"Pruning would have added {dollars(-saved)} ({ours.bill - 1:.1%}) to {whole}."
    little = " That is little or nothing." if 1 - ours.bill < LITTLE else ""
    return f"Pruning would have saved {dollars(saved)} ({1 - ours.bill:.1%}) of {whole}.{little}"


def _summaries(comparisons: Sequence[Comparison], ours: Figures, plain: Figures, limit: int | None) -> str:
    if limit:
        averted = max(0, plain.overflows - ours.overflows)
        return f"Summaries averted: {averted:,} of {plain.overflows:,}, at a limit of {limit:,} tokens."
    written, later = sum(each.summaries for each in comparisons), sum(each.not_yet_due for each in comparisons)
    found = f"{later:,} of the {written:,} recorded would not have been due yet" if written else "none was recorded"
    return f"Summaries averted: {found}. Set JEV_CONTEXT_LIMIT to try a limit."


def _budget_kept(comparisons: Sequence[Comparison], budget: int) -> list[str]:
    ours, plain = (
        sum(any(point.tokens > budget for point in each.runs[name].points) for each in comparisons)
        for name in (OURS, NO_PLUGIN)
    )
    return [f"That is with JEV_BUDGET={budget}, which {counted(ours, 'session')} passed, against {plain:,} without us."]


def _budget_suggested(comparisons: Sequence[Comparison], ours: Figures, plain: Figures) -> list[str]:
    tried = figures([each.with_budget for each in comparisons], [each.runs[NO_PLUGIN] for each in comparisons])
    if tried.bill > ours.bill - CLEARLY_MORE or tried.net_bill >= ours.net_bill:
        return []
    saved = f"{dollars(plain.dollars - tried.dollars)} ({1 - tried.bill:.1%})"
    kept = f"{tried.names_kept:.1%} of the names and {tried.lines_kept:.1%} of the lines"
    return [f"With JEV_BUDGET={TRIED_BUDGET // 1000}k it would have saved {saved}, and kept {kept}."]
