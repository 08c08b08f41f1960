"""The `replay` command."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from rich.progress import track

from bridge.cli import sources
from bridge.cli.terminal import (
    complain,
    console,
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
from jev_transform.judges.jev.providers import PROVIDERS
from jev_transform.privacy.masking import masked
from jev_transform.provider.model import Model

MOST_LOSSES = 10
PROGRESS_S = 10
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
    parser.add_argument("--cache", choices=CACHES, help="simulate this kind of model, in place of the recorded counts")
    parser.add_argument("--judge", choices=["local", *PROVIDERS], default="local", help="a hosted judge costs money")
    parser.add_argument("--html", type=Path, nargs="?", const=Path("replay.html"), metavar="PAGE", help="draw it")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def replay_command(arguments: argparse.Namespace) -> int:
    """Show what pruning would have saved and lost in your own sessions, beside the alternatives."""
    settings = settings_with_complaints()
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html would overwrite {arguments.html}. Give it a name that ends in .html.")
    names = [sources.last_session()] if arguments.last else arguments.sessions
    model = MODELS.get(arguments.cache)
    comparisons = list(_compare_all(names, model, replace(settings, provider=arguments.judge)))
    if not comparisons:
        where = "there" if names else "for opencode, Pi, Claude Code, DeepSeek Harness or Codex on this machine"
        raise InputError(f"No session was found {where}. Name a session's file, or a folder that has some.")
    answer = verdict(comparisons, settings.context_limit, settings.budget)
    method = f"Judge: {arguments.judge}. Mode: {settings.mode}. " + (
        f"Sizes are estimates, priced at ${model.input_price:g} a million input tokens, with {CACHES[arguments.cache]}."
        if model
        else pricing(comparisons)
    )
    if arguments.html:
        write_private(arguments.html, page(comparisons, answer, method, settings.secrets).encode())
    pooled = {name: figures_of(comparisons, name) for name in ALTERNATIVES}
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
    say(*answer, "", f"{len(comparisons)} session(s), {requests:,} requests. {method}")
    _show(pooled, with_overflows=bool(settings.context_limit))
    say("Names and lines are those that a later reply had seen only in a result. The replies are recorded ones.")
    say("The net bill pays for one more request each time that a reply needed something that had been cut.")
    if lost:
        _show_losses(lost)
    if arguments.html:
        say(f"Wrote {arguments.html}")
    return 0


def _compare_all(names: list[str], model: Model | None, settings: Settings) -> Iterator[Comparison]:
    """A session that the user has named must be readable. One that we found may be passed over, with a note."""
    found = [each for name in names for each in (sources.sessions_in(Path(name)) if Path(name).is_dir() else [name])]
    judge = choose_judge(settings, logger(debug=False))
    for name in _with_progress(found if names else sources.recent_sessions()):
        try:
            host, recording = sources.load(name)
        except InputError as error:
            if name in names:
                raise
            complain(f"{error} It is left out.")
            continue
        comparison = compare(Path(name).name, host, recording, model, settings, judge)
        if comparison.models or name in names:
            yield comparison


def _with_progress(names: list[str]) -> Iterator[str]:
    """Shows a bar on a terminal. Elsewhere it writes a line now and then."""
    errors, said_at = console(stderr=True), time.monotonic()
    for done, name in enumerate(
        track(names, "Replaying", console=errors, transient=True, disable=not errors.is_terminal)
    ):
        if not errors.is_terminal and time.monotonic() > said_at + PROGRESS_S:
            complain(f"Replayed {done} of {len(names)} sessions.")
            said_at = time.monotonic()
        yield name


def _show(pooled: dict[str, Figures], *, with_overflows: bool) -> None:
    rows = {
        "dollars": "{0.dollars:,.2f}",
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
    } | ({"summaries": "{0.overflows}"} if with_overflows else {})
    columns = ["", *(f">{name}" for name in pooled)]
    show_table(columns, ([label, *map(form.format, pooled.values())] for label, form in rows.items()))


def _show_losses(lost: list[Loss]) -> None:
    say("")
    rows = ([each.source, f"{each.names:,}", f"{each.lines:,}"] for each in lost[:MOST_LOSSES])
    show_table(["needed after it was cut", ">names", ">lines"], rows)
    more = f"--json lists {len(lost) - MOST_LOSSES:,} more. " if len(lost) > MOST_LOSSES else ""
    say(f"{more}To keep a file whole, name it in JEV_PROTECT.")
