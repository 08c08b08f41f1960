"""An agent that talks to a `Compactor` in any provider's format, and checks each request as that provider would."""

import json
from itertools import count

from jev_transform import Compactor
from tests.jev_transform.builders import numbered, source
from tests.jev_transform.library import strict_provider as provider

MODELS = {"anthropic": "claude-sonnet-4-6", "chat": "gpt-5.4", "responses": "gpt-5.4"}
FORMS = list(MODELS)


def module(name, functions=30):
    return numbered(source(name, functions))


class Agent:
    def __init__(self, form="anthropic", limit=24_000, *, recall=True, model=None, judge=None, **settings):
        self.form, self.model, self._numbers = form, model or MODELS[form], count()
        settings = {"JEV_CONTEXT_LIMIT": limit} | settings
        self.compactor = Compactor(model=self.model, recall=recall, judge=judge, settings=settings)
        self.history = [{"role": "user", "content": "Move the shop to the new schema."}]
        self.sent, self.cuts = list(self.history), 0

    def step(self, tool, given, result, said="", thought=None):
        name = f"call_{next(self._numbers)}"
        self.history += provider.reply(self.form, self.model, self.sent, said, [(name, tool, given)], thought)
        self.history += provider.answers(self.form, [(name, result)])

    def read(self, name, functions=30):
        self.step("Read", {"file_path": f"/srv/shop/{name}.py"}, module(name, functions), f"Now {name}.")

    def turn(self, prompt="Carry on.", answer="That part is done."):
        self.history += provider.reply(self.form, self.model, self.sent, answer, [], None)
        self.history.append({"role": "user", "content": prompt})

    def request(self, *, is_checked=True):
        """Returns all that is sent, as text."""
        before, self.result = self.sent, self.compactor.compact(self.history)
        self.sent = self.result.messages
        self.was_cut = self.sent[: len(before)] != before
        self.cuts += self.was_cut
        if is_checked and self.was_cut:
            assert not list(provider.refusals(self.form, self.model, self.sent, self.history))
        return json.dumps(self.sent) if is_checked else ""

    def work_on(self, steps=100):
        """Reads other files over several turns and deep cuts, and gives each request."""
        cuts = self.cuts
        for number in range(steps):
            self.read(f"other{next(self._numbers)}")
            if number % 30 == 29:
                self.turn()
            yield self.request()
            assert not self.result.stats.too_large
        assert self.cuts >= cuts + 2

    def last_after_work(self):
        return list(self.work_on())[-1]

    def results(self):
        return [text for _, text in provider.calls_and_results(self.sent)[1]]
