import pytest
from msgspec.structs import replace

from jev_transform.sessions.cuts import Abilities
from jev_transform.store.ledger import Ledger
from tests.jev_transform.builders import Talk, filler, read, run


def begun(ledger, name, prompt="Do the work.", **settings):
    talk = Talk(prompt, ledger=ledger, name=name, compaction_threshold=0, **settings)
    talk.request()
    talk.step(run("make", filler(9000)))
    talk.idle()
    return talk


def forked(parent, name, prompt):
    talk = Talk(ledger=parent.engine.ledger, name=name, compaction_threshold=0)
    talk.messages = list(parent.messages)
    talk.user(prompt)
    talk.messages[-1] = replace(talk.messages[-1], time=talk.messages[-1].time + len(name))
    talk.request(hold="off")
    return talk


def test_a_fork_and_a_fork_of_it_send_what_their_parent_sent():
    parent = begun(Ledger(), "parent")
    parent.force()
    child = forked(parent, "child", "One way.")
    child.step(run("make docs", filler(9000)))
    child.idle()
    child.force()
    assert forked(parent, "other", "Another.").outcome.edits == parent.outcome.edits != []
    assert forked(child, "grandchild", "On.").outcome.edits == child.outcome.edits != parent.outcome.edits


@pytest.mark.parametrize("parent_has_cuts", [False, True])
def test_a_fork_does_not_inherit_what_only_its_sibling_cut(parent_has_cuts):
    parent = begun(Ledger(), "parent")
    parent.force() if parent_has_cuts else parent.request(hold="off")
    shared = parent.step(run("make docs", filler(9000)))
    sibling = forked(parent, "sibling", "One way.")
    sibling.idle()
    sibling.force()
    fork = forked(parent, "fork", "Another.")
    assert sibling.is_truncated(shared) and fork.is_whole(shared)
    assert fork.is_truncated(1) is parent_has_cuts


def test_a_session_that_merely_makes_the_same_call_inherits_nothing():
    one = begun(Ledger(), "one")
    one.force()
    two = Talk(ledger=one.engine.ledger, name="two")
    two.step(read("first.py", "x"))
    two.step(one.messages[1].calls[0])
    two.idle()
    assert one.is_truncated(1) and two.request(hold="off").edits == []


def test_a_fork_keeps_its_own_jev_protect():
    parent = begun(Ledger(), "parent")
    parent.force()
    fork = Talk(ledger=parent.engine.ledger, name="fork", protect="bash", abilities=Abilities())
    fork.messages = parent.messages
    assert fork.request().edits == []
