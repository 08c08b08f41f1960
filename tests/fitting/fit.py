"""Fits the local judge, and validates it by leaving one repository out at a time.

    pip install --editable '.[fitting]'
    python -m tests.fitting.fit [--write] SESSION...

Labels come from the recordings alone: what later replies and edits quoted.
"""

import argparse
import json
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bridge.replay.comparison import no_plugin
from bridge.replay.figures import figures
from bridge.replay.simulation import MODELS
from jev_transform.evidence.data import is_data
from jev_transform.evidence.estimate import WEIGHTS_FILE, Features, could_be_edited, features_of
from jev_transform.policy import guards
from jev_transform.policy.stale import accepted_risk
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.transcript.messages import Kind
from jev_transform.tuning import Tuning
from tests.fitting.recordings import load, ours, runs_of

HORIZON_MESSAGES = 30
LEAST_TOKENS = 150
REGULARISATION = 0.02
STRIDE = 6
"""Examples are taken at each prompt, and at every sixth message in between."""
OLD_STRIDE = 3
"""An old result's features hardly change, so it is sampled this much more rarely, and weighed up."""
EDIT_BUDGET = 0.5
USE_BUDGET = 0.45
"""The thresholds lie at these quantiles of the needed training examples, before the rules that spare current work."""


class Example(NamedTuple):
    features: Features
    editable: bool
    edit: bool
    use: bool
    tokens: int
    is_whole_file: bool
    weight: float


def uses_by_place(messages, needs):
    """When each result was needed. A need counts for its newest source; a line, for the newest read."""
    uses = defaultdict(list)
    for index, own in enumerate(needs):
        for need in own:
            reads = [(at, call) for at, call in need.sources if messages[at].calls[call].kind is Kind.READ]
            uses[(reads if need.kind == "line" and reads else need.sources)[-1]].append((index, need.kind))
    return uses


def examples_by_repository(sessions):
    """Every repository weighs the same. Within one, a long session counts by the square root of its examples."""
    found, totals = defaultdict(list), Counter()
    for session in sessions:
        own = [example for stretch in session.stretches for example in _examples(*stretch)]
        size = sum(example.weight for example in own) ** 0.5
        found[session.repository] += [example._replace(weight=example.weight / size) for example in own]
        totals[session.repository] += size
    return {name: [each._replace(weight=each.weight / totals[name]) for each in own] for name, own in found.items()}


def _examples(messages, needs):
    uses, session, tuning = uses_by_place(messages, needs), Session("fit", Abilities()), Tuning()
    for now, reply in enumerate(messages):
        if reply.role != "assistant" or (now % STRIDE and messages[now - 1].role != "user"):
            continue
        session.update(messages[:now])
        signals, unpinned = session.signals, session.history.unpinned(tuning.settings.pinned)
        for entry in session.history.entries:
            stride = 1 if now - entry.message < 2 * HORIZON_MESSAGES else OLD_STRIDE
            if (now + entry.message) % stride or entry.tokens < LEAST_TOKENS or entry.message not in unpinned:
                continue
            if not (is_data(entry.call) or guards.protection(entry, signals, tuning)):
                kinds = {kind for at, kind in uses[entry.message, entry.place] if now <= at <= now + HORIZON_MESSAGES}
                features, editable = features_of(entry, signals), could_be_edited(entry, signals)
                yield Example(
                    features, editable, "line" in kinds, "name" in kinds, entry.tokens, entry.call.is_whole_file, stride
                )


def logistic(rows, label, mean_weight):
    features, weights = [row.features[1:] for row in rows], [row.weight / mean_weight for row in rows]
    fitted = LogisticRegression(C=REGULARISATION, max_iter=1000)
    fitted.fit(np.array(features, float), [getattr(row, label) for row in rows], weights)
    return Features(*(round(float(weight), 2) + 0 for weight in [*fitted.intercept_, *fitted.coef_[0]]))


def publish(weights, write):
    text = json.dumps({name: model._asdict() for name, model in weights._asdict().items()}, indent=2) + "\n"
    if write:
        WEIGHTS_FILE.write_text(text)
    else:
        print(text)


def fit(examples):
    """The weights, and the two thresholds that go with them. Only these examples have a say in either."""
    mean = np.mean([example.weight for example in examples])

    editable, usual = [example for example in examples if example.editable], Tuning()
    weights = usual.weights._replace(edit=logistic(editable, "edit", mean), use=logistic(examples, "use", mean))
    edited, used = [each for each in editable if each.edit], [each for each in examples if each.use]
    risks = (
        _chances(edited, weights.edit)
        * usual.edit_risk
        / [accepted_risk(each.tokens, each.is_whole_file, usual) for each in edited]
    )
    # A name is at risk once its result's outline is shorter than a thousand characters.
    shortness = _quantile(_chances(used, weights.use), used, USE_BUDGET) ** usual.outline_power
    edit_risk = _quantile(risks, edited, EDIT_BUDGET) / usual.between_turns_pressure
    return replace(
        usual, weights=weights, edit_risk=round(edit_risk, 3), outline_chars=int(round(1000 / shortness, -2))
    )


def _chances(examples, weights):
    return 1 / (1 + np.exp(-np.array([example.features for example in examples], float) @ np.array(weights)))


def _quantile(values, examples, share):
    return float(np.quantile(values, share, weights=[each.weight for each in examples], method="inverted_cdf"))


def fit_all(sessions):
    """The tuning from every session, and for each repository the tuning and the examples left out of it."""
    examples = examples_by_repository(sessions)

    def without(repository):
        return fit([example for name, rows in examples.items() if name != repository for example in rows])

    return without(None), {name: without(name) for name in examples}, examples


def _areas(held_out, examples):
    areas = {}
    for label in ("edit", "use"):
        rows = [(n, row) for n, own in examples.items() for row in own if label == "use" or row.editable]
        scores = [np.dot(row.features, getattr(held_out[name].weights, label)) for name, row in rows]
        labels, weights = zip(*((getattr(row, label), row.weight) for _, row in rows), strict=True)
        areas[label] = round(roc_auc_score(labels, scores, sample_weight=weights), 3)
    return areas


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="+", metavar="SESSION", help="files named REPOSITORY-NUMBER.*")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    arguments = parser.parse_args()
    sessions = [load(path) for path in arguments.sessions]
    tuning, held_out, examples = fit_all(sessions)
    publish(tuning.weights, arguments.write)
    print(f"For Tuning: edit_risk = {tuning.edit_risk}, outline_chars = {tuning.outline_chars}")
    print("AUC, each repository left out:", _areas(held_out, examples))
    for cache in ("breakpoint", "prefix", "claude-5", "gpt-6", "deepseek"):
        runs = runs_of(sessions, MODELS[cache], ours(MODELS[cache], lambda session: held_out[session.repository]))
        plain = runs_of(sessions, MODELS[cache], lambda *_: no_plugin)
        for folder in [None, *sorted({session.folder for session in sessions})]:
            own = [at for at, session in enumerate(sessions) if folder in (None, session.folder)]
            print(cache, folder or "all", figures([runs[at] for at in own], [plain[at] for at in own]), flush=True)


if __name__ == "__main__":
    main()
