"""What the library hands back. Every token count is an estimate."""

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

ChatMessage = TypeVar("ChatMessage")


@dataclass(frozen=True, kw_only=True)
class Decision:
    message: int
    """The index of the message that makes the call, in the list that was passed in."""
    call_id: str
    id: str
    """The id that its marker shows if it is cut, and that `Compactor.restore` takes."""
    tool: str
    verdict: Literal["keep", "truncate", "remove"]
    reason: str
    tokens: int
    """The size of the result before this pass."""
    freed: int


@dataclass(frozen=True, kw_only=True)
class Stats:
    tokens_before: int
    tokens_after: int
    judge: str
    """`local`, a provider's name, or the class name of the caller's own judge."""
    report: str
    """What was cut, or why nothing was."""
    too_large: bool
    """Even with its cuts, the request is over a limit on tokens, images or bytes."""


@dataclass(frozen=True, kw_only=True)
class Compaction(Generic[ChatMessage]):
    messages: list[ChatMessage]
    decisions: list[Decision]
    """One for each call that this pass considered."""
    stats: Stats

    @property
    def reduction_ratio(self) -> float:
        """The share of the tokens that was left out, from 0 to 1."""
        return 1 - self.stats.tokens_after / self.stats.tokens_before if self.stats.tokens_before else 0.0
