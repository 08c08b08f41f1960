"""Ranks the old calls and reports, and picks those that stay whole through a deep cut."""

from jev_transform.evidence.estimate import chance, could_be_edited
from jev_transform.policy import guards
from jev_transform.policy.opinions import odds_of
from jev_transform.policy.view import View
from jev_transform.transcript.history import Entry, Report
from jev_transform.transcript.messages import Kind, Status, tokens_in

LARGEST_GROWTH = 3
"""What was fetched back can make the working set this many times as large."""
LEAST_NEED = 0.02
"""What is needed less than this, for each thousand tokens, is not worth a place in the working set."""
SPLIT_TOKENS = 200
"""A step that stays splits a run in two, which takes about this much for a second record."""


def working_set(view: View, entries: list[Entry], reports: list[Report], tokens: float) -> set[str]:
    """Returns the keys of what is needed most for its size, as far as it fits. What was fetched back comes first."""
    session, held = view.session, guards.fetched_and_in_use(view)
    sizes = {each.key: tokens_in(each.text) for each in reports}
    needs = {each.key: _fading(view, each.message) for each in reports}
    for entry in entries:
        cut = session.cuts.get(entry.key)
        if not (entry.untouchable or (cut and not cut.is_refill)):
            sizes[entry.key] = entry.tokens + entry.input_tokens - session.freed(entry) + SPLIT_TOKENS
            needs[entry.key] = 10**6 * entry.message if entry in held else _need(view, entry)
    tokens /= session.meter.rate
    tokens = min(LARGEST_GROWTH * tokens, tokens + sum(sizes.get(entry.key, 0) for entry in held))
    kept = set()
    for key in sorted(needs, key=lambda key: -needs[key] / sizes[key]):
        if sizes[key] <= tokens and 1000 * needs[key] >= LEAST_NEED * sizes[key]:
            kept.add(key)
            tokens -= sizes[key]
    return kept


def _need(view: View, entry: Entry) -> float:
    """Returns roughly how often the model would have to fetch this call back."""
    signals, trace = view.session.signals, view.session.signals.traces[entry]
    if entry.call.kind is Kind.TODO or entry.tokens + entry.input_tokens < SPLIT_TOKENS / 2:  # Its line says as much.
        return 0
    if entry.call.kind is Kind.SUBAGENT:
        return 0 if signals.work.is_told_by(entry) else _fading(view, entry.message)
    # Work returns to the files that it has edited.
    returning = (entry.tokens + entry.input_tokens) / 1000 * _fading(view, trace.edited)
    if entry.call.kind is Kind.EDIT:
        is_read_since = any(copy.message > entry.message and copy.call.is_whole_file for copy in trace.copies)
        return 0 if is_read_since or entry.call.status is Status.FAILED else returning * _fading(view, entry.message, 5)
    odds = odds_of(view, entry)
    return chance(odds.use) / 2 + (2 * chance(odds.edit) + returning if could_be_edited(entry, signals) else 0)


def _fading(view: View, message: int, half_lives: int = 1) -> float:
    return float(0.5 ** ((len(view.session.history.messages) - message) / (half_lives * view.tuning.half_life)))
