import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jev_transform.policy.answers import Ask, Cut, Wait
from jev_transform.policy.plan import plan
from jev_transform.policy.view import Judging, view_of
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Abilities, Action
from jev_transform.transcript.messages import Status
from tests.jev_transform.builders import CLAUDE, GPT, HOUR_MS, STEP_MS, FixedJudge, Talk, edit, filler, read, run

FILES = st.sampled_from(["a.py", "b.py", "AGENTS.md"])
EVENTS = st.one_of(
    st.builds(read, FILES, st.builds(filler, st.integers(100, 9000))),
    st.builds(run, st.sampled_from(["make", "ls"]), status=st.sampled_from(Status)),
    st.builds(edit, FILES),
    st.sampled_from(["prompt", "request"]),
)
MODELS = st.sampled_from([CLAUDE, GPT, replace(GPT, context_limit=30_000), replace(CLAUDE, id="claude-opus-5-5")])


@pytest.mark.slow
@settings(deadline=None)
@given(
    st.lists(EVENTS, min_size=12, max_size=40),
    st.sampled_from(["careful", "room", "eager"]),
    MODELS,
    st.sampled_from(Trigger),
    st.sampled_from([STEP_MS, HOUR_MS]),
    st.booleans(),
)
def test_plan_changes_nothing_and_gives_equal_answers_to_equal_questions(events, mode, model, trigger, idle, judged):
    talk = Talk(model=model, judge=FixedJudge((0.3, 0.1)) if judged else None, mode=mode, shape=True)
    for event in events:
        if event == "prompt":
            talk.user()
        elif event == "request":
            talk.request()
        else:
            talk.step(event, reasoning=("Let me see.",))
    talk.session.update(talk.messages)
    request = Request(now=talk.messages[-1].time + idle, model=model, trigger=trigger)
    view = view_of(talk.session, request, model, talk.engine.tuning, Judging(has_a_say=judged))
    before = pickle.dumps(view)
    answer = plan(view)
    assert isinstance(answer, Wait | Ask | Cut)
    assert pickle.dumps(view) == before
    assert plan(view) == answer == plan(pickle.loads(before))


def test_a_dry_run_reports_the_cut_and_leaves_the_session_as_it_was():
    talk = Talk()
    old = talk.step(run("make", filler(20_000)))
    talk.idle()
    assert talk.request(trigger=Trigger.FORCED, dry_run=True).freed > 15_000
    assert not talk.session.cuts and not talk.engine.ledger.records("test")
    talk.request(hold="off")
    assert talk.is_whole(old)


def test_a_shim_is_never_sent_an_action_that_it_lacks():
    talk = Talk(abilities=Abilities(actions=frozenset({Action.TRUNCATE})))
    for _ in range(8):
        talk.step(read("a.py"))
    talk.user()
    talk.idle()
    assert {each.action for each in talk.force().edits} == {Action.TRUNCATE}
