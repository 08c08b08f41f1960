"""Show what saved sessions would have cost and lost, request by request, beside the alternatives."""

import argparse
from pathlib import Path

import anyio
from msgspec.structs import replace
from rich.progress import track

from bridge.cli import sources
from bridge.cli.output_files import write_private
from bridge.cli.terminal import console, logger, say, settings_with_complaints, show_json, show_table
from bridge.replay.comparison import ALTERNATIVES, NO_PLUGIN, OURS, Comparison, compare
from bridge.replay.figures import Figures, Loss, figures, losses
from bridge.replay.page import page
from bridge.replay.simulation import MODELS
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError
from jev_transform.judges.choice import choose_judge
from jev_transform.judges.jev.providers import PROVIDERS
from jev_transform.privacy.masking import masked
from jev_transform.provider.model import Model

MOST_LOSSES = 10
CACHES = {
    "breakpoint": "Anthropic's cache, where any old change rewrites the history",
    "prefix": "a prefix cache, as of GPT-5.4",
    "bound": "Anthropic's cache, and thinking bound to what precedes it",
    "claude-5": "the cache and the bound thinking of Claude 5.5",
    "gpt-6": "the cache and the bound reasoning of GPT-6.2",
    "deepseek": "DeepSeek's prefix cache",
}


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "sessions", nargs="*", default=[], metavar="FILE", help="session files, or opencode session ids"
    )
    sources.add_last(source)
    parser.add_argument("--cache", choices=CACHES, default="breakpoint", help="the kind of model to price")
    parser.add_argument("--judge", choices=["local", *PROVIDERS], default="local", help="a hosted judge costs money")
    parser.add_argument("--html", type=Path, nargs="?", const=Path("replay.html"), metavar="PAGE", help="draw it")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_with_complaints()
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html would overwrite {arguments.html}. Give it a name that ends in .html.")
    names = [sources.last_session()] if arguments.last else arguments.sessions
    model = replace(MODELS[arguments.cache], context_limit=settings.context_limit or 0)
    comparisons = anyio.run(_compare_all, names, model, replace(settings, provider=arguments.judge))
    assumptions = (
        f"Judge: {arguments.judge}. Mode: {settings.mode}. Priced at ${model.input_price:g} a million input tokens, "
        f"with {CACHES[arguments.cache]}."
    )
    if arguments.html:
        write_private(arguments.html, page(comparisons, model, assumptions, settings.secrets).encode())
    pooled = {name: _figures(comparisons, name) for name in ALTERNATIVES}
    requests = sum(len(each.runs[NO_PLUGIN].points) for each in comparisons)
    lost = [
        replace(each, source=masked(each.source, settings.secrets))
        for each in losses([one.runs[OURS] for one in comparisons])
    ]
    if arguments.json:
        each = [{"session": one.name, "figures": _figures([one], OURS)} for one in comparisons]
        about = {"cache": arguments.cache, "judge": arguments.judge, "mode": settings.mode, "requests": requests}
        show_json({**about, "alternatives": pooled, "sessions": each, "losses": lost})
        return 0
    say(f"{len(comparisons)} session(s), {requests:,} requests. {assumptions}")
    _show(pooled, with_overflows=model.context_limit > 0)
    say("Names and lines are those that a later reply had seen only in a result. The replies are recorded ones.")
    say("The net bill pays for one more request each time that a reply needed something that had been cut.")
    if lost:
        _show_losses(lost)
    if arguments.html:
        say(f"Wrote {arguments.html}")
    return 0


async def _compare_all(names: list[str], model: Model, settings: Settings) -> list[Comparison]:
    judge, errors = choose_judge(settings, logger(debug=False)), console(stderr=True)
    comparisons = [
        await compare(Path(name).name, *sources.load(name), model, settings, judge)
        for name in track(names, "Replaying", console=errors, transient=True, disable=not errors.is_terminal)
    ]
    if judge:
        await judge.aclose()
    return comparisons


def _figures(comparisons: list[Comparison], name: str) -> Figures:
    runs, unpruned = ([each.runs[which] for each in comparisons] for which in (name, NO_PLUGIN))
    return figures(runs, unpruned, sum(each.jev_requests[name] for each in comparisons))


def _show(pooled: dict[str, Figures], *, with_overflows: bool) -> None:
    rows = {
        "bill": "{0.bill:.3f}",
        "  median session": "{0.median_bill:.3f}",
        "  worst session": "{0.worst_bill:.3f}",
        "net bill": "{0.net_bill:.3f}",
        "tokens sent": "{0.tokens:,}",
        "peak context": "{0.peak:,}",
        "names kept": "{0.names_kept:.1%}",
        "lines kept": "{0.lines_kept:.1%}",
        "cache breaks": "{0.cache_breaks:,}",
        "Jev requests": "{0.jev_requests:,}",
    } | ({"overflows": "{0.overflows}"} if with_overflows else {})
    columns = ["", *(f">{name}" for name in pooled)]
    show_table(columns, ([label, *map(form.format, pooled.values())] for label, form in rows.items()))
    if with_overflows:
        say("A stretch ends at its overflow, so the columns pay for different requests.")


def _show_losses(lost: list[Loss]) -> None:
    say("")
    rows = ([each.source, f"{each.names:,}", f"{each.lines:,}"] for each in lost[:MOST_LOSSES])
    show_table(["needed after it was cut", ">names", ">lines"], rows)
    more = f"--json lists {len(lost) - MOST_LOSSES:,} more. " if len(lost) > MOST_LOSSES else ""
    say(f"{more}To keep a file whole, name it in JEV_PROTECT.")
