import anyio
import pytest
from typesafe_sdk._schemas.models import SystemOneRequest

from jev_transform.config.settings import Settings
from jev_transform.judges import HostedJudge, SimilarLines
from jev_transform.judges.choice import choose_judge
from jev_transform.judges.jev.runs import SAMPLE_LINES, TURN_CHARS
from tests.doubles.jev import BAD_KEY, JevDouble
from tests.doubles.server import Response
from tests.jev_transform.judges.jev.asking import Asker, prompt, run

BUILD = run("make giraffe")
MESSAGES = [prompt("Build the okapi."), BUILD]


def run_of(word, count=100):
    return SimilarLines(BUILD.calls[0], [f"{word} part {number} {'of the whole ' * 9}" for number in range(count)])


def routine(asker, runs, messages=MESSAGES, session="one"):
    async def ask():
        answer = await asker.judge.routine_runs(session, messages, runs)
        await asker.judge.aclose()
        return answer

    return anyio.run(ask)


@pytest.mark.parametrize(
    ("answers", "collapses"),
    [((0.9, 0.1), True), ((0.6, 0.4), False), ((1, 0.55), False), ((0.45, 0), False), ((1.7, 0), False)],
    ids=str,
)
def test_a_run_collapses_only_when_the_two_answers_are_clearly_apart(answers, collapses):
    with JevDouble(rate_run=lambda question: answers if "r1" in question else (0.1, 0.9)) as jev:
        asker = Asker(jev)
        assert routine(asker, [run_of("linked"), run_of("built")]) == ({1} if collapses else set())

    assert isinstance(asker.judge, HostedJudge)
    assert set(jev.received[0].body["questions"]) == {"routine_0", "hurts_0", "routine_1", "hurts_1"}
    SystemOneRequest.model_validate(jev.received[0].body)


def test_jev_gets_a_masked_sample_and_nothing_that_is_withheld():
    with JevDouble() as jev:
        routine(Asker(jev), [run_of("token=zebra")])
        routine(Asker(jev, JEV_WITHHOLD="user,inputs"), [run_of("built")])

    whole, withheld = (str(each.body) for each in jev.received)
    assert whole.count("token=[masked] part") == SAMPLE_LINES and "part 99 " in whole and "zebra" not in whole
    assert "okapi" in whole and "giraffe" in whole
    assert "okapi" not in withheld and "giraffe" not in withheld


def test_a_turn_sends_no_more_than_its_budget_and_the_longest_runs_go_first():
    runs = [run_of("built", count) for count in range(10, 40)]
    with JevDouble() as jev:
        asker = Asker(jev)
        first = routine(asker, runs)
        assert 29 in first and 0 not in first
        assert not routine(asker, runs, [*MESSAGES, BUILD]) and len(jev.received) == 1
        assert routine(asker, runs, session="another") == first
        assert routine(asker, runs, [*MESSAGES, prompt("Again."), BUILD]) == first

    sample = [line for line in jev.received[0].body["state"].split("\n") if line.startswith(" | ")]
    assert TURN_CHARS / 2 < sum(map(len, sample)) <= TURN_CHARS


@pytest.mark.parametrize(
    "failure",
    [BAD_KEY, Response(400, {"detail": "No."}), Response(200, b"<html>"), Response(200, {"answers": {}}), Response(0)],
    ids=["key", "refused", "not JSON", "no answers", "dropped"],
)
def test_any_failure_leaves_the_result_whole_with_one_warning(failure):
    with JevDouble(interfere=lambda _: failure) as jev:
        asker = Asker(jev, JEV_RETRIES=0)
        assert routine(asker, [run_of("built")]) == set()

    (warning,) = asker.warnings
    assert warning.endswith("The results stay whole.")


def test_a_service_that_does_not_answer_costs_one_wait():
    with JevDouble(interfere=lambda _: jev.closing.wait() and None) as jev:
        asker = Asker(jev, JEV_TOTAL_TIMEOUT_MS=500)
        assert routine(asker, [run_of("built")]) == routine(asker, [run_of("built")]) == set()

    assert len(asker.warnings) == 1 and asker.judge.paused


def test_asking_jev_to_shape_with_no_jev_is_warned_about():
    logged = []

    assert choose_judge(Settings(shape="jev"), lambda *entry: logged.append(entry)) is None
    assert [(level, "JEV_SHAPE=1" in text) for level, text in logged] == [("warn", True)]
