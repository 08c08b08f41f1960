import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_transform.transcript.messages import Status
from tests.jev_transform.builders import FixedJudge, Talk, filler, run
from tests.jev_transform.text.lines import FAILURES, LINES, progress

COUNTED = re.compile(r"\[\.\.\. (\d+) similar lines\]")


def shape(lines, command="make test", **options):
    talk = Talk(shape=True)
    at = talk.step(run(command, "\n".join(lines), **options))
    talk.request()
    return None if talk.is_whole(at) else talk.sent(at)


@given(st.lists(st.one_of(LINES.map(lambda line: [line]), st.builds(progress, st.integers(1, 200), st.integers(0, 3)))))
def test_every_kept_line_is_the_original_one_at_the_place_that_the_counts_give(groups):
    lines = [*progress(100), *(line for group in groups for line in group)]
    at = 0
    for line in (shape(lines) or "\n".join([*lines, ""])).split("\n")[:-1]:
        if counted := COUNTED.fullmatch(line):
            at += int(counted[1])
        else:
            assert line == lines[at]
            at += 1
    assert at == len(lines)


@pytest.mark.slow
@settings(max_examples=30, deadline=None)
@given(st.integers(0, 5000), st.sampled_from(FAILURES), st.integers(0, 3))
def test_failure_line_anywhere_in_5000_lines_of_progress_survives_shaping(at, failure, style):
    lines = progress(5000, style)
    lines.insert(at, failure)
    kept = shape(lines).split("\n")
    assert failure in kept
    assert len(kept) < 40


@pytest.mark.slow
def test_real_pytest_output_keeps_its_head_its_skip_its_warning_and_its_summary(tmp_path):
    (tmp_path / "test_many.py").write_text(
        "import pytest, warnings\n"
        "@pytest.mark.parametrize('n', range(300))\n"
        "def test_error_path(n):\n"
        "    if n == 150: pytest.skip('not today')\n"
        "    if n == 200: warnings.warn('look at this')\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-v"], cwd=tmp_path, capture_output=True, text=True)
    text = shape(done.stdout.split("\n"), "pytest -v")
    assert len(text) < len(done.stdout) / 5
    assert len(COUNTED.findall(text)) == 2
    for wanted in ("test session starts", "[150] SKIPPED", "UserWarning: look at this", "299 passed, 1 skipped"):
        assert wanted in text


@pytest.mark.parametrize(
    "result",
    [
        lambda: shape(progress(500), status=Status.FAILED),
        lambda: shape(progress(500), "git diff"),
        lambda: shape(progress(500), "cat build.log"),
        lambda: shape(progress(25)),
        lambda: shape([f"src/module_{number}.py" for number in range(500)], "git ls-files"),
        lambda: shape([*progress(60), *filler(9000).split("\n")]),
    ],
    ids=["failed", "diff", "read", "short", "listing", "small share"],
)
def test_other_output_is_left_alone(result):
    assert result() is None


def test_result_is_shaped_before_it_is_first_sent_and_then_stays_the_same():
    talk = Talk(shape=True)
    at = talk.step(run("pytest -v", "\n".join(progress(500))))
    assert talk.request().saving > 0
    first = talk.sent(at)
    assert "similar lines" in first
    for _ in range(10):
        talk.step(text="On it.")
        talk.request()
        assert talk.sent(at) == first


@pytest.mark.parametrize(
    ("options", "replies"), [({}, 0), ({"shape": True}, 1), ({"shape": True, "protect": "bash"}, 0)]
)
def test_result_is_not_shaped_unasked_once_sent_or_when_protected(options, replies):
    talk = Talk(**options)
    talk.step(run("pytest -v", "\n".join(progress(500))))
    talk.idle(replies)
    assert talk.request().edits == []


class RunsJudge(FixedJudge):
    """Calls a run routine if its first line has the word."""

    def __init__(self, word):
        super().__init__((1, 1))
        self.word, self.runs = word, []

    async def routine_runs(self, session, messages, runs):
        self.runs += runs
        return frozenset(at for at, each in enumerate(runs) if self.word in each.lines[0])


def test_with_jev_only_the_runs_that_it_calls_routine_collapse_and_it_is_asked_once():
    beats, rows = ([f"{word} number {number} of the day" for number in range(200)] for word in ("beat", "row"))
    for word, shaped in (("beat", True), ("nothing", False)):
        talk = Talk(judge=RunsJudge(word), shape="jev")
        at = talk.step(run("./sync", "\n".join([*beats, *rows])))
        talk.request()
        talk.request()
        assert len(talk.engine.judge.runs) == 2 and "\n".join(rows) in talk.sent(at)
        assert (beats[100] not in talk.sent(at)) is shaped
