"""What scores candidates. The engine always has the local estimate; a `Judge` gives a second opinion."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from jev_transform.transcript.messages import Call, Message


class Candidate(Struct, frozen=True):
    number: int
    """Its place among all calls of the messages that the judge is given, from 0."""
    message: int
    """The index of its message."""
    call: Call


class Score(Struct, frozen=True):
    """Two probabilities from 0 to 1."""

    keep_call: float
    """Knowing that the call was made still matters."""
    keep_result: float
    """Its output is still needed word for word."""


class Judge(Protocol):
    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        """Scores the candidates by their numbers, given the conversation as it is now sent. Unscored calls are kept."""


class SimilarLines(Struct, frozen=True):
    """Similar lines in a row, in a result that has not been sent yet."""

    call: Call
    lines: Sequence[str]


@runtime_checkable
class HostedJudge(Protocol):
    """Jev. It also serves `JEV_SHAPE=jev`, and it leaves a call unscored only when it has failed."""

    async def routine_runs(
        self, session: str, messages: Sequence[Message], runs: Sequence[SimilarLines]
    ) -> frozenset[int]:
        """Returns the indexes of the runs that may collapse. A failure or an unclear answer leaves a run out."""
