"""The System One request and reply, and the questions that we ask."""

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
    """Returns the two questions about a call. Jev never sees their ids, so `name` has to pick the call out."""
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


def questions_about_run(number: int, name: str) -> dict[str, Question]:
    return {
        f"routine_{number}": Question(
            f"Are these lines routine repetition? {name}",
            Criteria("They report progress or success, again and again.", "Each line carries facts of its own."),
        ),
        f"hurts_{number}": Question(
            f"Would removing these lines hurt the next decision in the task? {name}",
            Criteria("The next step needs something that they say.", "Their first and last line tell enough."),
        ),
    }


def score_in(reply: Reply, number: int) -> Score | None:
    call, result = probability(reply, f"keep_call_{number}"), probability(reply, f"keep_result_{number}")
    return None if call is None or result is None else Score(call, result)


def probability(reply: Reply, question: str) -> float | None:
    """Returns one answer, or None if it is missing or not a number from 0 to 1."""
    match reply.answers.get(question):
        case {"noul": int() | float() as value} if 0 <= value <= 1 and not isinstance(value, bool):
            return value
    return None
