"""Many conversations that begin alike go through one `serve`, with branches, edits, restarts and a failing ledger.

For a longer run: python -m tests.bridge.proxy.test_random_conversations REQUESTS SEED
"""

import json
import os
import random
import re
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import httpx
import pytest

from jev_transform.store.ledger import ledger_path
from tests.bridge.proxy.serving import Measuring, serve
from tests.doubles.provider import history
from tests.jev_transform.library import strict_provider

LIMIT, WINDOW = 14_000, 16_000
MOST_STEPS, AT_ONCE = 70, 6
ROUTES = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
TAG = re.compile(r"zq\d+x")
"""Every line that a conversation does not share with all others has a tag, which is used nowhere else."""


class Conversation:
    def __init__(self, chance, tags):
        self.chance, self.tags, self.steps = chance, tags, 0
        self.form = chance.choice(list(ROUTES))
        self.model = strict_provider.MODELS[self.form][0]
        self.key, self.tools = chance.choice(["one", "two"]), chance.choice([[], [{"name": "jev_recall"}]])
        self.messages = [{"role": "user", "content": "Run the nightly job."}]
        self.add("", "bash", {"command": "ls"}, "a b c")

    def add(self, said, tool, given, result):
        call = (f"call_{self.steps}", tool, given)
        self.messages = self.messages + strict_provider.reply(self.form, self.model, [], said, [call], None)
        self.messages += strict_provider.answers(self.form, [(call[0], result)])
        self.steps += 1

    def step(self):
        tag, kind = next(self.tags), self.chance.choice(["read", "read", "write", "write", "check", "check", "turn"])
        text = "".join(f"value_{n} = compute({tag}, {n})\n" for n in range(self.chance.randrange(20, 200)))
        said = self.chance.choice(["", f"Now for {tag}."])
        if kind == "read":
            self.add(said, "read_file", {"path": f"{tag}.py"}, text)
        elif kind == "write":
            self.add(said, "write_file", {"path": f"{tag}.py", "content": text}, "ok")
        elif kind == "check":  # Other conversations have this very step, under the same id.
            self.add("Checking. " * 30, "bash", {"command": "make check"}, "ok")
        else:
            self.messages = self.messages + strict_provider.reply(self.form, self.model, [], "Done.", [], None)
            self.messages += [{"role": "user", "content": f"Go on with {tag}."}]

    def edit(self):
        """Takes one text out of the old messages, as a program does with a password."""
        text = json.dumps(self.messages)
        if found := TAG.findall(text):
            self.messages = json.loads(text.replace(self.chance.choice(found), next(self.tags)))

    def branch(self):
        twin = object.__new__(Conversation)
        vars(twin).update(vars(self), key=self.chance.choice([self.key, "three"]))
        return twin

    def send(self, client, url, provider):
        field = "input" if self.form == "responses" else "messages"
        body = {"model": self.model, "tools": self.tools, field: self.messages}
        status = client.post(url + ROUTES[self.form], json=body, headers={"authorization": self.key}).status_code
        tries = [history(each.body) for each in provider.received]
        provider.received.clear()
        assert status == 200, "It does not fit."
        for sent in tries:
            assert set(TAG.findall(str(sent))) <= set(TAG.findall(str(self.messages)))
            assert not list(strict_provider.refusals(self.form, self.model, sent, self.messages))
        return {"requests": 1, "cut": tries[-1] != self.messages, "tried again": len(tries) - 1}


@contextmanager
def locked():
    with closing(sqlite3.connect(ledger_path())) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def corrupt():
    """Spoils only the header, and between two transactions, so that putting it back mends the file."""
    with ledger_path().open("r+b", buffering=0) as file:
        with locked():
            header = file.read(100)
            os.pwrite(file.fileno(), b"junk" * 25, 0)
        yield
        os.pwrite(file.fileno(), header, 0)


def play(requests, seed):
    chance, tags, seen = random.Random(seed), (f"zq{n}x" for n in count()), Counter()
    live = []
    with Measuring(WINDOW) as provider, httpx.Client(timeout=60) as client:
        while seen["requests"] < requests:
            seen["starts"] += 1
            with serve(provider.url, JEV_CONTEXT_LIMIT=str(LIMIT)) as url, ExitStack() as trouble:
                for at in range(min(250, requests - seen["requests"])):
                    if at % 50 == 25 and seen["starts"] > 1:
                        trouble.enter_context((failure := chance.choice([locked, corrupt]))())
                        seen[failure.__name__] += 1
                    elif at % 50 == 49:
                        trouble.close()
                    live = [each for each in live if each.steps < MOST_STEPS]
                    if len(live) < AT_ONCE:
                        is_branch = bool(live) and chance.random() < 0.6
                        live.append(chance.choice(live).branch() if is_branch else Conversation(chance, tags))
                        seen["branches" if is_branch else "openings"] += 1
                    each, event = (
                        chance.choice(live),
                        chance.choices(["", "edits", "renewals", "repeats"], [22, 1, 1, 1])[0],
                    )
                    seen[event] += 1
                    if event == "edits":
                        each.edit()
                    each.key = next(tags) if event == "renewals" else each.key
                    if event != "repeats":
                        each.step()
                    seen.update(each.send(client, url, provider))
    del seen[""]
    return seen


@pytest.mark.slow
def test_no_request_holds_the_text_of_another_or_is_malformed_or_too_large():
    seen = play(600, seed=1)

    assert not seen["tried again"], "A request was too large at first."
    assert seen["cut"] > 200 and all(seen[each] for each in ("branches", "edits", "renewals", "locked", "corrupt"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        for name in [each for each in os.environ if each.startswith("XDG_")]:
            del os.environ[name]
        os.environ["HOME"] = home
        print(dict(play(*map(int, sys.argv[1:]))))
