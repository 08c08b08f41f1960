import pytest

from jev_transform.library.gateway import Gateway
from jev_transform.library.messages import front_end_for
from jev_transform.provider.model import Model
from jev_transform.transcript.messages import Usage
from tests.jev_transform.library import chats

HISTORY = [chats.user(), *(each for at in range(4) for each in chats.openai(f"truncate/{at}"))]


def gateway_with(settings):
    return Gateway(front_end_for("litellm", chats.ByPath(), settings), has_many_callers=True)


def request(gateway, owner, messages=HISTORY):
    return gateway.read({"messages": messages}, {"thread-id": "the-same"}, owner=owner)


def test_caller_does_not_inherit_the_cuts_of_another_from_the_ledger():
    eager = gateway_with(chats.AT_ONCE)
    sent, _ = eager.prune(request(eager, "one"), Model())
    idle = gateway_with({"JEV_COMPACTION_THRESHOLD": 10**6, "JEV_PRESERVE_RECENT": 1})

    assert idle.prune(request(idle, "one"), Model())[0] == sent is not None
    assert idle.prune(request(idle, "other"), Model())[0] is None


@pytest.mark.parametrize(("length", "is_believed"), [(len(HISTORY) - 2, True), (len(HISTORY) - 4, False)])
def test_usage_counts_only_if_it_is_of_the_newest_reply(length, is_believed):
    gateway = gateway_with({"JEV_MODE": "room"})
    first = request(gateway, "one", HISTORY[:length])
    gateway.prune(first, Model())
    gateway.note_usage(first.name, length, Usage(prompt=90_000))

    assert (gateway.prune(request(gateway, "one"), Model())[1].used > 90_000) == is_believed
