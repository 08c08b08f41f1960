"""What a replay compares: no plugin, plain masking, and the real engine on a ledger of its own."""

from collections.abc import Sequence

from bridge.replay.simulation import Policy
from jev_transform.conversation.transcript import Message, Status
from jev_transform.engine import Engine
from jev_transform.outcome import Outcome
from jev_transform.provider.model import Model
from jev_transform.request import Request
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.sessions.session import Session

MASKED_AFTER_MESSAGES = 10
MASK = "[This old result has been hidden]"


async def no_plugin(messages: Sequence[Message], now: int) -> list[Edit]:
    return []


def masking() -> Policy:
    """Hides every result older than ten messages."""
    edits: list[Edit] = []
    done = 1

    async def policy(messages: Sequence[Message], now: int) -> list[Edit]:
        nonlocal edits, done
        old = range(done, done := max(done, len(messages) - MASKED_AFTER_MESSAGES))
        edits = edits + [
            Edit(Action.TRUNCATE, index, place, MASK)
            for index in old
            for place, call in enumerate(messages[index].calls)
            if call.status is not Status.RUNNING and len(call.result) > len(MASK)
        ]
        return edits

    return policy


def pruning(engine: Engine, session: Session, model: Model, collected: dict[int, Outcome] | None = None) -> Policy:
    """`collected` gets each outcome that cut something, by the length of its history."""

    async def policy(messages: Sequence[Message], now: int) -> list[Edit]:
        session.update(messages)
        outcome = await engine.step(session, Request(now=now, model=model))
        if outcome.freed and collected is not None:
            collected[len(messages)] = outcome
        return outcome.edits

    return policy
