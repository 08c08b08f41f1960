"""How careful mode fares with simulated judges. None of these figures is Jev's.

python -m tests.fitting.judges SESSION...
"""

import json
import random
import subprocess
import sys
import tempfile
from statistics import NormalDist

from sklearn.metrics import roc_auc_score

from bridge.replay.simulation import MODELS
from jev_transform.evidence.estimate import Weights, shipped_weights
from jev_transform.judges import Score
from jev_transform.tuning import Tuning
from tests.doubles.jev import JevDouble
from tests.fitting.fit import uses_by_place
from tests.fitting.recordings import load, ours, replayed
from tests.paths import WORKER

AUC = 0.85
BILL = 0.77
SEEDS = range(5)
SHIFTS = [step / -4 for step in range(8)]


class RandomJev(JevDouble):
    """Answers at random, in the ranges and around the medians that have been published for Jev."""

    def __init__(self):
        rng = random.Random(0)
        super().__init__(
            lambda _: (round(rng.triangular(0.16, 0.57, 0.2), 2), round(rng.triangular(0.05, 0.28, 0.13), 2))
        )

    def _refusal(self, received):
        self.received.clear()
        self.replies.clear()


class Informed:
    """Peeks at the recording, through noise that leaves it the given AUC. A call's noise never changes."""

    def __init__(self, messages, needs, seed, answers):
        self._uses, self._seed, self._answers = uses_by_place(messages, needs), seed, answers
        self._places = {
            id(call): (at, place) for at, each in enumerate(messages) for place, call in enumerate(each.calls)
        }

    async def score(self, messages, candidates):
        return {each.number: self._score(self._places[id(each.call)], len(messages)) for each in candidates}

    def _score(self, place, now):
        needed = any(at >= now for at, _ in self._uses[place])
        noise = random.Random(f"{self._seed} {place} {len(self._places)}").gauss()
        value = 0.05 + 0.23 * NormalDist(0, 2).cdf(noise + needed * 2**0.5 * NormalDist().inv_cdf(AUC))
        self._answers.append((needed, value))
        return Score(0.3, value)


def with_random_answers(paths):
    for cache in ("breakpoint", "prefix"):
        with RandomJev() as jev, tempfile.TemporaryDirectory() as home:
            command = [WORKER, "replay", "--json", "--judge", "custom", "--cache", cache, *paths]
            result = json.loads(subprocess.check_output(command, env={"HOME": home, **jev.env}))["alternatives"]
        for name in ("jev-compaction", "eager mode"):
            print("random answers,", cache, name, result[name], flush=True)


def lost_at_the_bill(sessions, judge_for):
    """Lowers both intercepts until the bill passes the target, and interpolates the evidence lost there."""
    points, model = [], MODELS["breakpoint"]
    for shift in SHIFTS:
        weights = Weights(*(each._replace(bias=each.bias + shift) for each in shipped_weights()))
        result = replayed(sessions, model, ours(model, lambda _, weights=weights: Tuning(weights=weights), judge_for))
        points.append((result.bill, (2 - result.names_kept - result.lines_kept) / 2))
        if result.bill <= BILL:
            break
    (high, less), (low, more) = points[-2:] if len(points) > 1 else points * 2
    return points, less + (more - less) * (high - BILL) / (high - low) if high > low else more


def with_an_informed_judge(paths):
    sessions = [load(path) for path in paths]
    print("local judge alone: (bill, lost), and lost at the target:", *lost_at_the_bill(sessions, lambda *_: None))
    for seed in SEEDS:
        answers = []
        found = lost_at_the_bill(
            sessions, lambda *stretch, seed=seed, answers=answers: Informed(*stretch, seed, answers)
        )
        print(f"simulated judge of AUC {roc_auc_score(*zip(*answers, strict=True)):.2f}:", *found, flush=True)


if __name__ == "__main__":
    with_an_informed_judge(sys.argv[1:])
    with_random_answers(sys.argv[1:])
