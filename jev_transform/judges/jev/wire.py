"""The System One request and reply, and our two questions."""

from typing import Any

from msgspec import Struct

from jev_transform.judges import Score

REQUEST_OVERHEAD_TOKENS = 259
QUESTION_OVERHEAD_TOKENS = 7


class Criteria(Struct):
    true: str
    false: str


class Question(Struct, tag="noul"):
    instructions: str
    criteria: Criteria


class Body(Struct):
    model: str
    state: str
    questions: dict[str, Question]


class Reply(Struct):
    answers: dict[str, Any]
    """Checked one by one, so that a bad answer costs one call and not its batch."""


def questions_about(number: int, name: str) -> dict[str, Question]:
    """Jev never sees a question's id, so `name` has to pick the call out of the state."""
    return {
        f"keep_call_{number}": Question(
            f"Does the rest of the task depend on knowing that this call was made, with this input? {name}",
            Criteria("Later steps rely on the fact that it was done.", "The work goes on the same without it."),
        ),
        f"keep_result_{number}": Question(
            "Is this call's output still needed word for word, in a way that running the tool again "
            f"could not replace? {name}",
            Criteria(
                "Coming steps will quote or rely on this exact output.",
                "It is used up, outdated, or easy to fetch again.",
            ),
        ),
    }


def score_in(reply: Reply, number: int) -> Score | None:
    match reply.answers.get(f"keep_call_{number}"), reply.answers.get(f"keep_result_{number}"):
        case {"noul": int() | float() as call}, {"noul": int() | float() as result}:
            sound = all(0 <= value <= 1 and not isinstance(value, bool) for value in (call, result))
            return Score(call, result) if sound else None
    return None
