"""Packs candidates into requests that fit Jev's budgets, shrinking the state as far as it takes."""

from collections.abc import Sequence
from typing import NamedTuple

from jev_transform.judges import Candidate
from jev_transform.judges.jev.state import Detail, Skeleton, jev_tokens, label
from jev_transform.judges.jev.wire import QUESTION_OVERHEAD_TOKENS, REQUEST_OVERHEAD_TOKENS, Question, questions_about

QUESTION_INPUT_CHARS = 300


class Budget(NamedTuple):
    state_tokens: int
    request_tokens: int
    state_chars: int
    questions: int

    def holds(self, state: str) -> bool:
        return len(state) <= self.state_chars and jev_tokens(state) <= self.state_tokens


class Batch(NamedTuple):
    state: str
    questions: dict[str, Question]
    candidates: Sequence[Candidate]


class DoesNotFit(Exception):
    pass


def plan(skeleton: Skeleton, candidates: Sequence[Candidate], budget: Budget, least: Detail) -> list[Batch]:
    """Packs the candidates into batches, shrinking the state by at least `least`. Raises `DoesNotFit` if none fits."""
    packer = _Packer(skeleton, candidates, budget, least)
    most = max(least, Detail.SHORT)
    for detail in sorted({least, most}):
        state = skeleton.whole(detail)
        if budget.holds(state) and (batches := packer.sharing(state)):
            return batches
    if batches := packer.each_with_own_state(candidates, most):
        return batches
    if not budget.holds(skeleton.around([candidates[0].message], most)):
        raise DoesNotFit(f"the state is too large for {budget.state_tokens:,} tokens, even when shrunk")
    raise DoesNotFit(f"no request budget is left for questions within {budget.request_tokens:,} tokens")


def cost_of(questions: dict[str, Question]) -> int:
    texts = (f"{each.instructions} {each.criteria.true} {each.criteria.false}" for each in questions.values())
    return sum(QUESTION_OVERHEAD_TOKENS + jev_tokens(text) for text in texts)


class _Packer:
    def __init__(self, skeleton: Skeleton, candidates: Sequence[Candidate], budget: Budget, detail: Detail) -> None:
        self._skeleton, self._candidates, self._budget = skeleton, candidates, budget
        self._questions: dict[int, dict[str, Question]] = {}
        self._costs: dict[int, int] = {}
        for candidate in candidates:
            number, call = candidate.number, candidate.call
            shown = skeleton.input_of(call, QUESTION_INPUT_CHARS, detail)
            pair = questions_about(number, f"Call {label(number)}: {skeleton.tool_of(call)} {shown}".rstrip())
            self._questions[number] = pair
            self._costs[number] = cost_of(pair)

    def sharing(self, state: str) -> list[Batch]:
        """Fills one batch after another. Empty if some call's questions do not fit beside this state."""
        room = self._room_beside(state)
        if max(self._costs.values()) > room:
            return []
        groups: list[list[Candidate]] = [[]]
        spent = 0
        for candidate in self._candidates:
            cost = self._costs[candidate.number]
            if spent + cost > room or 2 * (len(groups[-1]) + 1) > self._budget.questions:
                groups.append([])
                spent = 0
            groups[-1].append(candidate)
            spent += cost
        return [self._batch(state, group) for group in groups]

    def each_with_own_state(self, group: Sequence[Candidate], detail: Detail) -> list[Batch]:
        """Halves the group until each part fits beside the stretch of conversation around it."""
        cost = sum(self._costs[candidate.number] for candidate in group)
        if cost <= self._budget.request_tokens and 2 * len(group) <= self._budget.questions:
            state = self._skeleton.around((candidate.message for candidate in group), detail)
            if self._budget.holds(state) and cost <= self._room_beside(state):
                return [self._batch(state, group)]
        if len(group) == 1:
            return []
        middle = len(group) // 2
        return self.each_with_own_state(group[:middle], detail) + self.each_with_own_state(group[middle:], detail)

    def _room_beside(self, state: str) -> int:
        return self._budget.request_tokens - REQUEST_OVERHEAD_TOKENS - jev_tokens(state)

    def _batch(self, state: str, group: Sequence[Candidate]) -> Batch:
        questions = {name: q for candidate in group for name, q in self._questions[candidate.number].items()}
        return Batch(state, questions, group)
