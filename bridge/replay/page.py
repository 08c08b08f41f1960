"""Draws replays as one HTML page that needs no network and runs no script. Session text is masked and escaped."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import accumulate

from bridge.replay.comparison import NO_PLUGIN, OURS, Comparison
from bridge.replay.verdict import figures_of
from bridge.reports.wording import dollars
from jev_transform.privacy.masking import masked, printable, shareable
from jev_transform.transcript.messages import well_formed

WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT = 520, 260, 56, 12, 40, 12

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2330; background: #fff; max-width: 1080px;
  margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; margin: 0 0 6px } summary { cursor: pointer; overflow-wrap: anywhere }
.session { margin-top: 10px; padding-top: 10px; border-top: 1px solid #e4e7ee }
p { margin: 2px 0; color: #505a6e } figcaption { font-weight: 600; margin-top: 10px }
.charts { display: flex; flex-wrap: wrap; gap: 0 24px } figure { flex: 1 1 420px; margin: 0 }
svg { width: 100% } svg text { font-size: 12px; fill: #505a6e } .grid { stroke: #e4e7ee }
polyline { fill: none; stroke-width: 2.5; stroke-linejoin: round }
.plain { stroke: #8a93a6; color: #6b7488 } .ours { stroke: #0b6bcb; color: #0b6bcb }
.cut { stroke: #c96a00; color: #b35f00; stroke-dasharray: 4 3; stroke-width: 1.5 } span { margin-right: 18px }
table { border-collapse: collapse; width: 100%; margin-top: 12px; font-size: 13.5px }
th, td { text-align: left; padding: 3px 10px 3px 0; border-bottom: 1px solid #e4e7ee }
td:nth-child(2) { font-family: ui-monospace, monospace; overflow-wrap: anywhere }
td:nth-child(4), th:nth-child(4) { text-align: right }
"""


def page(comparisons: Sequence[Comparison], verdict: Sequence[str], method: str, secrets: tuple[str, ...] = ()) -> str:
    """Returns the page: the verdict, and then the sessions, those that save most first."""
    ranked = sorted(comparisons, key=lambda each: -each.saved)
    sections = "\n".join(_section(each, secrets, is_open=len(ranked) == 1) for each in ranked)
    lines = (escape(printable(line)) for line in [*verdict, method])
    return well_formed(f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>jev-compaction replay</title><style>{STYLE}</style></head>
<body><h1>What pruning would have saved</h1>{"".join(f"<p>{line}</p>" for line in lines)}
{sections}
</body></html>
""")


def _section(comparison: Comparison, secrets: tuple[str, ...], *, is_open: bool) -> str:
    runs = [comparison.runs[NO_PLUGIN], comparison.runs[OURS]]
    result, saved = figures_of([comparison], OURS), comparison.saved
    sizes = [[float(point.tokens) for point in run.points] for run in runs]
    costs = [list(accumulate(point.dollars for point in run.points)) for run in runs]
    rows = "".join(
        _row("td", [made.request + 1, masked(title, secrets), cut.verdict, f"{cut.freed:,}", cut.reason])
        for made in comparison.new_cuts
        for title, cut in made.cuts
    )
    table = f"<table>{_row('th', ['Request', 'Call', 'Cut', 'Tokens freed', 'Why'])}{rows}</table>"
    cuts = f"<details><summary>Every cut</summary>{table}</details>" if rows else "<p>No cut was worth making.</p>"
    return f"""<details class="session"{" open" * is_open}><summary><strong>{dollars(saved)}</strong> saved of
{dollars(runs[0].cost)} in {escape(shareable(comparison.name, secrets))}</summary>
<p>{result.net_bill:.0%} of the bill, with fetches paid, and {result.sent:.0%} of the tokens,
keeping {result.names_kept:.0%} of the names and {result.lines_kept:.0%} of the lines that later replies needed.</p>
<div class="charts">
{_chart("Context size, in tokens", sizes, lambda tokens: f"{tokens / 1000:g}k", comparison)}
{_chart("Cumulative input cost", costs, lambda dollars: f"${dollars:,.2f}", comparison)}
</div>
<p><span class="plain">━ {NO_PLUGIN}</span><span class="ours">━ {OURS}</span><span class="cut">┆ new cuts</span></p>
{cuts}</details>"""


def _chart(title: str, series: list[list[float]], label: Callable[[float], str], comparison: Comparison) -> str:
    count = max(2, *map(len, series))
    levels = _ticks(max((value for values in series for value in values), default=1) or 1)

    def x(request: float) -> str:
        return f"{LEFT + (WIDTH - LEFT - RIGHT) * request / (count - 1):.1f}"

    def y(value: float) -> str:
        return f"{HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * value / levels[-1]:.1f}"

    shapes = [
        f'<line class="grid" x1="{x(0)}" x2="{x(count - 1)}" y1="{y(level)}" y2="{y(level)}"/>'
        f'<text x="{LEFT - 6}" y="{y(level)}" dy="4" text-anchor="end">{label(level)}</text>'
        for level in levels
    ]
    shapes += [
        f'<text x="{x(tick - 1)}" y="{HEIGHT - BOTTOM + 16}" text-anchor="middle">{tick:g}</text>'
        for tick in _ticks(count)
        if 1 <= tick <= count and tick == int(tick)
    ]
    shapes.append(f'<text x="{x((count - 1) / 2)}" y="{HEIGHT - 6}" text-anchor="middle">request</text>')
    shapes += [
        f'<line class="cut" x1="{x(made.request)}" x2="{x(made.request)}" y1="{TOP}" y2="{y(0)}">'
        f"<title>{escape(printable(made.report))}</title></line>"
        for made in comparison.new_cuts
    ]
    for style, values in zip(("plain", "ours"), series, strict=True):
        points = " ".join(f"{x(request)},{y(value)}" for request, value in enumerate(values))
        shapes.append(f'<polyline class="{style}" points="{points}"/>')
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(shapes)}</svg>'
    return f"<figure><figcaption>{title}</figcaption>{svg}</figure>"


def _ticks(most: float) -> list[float]:
    """Round numbers from 0 to just past `most`."""
    unit = 10 ** math.floor(math.log10(most / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if most / (unit * factor) <= 6)
    return [step * index for index in range(math.ceil(most / step) + 1)]


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(printable(str(cell)))}</{tag}>' for cell in cells)}</tr>\n"
