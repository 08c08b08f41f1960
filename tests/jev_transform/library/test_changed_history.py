"""A program changes an old message that a fold has taken in."""

import json

import pytest

from jev_transform import Compactor
from tests.jev_transform.builders import filler
from tests.jev_transform.library import chats

LIMIT = 16_000


def history(steps, secret="hunter2"):
    names = [secret if n == 3 else f"file{n}" for n in range(steps)]
    return [chats.user(), *(each for name in names for each in chats.openai(name, result=filler(600, name[:4])))]


def compactor(**given):
    return Compactor(model="gpt-5.4", recall=True, settings={"JEV_CONTEXT_LIMIT": LIMIT}, **given)


def test_record_follows_the_change_although_its_call_once_carried_a_longer_fold():
    """That is so when cuts that were made in memory meet those of a ledger that has been mended."""
    short, long = compactor(), compactor()
    assert "hunter2" in str(short.compact(history(24)).messages)
    long.compact(history(28))
    cuts = {cut["key"]: cut for each in (long, short) for cut in each.export()["cuts"]}
    assert len(cuts) > len(short.export()["cuts"])

    merged = compactor(state=short.export() | {"cuts": list(cuts.values())})
    assert "hunter2" not in str(merged.compact(history(28, secret="other")).messages)


@pytest.mark.parametrize("system", [0, 5000])
def test_usage_of_the_request_that_had_the_fold_does_not_hide_the_size_without_it(system):
    own, size = compactor(), 1

    def send(messages):
        sent = own.compact(messages, usage={"prompt_tokens": size, "completion_tokens": 20}).messages
        return system + len(json.dumps(sent)) // 4

    for steps in range(1, 60):
        size = send(history(steps))
        if steps > 30 and size > 0.7 * LIMIT:
            break

    assert send(history(steps + 1, secret="other")) < LIMIT
