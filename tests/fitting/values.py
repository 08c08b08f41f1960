"""Fits the local judge's model for data, and validates it by leaving one repository out at a time.

    pip install --editable '.[fitting]'
    python -m tests.fitting.values [--write] SESSION...

An example is positive if the model goes on to write a name or an id that it had seen only in that result.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import Features, features_of, shipped_weights
from jev_transform.evidence.quotes import names_and_values_in
from jev_transform.policy import guards
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import written_in
from jev_transform.tuning import Tuning
from tests.fitting.fit import HORIZON_MESSAGES, LEAST_TOKENS, logistic, publish
from tests.fitting.recordings import load

STRIDE = 2
OLDEST_MESSAGES = 60
ABOUT_DATA = (
    *("log_size", "log_age", "earlier_turn", "log_turns_since"),
    *("superseded", "log_fresh_names", "fresh_share", "echoed_lately"),
)
"""The other features are about files and edits, and would only learn to tell chats from coding sessions."""


class Example(NamedTuple):
    features: Features
    used: bool
    weight: float = 1


def examples_in(messages):
    session, tuning = Session("fit", Abilities()), Tuning()
    places = [at for at, message in enumerate(messages) if any(map(is_data, message.calls))]
    moments = {now for at in places for now in range(at + 1, min(at + OLDEST_MESSAGES, len(messages)))}
    written = {now: names_and_values_in(written_in(message)) for now, message in enumerate(messages) if places}
    for now in sorted(now for now in moments if not now % STRIDE):
        session.update(messages[:now])
        replies = [at for at in range(now, now + HORIZON_MESSAGES) if at in written and messages[at].role != "user"]
        for entry in session.history.entries:
            is_old = tuning.fewest_pinned < now - entry.message < OLDEST_MESSAGES
            if not (is_old and is_data(entry.call) and entry.tokens >= LEAST_TOKENS):
                continue
            if not guards.protection(entry, session.signals, tuning):
                fresh, features = session.signals.traces[entry].fresh, features_of(entry, session.signals)
                own = Features(*(value * (name in ABOUT_DATA) for name, value in features._asdict().items()))
                yield Example(own._replace(bias=1), any(not written[at].isdisjoint(fresh) for at in replies))


def weighed(examples):
    """A repository counts by the square root of its examples."""
    sizes = Counter(name for name, _ in examples)
    return [(name, each._replace(weight=sizes[name] ** -0.5)) for name, each in examples]


def fit(examples):
    rows = [each for _, each in examples]
    return logistic(rows, "used", np.mean([each.weight for each in rows]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="+", metavar="SESSION", help="files named REPOSITORY-NUMBER.*")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights for data")
    arguments = parser.parse_args()
    sessions = map(load, arguments.sessions)
    examples = weighed(
        [(one.repository, each) for one in sessions for messages, _ in one.stretches for each in examples_in(messages)]
    )
    sizes = Counter(name for name, _ in examples)
    held_out = {name: fit([each for each in examples if each[0] != name]) for name in sizes}
    labels, weights = [each.used for _, each in examples], [each.weight for _, each in examples]
    publish(shipped_weights()._replace(value=fit(examples)), arguments.write)
    print(f"{len(examples)} examples, {sum(labels)} positive: {dict(sizes)}")
    for title, models in (("each repository left out", held_out), ("the model for code", {})):
        scores = [np.dot(each.features, models.get(name, shipped_weights().use)) for name, each in examples]
        print(f"AUC, {title}: {roc_auc_score(labels, scores, sample_weight=weights):.3f}")


if __name__ == "__main__":
    main()
