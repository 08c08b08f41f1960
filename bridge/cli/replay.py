"""The `replay` command."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bridge.cli import sources
from bridge.cli.parallel import in_parallel
from bridge.cli.terminal import (
    complain,
    logger,
    say,
    settings_with_complaints,
    show_json,
    show_table,
    write_private,
)
from bridge.replay.comparison import ALTERNATIVES, NO_PLUGIN, OURS, Comparison, compare
from bridge.replay.figures import Figures, Loss, losses
from bridge.replay.page import page
from bridge.replay.simulation import MODELS
from bridge.replay.verdict import figures_of, pricing, verdict
from jev_transform.config.settings import Settings
from jev_transform.errors import InputError
from jev_transform.judges.choice import choose_judge
from jev_transform.judges.jev.judge import JevJudge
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


def configure_replay(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    what = "session files, folders or opencode session ids; by default, every host's recent sessions"
    source.add_argument("sessions", nargs="*", default=[], metavar="FILE", help=what)
    sources.add_last(source)
    parser.add_argument("--compare", action="store_true", help="compare with other pruners, and list what was missed")
    parser.add_argument("--cache", choices=CACHES, help="simulate this kind of model, in place of the recorded counts")
    parser.add_argument("--judge", choices=["local", *PROVIDERS], default="local", help="a hosted judge costs money")
    parser.add_argument("--html", type=Path, nargs="?", const=Path("replay.html"), metavar="PAGE", help="draw it")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def replay_command(arguments: argparse.Namespace) -> int:
    """Should you use this? See what it would have saved in your own past sessions."""
    settings = settings_with_complaints()
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html would overwrite {arguments.html}. Give it a name that ends in .html.")
    names = [sources.last_session()] if arguments.last else arguments.sessions
    model = MODELS.get(arguments.cache)
    alternatives = ALTERNATIVES if arguments.compare or arguments.json else (NO_PLUGIN, OURS)
    comparisons = list(_compare_all(names, model, replace(settings, provider=arguments.judge), alternatives))
    if not comparisons:
        where = "there" if names else "for opencode, Pi, Claude Code, DeepSeek Harness or Codex on this machine"
        raise InputError(f"No session was found {where}. Name a session's file, or a folder that has some.")
    answer = verdict(comparisons)
    method = f"Judge: {arguments.judge}. Mode: {settings.mode}. " + (
        f"Sizes are estimates, priced at ${model.input_price:g} a million input tokens, with {CACHES[arguments.cache]}."
        if model
        else pricing(comparisons)
    )
    if arguments.html:
        write_private(arguments.html, page(comparisons, answer, method, settings.secrets).encode())
    pooled = {name: figures_of(comparisons, name) for name in alternatives}
    requests = sum(len(each.runs[NO_PLUGIN].points) for each in comparisons)
    lost = [
        replace(each, source=masked(each.source, settings.secrets))
        for each in losses([one.runs[OURS] for one in comparisons])
    ]
    if arguments.json:
        each = [{"session": one.name, "figures": figures_of([one], OURS)} for one in comparisons]
        about = {"cache": arguments.cache or "recorded", "judge": arguments.judge, "mode": settings.mode}
        results = {"alternatives": pooled, "sessions": each, "losses": lost}
        show_json({"verdict": answer, **about, "requests": requests, **results})
        return 0
    kept = f"{pooled[OURS].names_kept:.1%} of the names and {pooled[OURS].lines_kept:.1%} of the lines"
    say(*answer, "", f"In {requests:,} recorded requests, {kept} that a reply needed were still in sight.")
    say("Where one was not, the net saving pays for a fetch: one more request, to get it back.", method)
    if arguments.compare:
        _show(pooled, with_overflows=bool(settings.context_limit))
        _show_losses(lost)
    else:
        say("`--compare` sets this beside other pruners, and `--html` draws it.")
    if arguments.html:
        say(f"Wrote {arguments.html}")
    return 0


def _compare_all(
    names: list[str], model: Model | None, settings: Settings, alternatives: Sequence[str]
) -> Iterator[Comparison]:
    """A session that the user has named must be readable. One that we found may be passed over, with a note."""
    found = [each for name in names for each in (sources.sessions_in(Path(name)) if Path(name).is_dir() else [name])]
    found, judge = found if names else sources.recent_sessions(), choose_judge(settings, logger(debug=False))
    work = partial(_compare_one, model, settings, judge, alternatives)
    # A hosted judge's limits on requests hold for one process.
    for name, result in zip(found, in_parallel(work, found, "Replaying", alone=judge is not None), strict=True):
        if isinstance(result, InputError):
            if name in names:
                raise result
            complain(f"{result} It is left out.")
        elif result.models:
            yield result
        elif name in names:
            complain(f"{name} has no reply of a model, so it is left out.")


def _compare_one(
    model: Model | None, settings: Settings, judge: JevJudge | None, alternatives: Sequence[str], name: str
) -> Comparison | InputError:
    try:
        host, recording = sources.load(name)
    except InputError as error:
        return error
    return compare(Path(name).name, host, recording, model, settings, judge, alternatives)


def _show(pooled: dict[str, Figures], *, with_overflows: bool) -> None:
    rows = {
        "dollars": "{0.dollars:,.2f}",
        "bill": "{0.bill:.3f}",
        "  median session": "{0.median_bill:.3f}",
        "  worst session": "{0.worst_bill:.3f}",
        "net bill": "{0.net_bill:.3f}",
        "fetches in 100": "{0.fetches_per_100:g}",
        "tokens sent": "{0.tokens:,}",
        "peak context": "{0.peak:,}",
        "names kept": "{0.names_kept:.1%}",
        "lines kept": "{0.lines_kept:.1%}",
        "cache breaks": "{0.cache_breaks:,}",
        "Jev requests": "{0.jev_requests:,}",
    } | ({"summaries": "{0.overflows}"} if with_overflows else {})
    say("")
    columns = ["", *(f">{name}" for name in pooled)]
    show_table(columns, ([label, *map(form.format, pooled.values())] for label, form in rows.items()))


def _show_losses(lost: list[Loss]) -> None:
    if not lost:
        return
    say("")
    rows = ([each.source, f"{each.names:,}", f"{each.lines:,}"] for each in lost[:MOST_LOSSES])
    show_table(["needed after it was cut", ">names", ">lines"], rows)
    more = f"--json lists {len(lost) - MOST_LOSSES:,} more. " if len(lost) > MOST_LOSSES else ""
    say(f"{more}To keep a file whole, name it in JEV_PROTECT.")
