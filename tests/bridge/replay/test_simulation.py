import pytest
from msgspec.structs import replace

from bridge.replay.comparison import no_plugin
from bridge.replay.counts import counts_of, model_of
from bridge.replay.evidence import WRITTEN, needs_of
from bridge.replay.simulation import MODELS, play
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Message, Usage
from tests.jev_transform.builders import edit, read, run

LINE = "total = compute(first, second) + 1"


def reply(time, *calls, text=""):
    return Message(role="assistant", calls=calls, texts=(text,), time=time)


def test_need_is_what_the_model_had_seen_in_a_result_or_written_itself():
    messages = [
        Message(role="user", texts=("Fix user_named.",)),
        reply(1, read("a.py", f"1: user_named, from_result, unused_name\n2:     {LINE}")),
        reply(2, edit("a.py", LINE), text="user_named from_result made_up_name"),
        reply(3, text="from_result"),
    ]
    needs = [[(need.kind, need.text, need.sources) for need in own] for own in needs_of(messages)]
    assert needs[:3] == [[], [], [("name", "from_result", ((1, 0),)), ("line", LINE, ((1, 0),))]]
    assert needs[3] == [("name", "from_result", ((1, 0), (2, WRITTEN)))]


def hide_the_second(messages, now):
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
    result = play(messages, needs_of(messages), policy, MODELS[cache])
    assert result.points[-1].cost == pytest.approx(cost)
    assert len(result.lost) == lost


def test_at_a_limit_the_summary_is_paid_for_and_the_stretch_goes_on_without_what_it_replaced():
    steps = [reply(time, run("a", f"name_number{time}".ljust(4000))) for time in range(1, 13)]
    messages = [Message(role="user"), *steps, reply(13, text="name_number1 name_number12")]
    free = play(messages, needs_of(messages), no_plugin, MODELS["prefix"])
    limited = play(messages, needs_of(messages), no_plugin, replace(MODELS["prefix"], context_limit=16_000))

    assert len(limited.points) == len(free.points) == 13 and limited.overflows == 2
    assert max(point.tokens for point in limited.points) <= 16_000
    assert limited.points[6].cost > 5 * 1600 and [need.text for need in limited.lost] == ["name_number1"]


def recorded(*usages):
    steps = [reply(at, run(f"job {at}", "x" * 4000)) for at in range(len(usages))]
    usages = [Usage(prompt=prompt, cached=cached, output=20, cache_life_s=3600) for prompt, cached in usages]
    return [
        Message(role="user"),
        *(replace(a, model="claude-opus-4-8", usage=b) for a, b in zip(steps, usages, strict=True)),
    ]


def test_with_no_cuts_a_recorded_session_costs_what_the_provider_counted_with_its_misses():
    messages = recorded((40_000, 0), (42_000, 40_000), (44_000, 0), (46_000, 44_000))
    model = model_of(messages)
    result = play(messages, needs_of(messages), no_plugin, model, counts_of(messages, model))

    assert [point.cost for point in result.points] == pytest.approx([80_000, 8000, 88_000, 8400])
    assert result.cost == pytest.approx(184_400 * model.input_price / 1e6) and model.input_price > 0


def test_a_cut_frees_what_the_provider_counted_for_it_and_loses_the_cache():
    messages = recorded((40_000, 0), (42_000, 40_000), (44_000, 42_000), (46_000, 44_000))
    model = model_of(messages)
    last = play(messages, needs_of(messages), hide_the_second, model, counts_of(messages, model)).points[-1]

    assert last.tokens == pytest.approx(44_000, abs=50)
    assert last.cost == pytest.approx(15_000 * 0.1 + (last.tokens - 15_000) * 2)


def test_what_the_host_pruned_by_itself_is_not_credited_twice():
    messages = recorded((40_000, 0), (42_000, 40_000), (20_000, 0), (22_000, 20_000))
    assert list(counts_of(messages, model_of(messages)).sizes.values()) == pytest.approx(
        [40_000, 42_000, 44_000, 46_000], abs=400
    )


def test_a_lost_need_costs_one_more_request_and_the_fetched_result_from_then_on():
    source = read("a.py", f"{LINE}\n" + "x" * 39_925)
    messages = [Message(role="user"), reply(1, source), reply(2), *(reply(at, edit("a.py", LINE)) for at in (3, 4))]

    def hiding(history, now):
        return [Edit(Action.TRUNCATE, 1, 0, "")] if len(history) > 1 else []

    run = play(messages, needs_of(messages), hiding, MODELS["prefix"])
    assert run.lost_from == ["a.py"]
    assert run.fetching == pytest.approx(3e-6 * (0.1 * run.points[2].tokens + 10_000 + 0.1 * 10_000))
