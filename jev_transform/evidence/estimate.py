"""The local judge: three logistic models of whether a result is used in the next thirty messages.

One asks whether an edit will have to quote its lines, which only the whole result can serve. The other
asks whether a name in it will be used, which an outline can. The third is for data, which no edit quotes, and asks
whether one of its values will be used. tests/fitting/fit.py and tests/fitting/values.py write the weights.
"""

from functools import cache
from math import exp, inf, log, log1p
from operator import mul
from pathlib import Path
from typing import NamedTuple

import msgspec

from jev_transform.evidence.data import is_data
from jev_transform.evidence.files import DOCUMENTS, NEVER, File
from jev_transform.evidence.signals import Signals
from jev_transform.transcript.history import Entry
from jev_transform.transcript.messages import Kind

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
HALF_LIFE_MESSAGES = 8
UNKNOWN_TOOL_SHIFT = 1.0
"""Added to the log odds of an unknown tool that shows a file, about which the recorded sessions say little."""

_NO_FILE = File("", "", "", foreign=False)
_LIKE_READS = (Kind.READ, Kind.OTHER)


class Features(NamedTuple):
    bias: float
    read: float
    search: float
    web: float
    log_size: float
    log_age: float
    earlier_turn: float
    log_turns_since: float
    superseded: float
    repeated_share: float
    document: float
    foreign_file: float
    starts_mid_file: float
    log_fresh_names: float
    fresh_share: float
    echoed_lately: float
    file_edited_lately: float
    folder_edited_lately: float
    file_mentioned_lately: float
    log_reads_of_file: float
    file_on_todo: float
    todo_is_open: float
    no_edit_since: float
    trusts_old_reads: float


class Weights(NamedTuple):
    edit: Features
    use: Features
    value: Features


class Estimate(NamedTuple):
    """Log odds."""

    edit: float
    use: float

    def shifted(self, by: float) -> "Estimate":
        return Estimate(self.edit + by, self.use + by)


@cache
def shipped_weights() -> Weights:
    models = msgspec.json.decode(WEIGHTS_FILE.read_bytes(), type=dict[str, dict[str, float]])
    return Weights(*(Features(**models[name]) for name in Weights._fields))


def estimate(entry: Entry, signals: Signals, weights: Weights) -> Estimate:
    values = features_of(entry, signals)
    if is_data(entry.call):
        return Estimate(-inf, sum(map(mul, values, weights.value)))
    shift = UNKNOWN_TOOL_SHIFT if entry.call.kind is Kind.OTHER else 0
    return Estimate(shift + sum(map(mul, values, weights.edit)), shift + sum(map(mul, values, weights.use)))


def chance(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))


def could_be_edited(entry: Entry, signals: Signals) -> bool:
    """Tells whether the result may be the only copy of text that an edit would quote."""
    call, trace = entry.call, signals.traces[entry]
    shows_text = call.kind in _LIKE_READS or (call.kind is Kind.COMMAND and bool(call.paths))
    return shows_text and not trace.superseded and not call.attachments and not is_data(call)


def features_of(entry: Entry, signals: Signals) -> Features:
    history, trace, kind = signals.history, signals.traces[entry], entry.call.kind
    now, turns = len(history.messages), history.turn - trace.newest.turn
    file = _leading_file(trace.files, signals)

    def lately(message: int) -> float:
        return HALF_LIFE_MESSAGES / (HALF_LIFE_MESSAGES + now - message)

    return Features(
        bias=1,
        read=kind in _LIKE_READS,
        search=kind is Kind.SEARCH,
        web=kind is Kind.WEB,
        log_size=log((entry.tokens + 10) / 1000),
        log_age=log((now - trace.newest.message) / 10),
        earlier_turn=turns > 0,
        log_turns_since=log1p(turns),
        superseded=trace.superseded,
        repeated_share=1 if trace.superseded else trace.repeated,
        document=file.name.endswith(DOCUMENTS),
        foreign_file=file.foreign,
        starts_mid_file=entry.call.span[0] > 1,
        log_fresh_names=log1p(len(trace.fresh)),
        fresh_share=len(trace.fresh) / (trace.names + 1),
        echoed_lately=lately(trace.echoed),
        file_edited_lately=lately(file.edited),
        folder_edited_lately=lately(signals.folder_edited.get(file.folder, NEVER) if file.name else NEVER),
        file_mentioned_lately=lately(signals.mentioned.get(file.name, NEVER)),
        log_reads_of_file=log1p(file.reads),
        file_on_todo=bool(file.name) and file.name in signals.todo_words,
        todo_is_open=bool(signals.todo_words),
        no_edit_since=signals.last_edit < trace.newest.message,
        trusts_old_reads=signals.trusts_old_reads if turns else 0,
    )


def _leading_file(files: list[File], signals: Signals) -> File:
    """One command can show several files. The one that was last worked on speaks for them all."""
    if len(files) < 2:
        return files[0] if files else _NO_FILE
    return max(files, key=lambda each: max(each.edited, signals.mentioned.get(each.name, NEVER)))
