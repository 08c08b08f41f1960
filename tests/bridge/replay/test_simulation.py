import anyio
import pytest
from msgspec.structs import replace

from bridge.replay.evidence import needs_of
from bridge.replay.policies import no_plugin
from bridge.replay.simulation import MODELS, play
from jev_transform.conversation.transcript import Message
from jev_transform.sessions.cuts import Action, Edit
from tests.jev_transform.builders import edit, read, run

LINE = "total = compute(first, second) + 1"


def reply(time, *calls, text=""):
    return Message(role="assistant", calls=calls, texts=(text,), time=time)


def test_need_is_what_the_model_had_seen_only_in_a_result():
    messages = [
        Message(role="user", texts=("Fix user_named.",)),
        reply(1, read("a.py", f"1: user_named, from_result, unused_name\n2:     {LINE}")),
        reply(2, edit("a.py", LINE), text="user_named from_result made_up_name"),
        reply(3, text="from_result"),
    ]
    needs = [[(need.kind, need.text, need.sources) for need in own] for own in needs_of(messages)]
    assert needs == [[], [], [("name", "from_result", ((1, 0),)), ("line", LINE, ((1, 0),))], []]


async def hide_the_second(messages, now):
    return [Edit(Action.TRUNCATE, 2, 0, "")] if len(messages) > 3 else []


@pytest.mark.parametrize(
    ("cache", "policy", "last_time", "cost", "lost"),
    [
        ("breakpoint", no_plugin, 4, 12_020 * 0.1 + 1000 * 1.25, 0),
        ("breakpoint", no_plugin, 400_000, 13_020 * 1.25, 0),
        ("breakpoint", hide_the_second, 4, 10_000 * 0.1 + 2020 * 1.25, 1),
        ("prefix", hide_the_second, 4, 11_010 * 0.1 + 1010, 1),
    ],
)
def test_request_is_priced_by_what_the_cache_still_holds(cache, policy, last_time, cost, lost):
    messages = [
        Message(role="user"),
        reply(1, run("a", "x" * 4000)),
        reply(2, run("b", "some_name".ljust(4000))),
        reply(3, text="y" * 4000),
        reply(last_time, text="some_name"),
    ]
    result = anyio.run(play, messages, needs_of(messages), policy, MODELS[cache])
    assert result.points[-1].cost == pytest.approx(cost)
    assert len(result.lost) == lost


def test_stretch_ends_where_it_overflows():
    messages = [Message(role="user"), *(reply(time, run("a", "x" * 4000)) for time in range(1, 9))]
    result = anyio.run(play, messages, needs_of(messages), no_plugin, replace(MODELS["prefix"], context_limit=13_000))
    assert (len(result.points), result.overflows) == (3, 1)


def test_a_lost_need_costs_one_more_request_and_the_fetched_result_from_then_on():
    source = read("a.py", f"{LINE}\n" + "x" * 39_925)
    messages = [Message(role="user"), reply(1, source), reply(2), *(reply(at, edit("a.py", LINE)) for at in (3, 4))]

    async def hiding(history, now):
        return [Edit(Action.TRUNCATE, 1, 0, "")] if len(history) > 1 else []

    run = anyio.run(play, messages, needs_of(messages), hiding, MODELS["prefix"])
    assert run.lost_from == ["a.py"]
    assert run.fetching == pytest.approx(0.1 * run.points[2].tokens + 10_000 + 0.1 * 10_000)
