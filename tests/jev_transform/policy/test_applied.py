"""A session works out again only the messages whose cuts have changed. That must give what a fresh start gives."""

from random import Random

import pytest
from msgspec.structs import replace

from jev_transform.sessions.applied import apply_cuts
from jev_transform.sessions.cuts import Abilities, Action, CutRecord
from jev_transform.sessions.session import Session
from tests.jev_transform.builders import Talk, read


def varied_messages(random):
    talk = Talk()
    for step in range(30):
        calls = [read(f"/file_{step}_{at}.py", "text") for at in range(random.randrange(3))]
        talk.step(*calls, text=random.choice(["", "On it."]), reasoning=random.choice([(), (f"Thought {step}.",)]))
    return talk.messages


def possible_cuts(messages):
    whole = Session("whole", Abilities())
    whole.update(messages)
    of_calls = [(key, each) for key in whole.history.by_key for each in (Action.SHAPE, Action.TRUNCATE, Action.REMOVE)]
    return of_calls + [(key, Action.DROP_REASONING) for key in whole.history.reasoning_keys.values()]


@pytest.mark.parametrize("seed", range(10))
def test_edits_do_not_depend_on_the_order_in_which_messages_and_cuts_came(seed):
    random = Random(seed)
    messages, session, length, seen = varied_messages(random), Session("test", Abilities()), 1, set()
    possible = possible_cuts(messages)
    for number in range(80):
        length = min(len(messages), max(1, length + random.choice([-2, 0, 1, 1, 3])))
        session.update(messages[:length])
        assert session.applied == apply_cuts(session.history, session.cuts, session.abilities.actions)

        if number == 60:
            session.abilities = replace(session.abilities, actions=frozenset(Action) - {Action.REMOVE})
        kept = {key: cut for key, cut in session.cuts.items() if random.random() < 0.9}
        new = {
            key: CutRecord(key, action, f"text {number}", "read", number, "a reason")
            for key, action in random.sample(possible, 3)
        }
        session.set_cuts(kept | new)
        assert session.applied == apply_cuts(session.history, session.cuts, session.abilities.actions)
        seen |= {edit.action for edit in session.applied.edits}
    assert seen == set(Action) - {Action.RESTORE, Action.CUT_REPORT}
