"""Counts the later used names that stand-ins of web and MCP results keep, for each share of the tokens freed.

python -m tests.fitting.stand_ins SESSION...

Each result is cut at once, and again when it is no longer pinned, with a range of budgets.
Between those, we interpolate.
"""

import sys
from collections import Counter, defaultdict
from itertools import pairwise, product

from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.text.excerpts import excerpt
from jev_transform.transcript.messages import Kind, tokens_in
from jev_transform.tuning import Tuning
from tests.fitting.recordings import load

BUDGETS = (0, 200, 500, 1000, 2000, 4000, 8000, 16_000)
SHARES_FREED = (0.92, 0.9, 0.87, 0.85)
DELAYS = (0, 6)
LEAST_CHARS = 1000
SAMPLES = {
    "Web and MCP": lambda call: call.kind is Kind.WEB or call.tool.startswith("mcp__"),
    "Those and every other unknown tool": lambda call: call.kind in (Kind.WEB, Kind.OTHER) or "mcp__" in call.tool,
}


def count_in(messages, needs, is_in_sample, delay, counts):
    tuning, session, used = Tuning(), Session("stand-ins", Abilities()), defaultdict(list)
    for index, own in enumerate(needs):
        for need in (need for need in own if need.kind == "name"):
            used[need.sources[-1]].append((index, need.text))
    for at, message in enumerate(messages):
        for place, call in enumerate(message.calls):
            if is_in_sample(call) and len(call.result) >= LEAST_CHARS:
                session.update(messages[: at + 1 + delay])
                entry = session.history.by_message[at][place]
                names = [text for index, text in used[at, place] if index > at + delay]
                for budget in BUDGETS:
                    text = excerpt(entry, session.signals, min(budget, len(call.result) // 2), "0" * 8, tuning)
                    counts[budget].update(results=1, tokens=entry.tokens, names=len(names))
                    counts[budget].update(left=tokens_in(text), kept=sum(name in text for name in names))


def report(stretches, sample, delay):
    counts = defaultdict(Counter)
    for stretch in stretches:
        count_in(*stretch, SAMPLES[sample], delay, counts)
    points = [(1 - each["left"] / each["tokens"], each["kept"]) for each in counts.values()]
    print(
        f"{sample}, cut after {delay} messages; {counts[0]['results']} results, {counts[0]['names']} names:",
        *(f"{a:.1%}: {b}," for a, b in points),
    )
    for share in SHARES_FREED:
        for (more, few), (less, many) in pairwise(points):
            if less < share <= more:
                print(f"{share:.0%} freed: {few + (many - few) * (more - share) / (more - less):.0f} names kept")


if __name__ == "__main__":
    recorded = [stretch for path in sys.argv[1:] for stretch in load(path).stretches]
    for each in product(SAMPLES, DELAYS):
        report(recorded, *each)
