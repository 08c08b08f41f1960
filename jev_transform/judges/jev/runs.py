"""What Jev is asked about runs of similar lines. This is the only place where the text of a result is sent."""

from collections.abc import Sequence
from typing import NamedTuple

from jev_transform.judges import SimilarLines
from jev_transform.judges.jev.batches import Budget, cost_of
from jev_transform.judges.jev.state import INPUT_CHARS, Detail, Skeleton, jev_tokens
from jev_transform.judges.jev.wire import REQUEST_OVERHEAD_TOKENS, Question, Reply, probability, questions_about_run
from jev_transform.transcript.messages import Message, is_by_user

SAMPLE_LINES = 8
LINE_CHARS = 160
TURN_CHARS = 12_000
"""The most result text that one turn sends, from a prompt to the next."""
LEAST_GAP = 0.4
"""A run collapses only if "routine" is likely, "hurts" is unlikely, and the two are at least this far apart."""
MOST_SESSIONS = 256


class Samples(NamedTuple):
    state: str
    questions: dict[str, Question]
    numbers: list[int]
    """The runs that are asked about."""
    chars: int


class TurnBudgets:
    """How much result text each session has sent in its present turn."""

    def __init__(self) -> None:
        self._spent: dict[str, tuple[int, int]] = {}

    def left(self, session: str, messages: Sequence[Message]) -> int:
        turn, spent = self._spent.get(session, (0, 0))
        return TURN_CHARS - (spent if turn == _turn_of(messages) else 0)

    def spend(self, session: str, messages: Sequence[Message], chars: int) -> None:
        spent = TURN_CHARS - self.left(session, messages) + chars
        self._spent.pop(session, None)
        self._spent[session] = (_turn_of(messages), spent)
        if len(self._spent) > MOST_SESSIONS:
            del self._spent[next(iter(self._spent))]


def _turn_of(messages: Sequence[Message]) -> int:
    return hash(tuple((each.time, each.texts) for each in messages if is_by_user(each)))


def samples_of(runs: Sequence[SimilarLines], skeleton: Skeleton, budget: Budget, chars_left: int) -> Samples:
    """Returns one request about as many runs as fit, the longest first."""
    chosen = Samples("\n".join([*skeleton.goal, "OUTPUT"]), {}, [], 0)
    for number in sorted(range(len(runs)), key=lambda at: -sum(map(len, runs[at].lines))):
        call, lines = runs[number].call, runs[number].lines
        name = f"Run r{number}: {len(lines)} lines from {skeleton.tool_of(call)}"
        sample = "\n".join(f" | {skeleton.abridged(line, LINE_CHARS, 0)}" for line in _spread(lines))
        wider = Samples(
            f"{chosen.state}\n{name} {skeleton.input_of(call, INPUT_CHARS, Detail.FULL)}\n{sample}",
            chosen.questions | questions_about_run(number, name),
            [*chosen.numbers, number],
            chosen.chars + len(sample),
        )
        if wider.chars > chars_left or not _fits(wider, budget):
            break
        chosen = wider
    return chosen


def is_routine(reply: Reply, number: int) -> bool:
    routine, hurts = probability(reply, f"routine_{number}"), probability(reply, f"hurts_{number}")
    return routine is not None and hurts is not None and hurts < 0.5 < routine and routine - hurts >= LEAST_GAP


def _spread(lines: Sequence[str]) -> Sequence[str]:
    """The first line, the last, and others at even steps between them."""
    if len(lines) <= SAMPLE_LINES:
        return lines
    return [lines[step * (len(lines) - 1) // (SAMPLE_LINES - 1)] for step in range(SAMPLE_LINES)]


def _fits(samples: Samples, budget: Budget) -> bool:
    tokens = REQUEST_OVERHEAD_TOKENS + jev_tokens(samples.state) + cost_of(samples.questions)
    return (
        budget.holds(samples.state) and tokens <= budget.request_tokens and len(samples.questions) <= budget.questions
    )
