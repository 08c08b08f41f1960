"""Plays long, eventful histories in every format, and has a strict provider check each request.

python -m tests.jev_transform.library.test_never_refused 50000    plays at least so many requests
"""

import json
import logging
import os
import random
import re
import sys
import tempfile
from collections import Counter
from itertools import count

import pytest

from jev_transform import Compactor, Score
from tests.jev_transform.library import strict_provider as provider

STATE = {"type": "browser_state", "tabs": []}
MARKER_ID = re.compile(r'cut; jev_recall "(\w{8})" restores')


class Whim:
    def __init__(self, rng):
        self.rng = rng

    async def score(self, messages, candidates):
        return {each.number: Score(self.rng.random() * 0.7, self.rng.random() * 0.6) for each in candidates}


class Story:
    """One conversation. `steps` has its messages, in the groups in which a caller may drop or rewind them."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.form = list(provider.MODELS)[seed % 3]
        self.model, self.name, self.numbers = rng.choice(provider.MODELS[self.form]), f"story {seed}", count()
        mode = rng.choice(["careful", "careful", "room", "eager"])
        self.settings = {"JEV_MODE": mode, "JEV_CONTEXT_LIMIT": rng.choice([5000, 9000]), "JEV_COMPACTION_THRESHOLD": 0}
        self.settings |= rng.choice([{}, {}, {"JEV_BUDGET": 4000}])
        self.judge = Whim(rng) if mode == "eager" else None
        self.repeats_ids, self.is_named = rng.random() < 0.25, rng.random() < 0.15
        self.steps, self.late, self.compactor = [self.prompt()], [], None
        self.tally = Counter()
        self.restart()

    def restart(self):
        state = None if self.is_named or not self.compactor else json.loads(json.dumps(self.compactor.export()))
        options = {"judge": self.judge, "settings": self.settings, "session": self.name if self.is_named else None}
        self.compactor = Compactor(model=self.model, recall=True, state=state, **options)

    def prompt(self):
        return [{"role": "user", "content": f"Task {next(self.numbers)}."}]

    def request(self):
        whole = [message for step in self.steps for message in step]
        sent = self.compactor.compact(whole, force=self.rng.random() < 0.05).messages
        faults = list(provider.refusals(self.form, self.model, sent, whole))
        assert not faults, (self.model, self.settings, faults)
        results, all_results = (provider.calls_and_results(each)[1] for each in (sent, whole))
        newest = provider.calls_and_results(self.steps[-1])[1]
        assert results[len(results) - len(newest) :] == newest, "a result was cut before the model saw it"
        assert all(json.dumps(each["content"]) in json.dumps(sent) for each in whole if _is_prompt(each))
        if results and not self.repeats_ids:
            id, text = self.rng.choice(results)
            if (marker := MARKER_ID.search(str(text))) and isinstance(original := dict(all_results)[id], str):
                assert original.startswith(self.compactor.recall(marker[1]).partition("\n[jev: page")[0])
        self.tally.update(requests=1, cut=sent != whole, folded="are folded" in json.dumps(sent))
        return sent

    def step(self):
        rng, sent = self.rng, self.request()
        thought = rng.choice([None, "", "Hm. " * rng.randrange(1, 150)])
        if rng.random() < 0.12 and not self.late:
            self.steps += [provider.reply(self.form, self.model, sent, "Done.", [], thought), self.prompt()]
            return self.between_turns()
        calls = [self.call(at) for at in range(rng.choice([1, 1, 1, 2, 3]))]
        text = rng.choice(["", "", f"Step {next(self.numbers)}."])
        results = [(id, self.result(tool, given)) for id, tool, given in calls]
        if self.late and rng.random() < 0.2:
            results.append(self.late.pop())
        elif len(results) > 1 and not (self.late or self.repeats_ids) and rng.random() < 0.1:
            self.late.append(results.pop())
        step = provider.reply(self.form, self.model, sent, text, calls, thought) + provider.answers(self.form, results)
        self.steps.append(step + [{"role": "system", "content": "A note."}] * (rng.random() < 0.08))
        return None

    def call(self, at):
        id, path = f"call_{at if self.repeats_ids else next(self.numbers)}", f"f{self.rng.randrange(6)}.py"
        tools = [("read_file", {"path": path})] * 3 + [("bash", {"command": f"make {path}"}), ("list_tabs", {})]
        return id, *self.rng.choice([*tools, ("write_file", {"path": path, "content": "x = 1\n" * 100})])

    def result(self, tool, given):
        lines = "".join(f"{given} has a plain line {line}\n" for line in range(self.rng.choice([1, 40, 40, 90])))
        if tool == "list_tabs" and self.form == "anthropic":
            return self.rng.choice([[STATE], [{"type": "text", "text": lines}, STATE]])
        return "Done." if tool == "write_file" else lines

    def between_turns(self):
        rng, event = self.rng, self.rng.choice(["nothing", "switch", "switch", "restart", "rewind", "drop", "summary"])
        self.tally[event] += 1
        if event in ("switch", "restart"):
            self.model = rng.choice(provider.MODELS[self.form]) if event == "switch" else self.model
            self.restart()
        places = [at for at in range(2, len(self.steps)) if _is_closed(self.steps[:at])]
        if event == "rewind" and places:
            kept = self.steps[: rng.choice(places)]
            self.steps = kept + [self.prompt()] * (kept[-1][-1].get("role") == "assistant")
        elif event in ("drop", "summary") and places:
            kept = [[_without_thinking(each) for each in step] for step in self.steps[rng.choice(places) :]]
            self.steps = [self.prompt(), *kept]


def _is_prompt(message):
    return message.get("role") == "user" and isinstance(message["content"], str)


def _is_closed(steps):
    calls, results = provider.calls_and_results([each for step in steps for each in step])
    return len(calls) == len(results)


def _without_thinking(message):
    """A caller that changes the beginning has to take bound thinking out by itself."""
    if not isinstance(message.get("content"), list):
        return message
    return message | {"content": [each for each in message["content"] if "bound" not in each.get("signature", "")]}


def play(seed, requests=80):
    story = Story(seed)
    for _ in range(requests):
        story.step()
    return story.tally


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(start, start + 6) for start in range(0, 18, 6)])
def test_no_request_is_refused_whatever_happens_to_the_history(seeds):
    tally = sum(map(play, seeds), Counter())
    assert tally["cut"] > 200 and tally["folded"] > 20 and min(tally["switch"], tally["rewind"]) > 0


@pytest.mark.parametrize(
    ("seed", "requests"), [(51, 40), (87, 45), (117, 40), (243, 10), (381, 62), (453, 62), (147, 62)]
)
@pytest.mark.slow
def test_a_system_message_stays_in_place_beside_late_results_and_folds(seed, requests):
    assert play(seed, requests)["cut"]


@pytest.mark.slow
def test_a_new_call_that_looks_like_a_folded_one_does_not_undo_the_fold():
    assert play(552, 75)["folded"]


if __name__ == "__main__":
    os.environ.update(HOME=tempfile.mkdtemp(), JEV_PROVIDER="local")
    logging.disable(logging.WARNING)
    total, failures = Counter(), 0
    for seed in range(int(sys.argv[1]) // 80 + 1):
        try:
            total += play(seed)
        except AssertionError as error:
            failures += 1
            print(f"seed {seed} fails: {error!r}", flush=True)
    print(dict(total), f"{failures} failures")
