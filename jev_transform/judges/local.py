"""The local judge: the chance that a result is used again."""

from jev_transform.history import Entry
from jev_transform.signals import Signals


def log_odds(entry: Entry, signals: Signals) -> float:
    age = len(signals.history.messages) - entry.message
    return -6.0 if signals.traces[entry].superseded else -age / 4
