import pytest
from msgspec.structs import replace

from jev_transform.provider.model import Model
from jev_transform.provider.rules import binds_thinking
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Usage
from tests.jev_transform.builders import CLAUDE, GPT, HOUR_MS, Talk, filler, run

BOUND = replace(CLAUDE, id="anthropic/claude-opus-5-1", context_limit=100_000)


def thoughtful(model=BOUND, **settings):
    talk = Talk(model=model, **settings)
    talk.step(reasoning=("First.",), text="Starting.")
    talk.step(run("make", filler(40_000)), reasoning=("Build it.",))
    for number in range(8):
        talk.step(run(f"job {number}", "ok"), reasoning=(f"Job {number}.",))
    return talk


@pytest.mark.parametrize("name", ["claude-opus-5-1", "anthropic/claude-sonnet-5.2", "us.claude-6-20270101-v1:0"])
def test_claude_from_5_1_on_binds_its_thinking(name):
    assert binds_thinking(Model(id=name))
    assert binds_thinking(Model(id="work/alias", api_id=name))


@pytest.mark.parametrize("name", ["claude-opus-5", "claude-opus-5-20260601", "claude-3-7-sonnet", "gpt-5.4", ""])
def test_other_models_do_not(name):
    assert not binds_thinking(Model(id=name))


def test_cut_waits_for_the_next_turn_and_then_leaves_out_every_later_block():
    talk = thoughtful()
    assert "cuts wait for your next prompt" in talk.request(HOUR_MS).report
    talk.step(reasoning=("Nothing else.",))
    talk.user()
    edits = talk.request(HOUR_MS).edits
    assert [(each.message, each.action) for each in edits] == [
        (2, Action.TRUNCATE),
        *((index, Action.DROP_REASONING) for index in range(3, 11)),
        (11, Action.DROP_MESSAGE),
    ]
    talk.step(run("ls", "ok"), reasoning=("New thoughts stay.",))
    assert talk.request().edits == edits


@pytest.mark.parametrize("drops", [True, False])
def test_short_room_cuts_in_mid_turn_only_where_the_provider_drops_the_blocks(drops):
    talk = thoughtful(replace(BOUND, drops_stale_thinking=drops))
    talk.step(run("ls", "ok"), usage=Usage(prompt=95_000))
    assert bool(talk.request().edits) is drops


def test_reasoning_comes_back_when_another_model_requires_it():
    talk = Talk(model=GPT, fold=False)
    steps = [talk.step(run(f"job {n}", "ok"), text="Done.", reasoning=(filler(3000, f"w{n}"),)) for n in range(8)]
    assert Edit(Action.DROP_REASONING, steps[1]) in talk.request(trigger=Trigger.DEEP).edits
    assert talk.request(model=Model(id="deepseek-v4")).edits == []
