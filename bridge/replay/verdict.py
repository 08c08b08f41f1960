"""Answers "should I use this?" with a line for each host, for the terminal and the page alike."""

import time
from collections import defaultdict
from collections.abc import Sequence

from bridge.replay.comparison import NO_PLUGIN, OURS, Comparison
from bridge.replay.counts import ASSUMED_PRICE
from bridge.replay.figures import Figures, figures
from bridge.reports.wording import counted, dollars, summaries

LITTLE = 0.03
"""A saving below this share of the bill is not worth installing anything for."""
SET_UPS = {
    "claude-code": ("Claude Code", "install claude"),
    "codex": ("Codex", "install codex"),
    "opencode": ("opencode", "install"),
    "opencode2": ("opencode", "install"),
    "pi": ("Pi", "install pi"),
    "dsh": ("DeepSeek Harness", "install dsh"),
    "": ("Lists of messages", "serve --upstream URL"),
}
"""What users call each host, and the command that sets it up."""


def figures_of(comparisons: Sequence[Comparison], name: str) -> Figures:
    runs, unpruned = ([each.runs[which] for each in comparisons] for which in (name, NO_PLUGIN))
    return figures(runs, unpruned, sum(each.jev_requests[name] for each in comparisons))


def verdict(comparisons: Sequence[Comparison]) -> list[str]:
    """Returns the lines, with the host that saves most first."""
    by_host = defaultdict(list)
    for each in comparisons:
        by_host[SET_UPS[each.host]].append(each)
    ranked = sorted(by_host.items(), key=lambda item: -sum(each.saved for each in item[1]))
    return [
        f"{title}, {_period(own)}: {_gain(own)} Run `jev-compaction {command}`." for (title, command), own in ranked
    ]


def pricing(comparisons: Sequence[Comparison]) -> str:
    """Says what the dollars are, for sessions that were priced by their own models."""
    unpriced = {model.id or "an unnamed model" for one in comparisons for model in one.models if not model.input_price}
    assumed = f" For {', '.join(sorted(unpriced))}, ${ASSUMED_PRICE} a million tokens is assumed." if unpriced else ""
    return f"Dollars are at each model's list prices. On a plan, go by the share of input.{assumed}"


def _period(comparisons: Sequence[Comparison]) -> str:
    times, sessions = [at for each in comparisons for at in each.period], counted(len(comparisons), "session")
    days = dict.fromkeys(time.strftime("%Y-%m-%d", time.gmtime(end(times) / 1000)) for end in (min, max) if times)
    return f"{sessions} of {' to '.join(days)}" if days else sessions


def _gain(comparisons: Sequence[Comparison]) -> str:
    ours, plain = figures_of(comparisons, OURS), figures_of(comparisons, NO_PLUGIN)
    saved = sum(each.saved for each in comparisons)
    averted = max(0, plain.overflows - ours.overflows) or sum(each.not_yet_due for each in comparisons)
    share = 1 - ours.net_bill / plain.net_bill  # After a summary, things have to be fetched back too.
    money = (
        f"net {'cost' if saved < 0 else 'saving'} {dollars(abs(saved))} of {dollars(plain.dollars * plain.net_bill)}"
    )
    facts = f"{money} ({abs(share):.1%} of input), {ours.fetches_per_100:g} fetches in 100 requests"
    little = " That is little or no gain." if share < LITTLE and not averted else ""
    return f"{facts}, {summaries(averted)} averted.{little}"
