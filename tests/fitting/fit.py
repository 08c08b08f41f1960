"""Fits the local judge, and validates it by leaving one repository out at a time.

    pip install --editable '.[fitting]'
    python -m tests.fitting.fit [--write] SESSION...

Labels come from the recordings alone: what later replies and edits quoted.
"""

import argparse
import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bridge.replay.simulation import MODELS
from jev_transform.config.settings import Settings
from jev_transform.conversation.transcript import Kind
from jev_transform.evidence.estimate import WEIGHTS_FILE, Features, Weights, could_be_edited, features_of
from jev_transform.policy import guards
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.session import Session
from jev_transform.tuning import Tuning
from tests.fitting.recordings import load, replayed

HORIZON_MESSAGES = 30
LEAST_TOKENS = 150
STRENGTH = 0.02
OLD_STRIDE = 4
"""An old result's features hardly change, so it is sampled at every fourth request and weighed up."""


class Example(NamedTuple):
    features: Features
    editable: bool
    edit: bool
    use: bool
    weight: float


def examples_in(session):
    found = [example for stretch in session.stretches for example in _examples(*stretch)]
    # The square root keeps a few long sessions from deciding everything.
    scale = sum(example.weight for example in found) ** -0.5 if found else 1
    return [example._replace(weight=example.weight * scale) for example in found]


def uses_by_place(messages, needs):
    """When each result was needed. A need counts for its newest source; a line, for the newest read."""
    uses = defaultdict(list)
    for index, own in enumerate(needs):
        for need in own:
            reads = [(at, call) for at, call in need.sources if messages[at].calls[call].kind is Kind.READ]
            uses[(reads if need.kind == "line" and reads else need.sources)[-1]].append((index, need.kind))
    return uses


def _examples(messages, needs):
    uses, session = uses_by_place(messages, needs), Session("fit", Abilities())
    for now, reply in enumerate(messages):
        if reply.role != "assistant":
            continue
        session.update(messages[:now])
        signals, unpinned = session.signals, session.history.unpinned(Settings().pinned)
        for entry in session.history.entries:
            stride = 1 if now - entry.message < HORIZON_MESSAGES else OLD_STRIDE
            if now % stride or entry.tokens < LEAST_TOKENS or entry.message not in unpinned:
                continue
            if not guards.protection(entry, signals, Tuning()):
                kinds = {kind for at, kind in uses[entry.message, entry.place] if now <= at <= now + HORIZON_MESSAGES}
                editable = entry.call.kind is Kind.READ and could_be_edited(entry, signals)
                yield Example(features_of(entry, signals), editable, "line" in kinds, "name" in kinds, stride)


def fit(examples):
    mean = np.mean([example.weight for example in examples])

    def model(rows, label):
        features, weights = [row.features[1:] for row in rows], [row.weight / mean for row in rows]
        fitted = LogisticRegression(C=STRENGTH, max_iter=1000)
        fitted.fit(np.array(features, float), [getattr(row, label) for row in rows], weights)
        return Features(*(round(float(weight), 2) + 0 for weight in [*fitted.intercept_, *fitted.coef_[0]]))

    return Weights(model([example for example in examples if example.editable], "edit"), model(examples, "use"))


def fit_all(sessions):
    """The weights from every session, and for each repository the weights and examples held out from it."""
    by_repository = defaultdict(list)
    for session in sessions:
        by_repository[session.repository] += examples_in(session)

    def without(repository):
        return fit([example for name, rows in by_repository.items() if name != repository for example in rows])

    return without(None), {name: without(name) for name in by_repository}, by_repository


def _areas(held_out, examples):
    areas = {}
    for label in Weights._fields:
        rows = [(n, row) for n, own in examples.items() for row in own if label == "use" or row.editable]
        scores = [np.dot(row.features, getattr(held_out[name], label)) for name, row in rows]
        labels, weights = zip(*((getattr(row, label), row.weight) for _, row in rows), strict=True)
        areas[label] = round(roc_auc_score(labels, scores, sample_weight=weights), 3)
    return areas


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="+", metavar="SESSION", help="files named REPOSITORY-NUMBER.*")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    sessions = [load(path) for path in arguments.sessions]
    weights, held_out, examples = fit_all(sessions)
    text = json.dumps({name: model._asdict() for name, model in weights._asdict().items()}, indent=2) + "\n"
    if arguments.write:
        WEIGHTS_FILE.write_text(text)
    else:
        print(text)
    print("AUC, each repository held out:", _areas(held_out, examples))
    for folder in sorted({session.folder for session in sessions}):
        own = [session for session in sessions if session.folder == folder]
        for cache in ("breakpoint", "prefix"):
            print(folder, cache, replayed(own, MODELS[cache], lambda session: held_out[session.repository]))


if __name__ == "__main__":
    main()
