"""Asks Jev about candidates: concurrent batches under one deadline, and a pause when the service keeps failing."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from jev_transform.config.settings import Settings
from jev_transform.conversation.transcript import Message
from jev_transform.errors import JudgeError
from jev_transform.judges import Candidate, Score
from jev_transform.judges.jev.batches import Batch, Budget, DoesNotFit, plan
from jev_transform.judges.jev.providers import Endpoint
from jev_transform.judges.jev.refusals import Firewalled, KeyRejected, OutOfCredit, TooLarge
from jev_transform.judges.jev.state import Detail, Skeleton, jev_tokens
from jev_transform.judges.jev.wire import Body, score_in
from jev_transform.log import Log, discard

if TYPE_CHECKING:
    from jev_transform.judges.jev.client import Client

FAILURES_BEFORE_PAUSE = 3
PAUSE_S = 300
BILLING_PAUSE_S = 1800
MOST_SPLITS = 4
SHRINK = 0.6
SMALL_STATE_TOKENS = 4000
SHORTEST_KEY = 8


class JevJudge:
    def __init__(
        self, endpoint: Endpoint, settings: Settings, log: Log = discard, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.endpoint, self.settings, self.log = endpoint, settings, log
        self.requests = 0
        self._clock = clock
        self._client: Client | None = None
        self._limiter = anyio.Semaphore(settings.max_concurrent)
        self._failures = 0
        self._paused_until = -math.inf

    @property
    def paused(self) -> bool:
        return self._clock() < self._paused_until

    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        if self.paused:
            self.log("debug", f"{self.endpoint.name} is not asked: paused after failures")
            return {}
        keys = tuple(key for key in self.settings.keys.values() if len(key) >= SHORTEST_KEY)
        asking = _Asking(self, Skeleton(messages, self.settings.state_include_text, keys))
        provider, settings = self.endpoint.provider, self.settings
        budget = Budget(
            settings.max_state_tokens, settings.max_request_tokens, provider.most_state_chars, provider.most_questions
        )
        try:
            with anyio.move_on_after(settings.total_timeout_ms / 1000) as deadline:
                await asking.about(candidates, budget, Detail.FULL, MOST_SPLITS)
        except DoesNotFit as reason:
            self.log("debug", f"{self.endpoint.name} is not asked: {reason}")
            return {}
        if deadline.cancelled_caught:
            late = f"{self.endpoint.name} did not finish within JEV_TOTAL_TIMEOUT_MS ({settings.total_timeout_ms} ms)."
            asking.errors.append(JudgeError(late))
        for message in dict.fromkeys(map(str, asking.errors)):
            self.log("warn", f"{message} The calls concerned are kept.")
        self._failures = 0 if asking.scores else self._failures + len(asking.errors)
        if self._failures >= FAILURES_BEFORE_PAUSE or (deadline.cancelled_caught and not asking.scores):
            self.pause(PAUSE_S)
        return asking.scores

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, self._clock() + seconds)

    async def send(self, batch: Batch) -> Mapping[int, Score]:
        from jev_transform.judges.jev.client import Client  # httpx would double the worker's start-up time.

        async with self._limiter:
            if self.paused:
                return {}
            self._client = self._client or Client(self.endpoint, self.settings.timeout_ms)
            self.requests += 1
            reply = await self._client.ask(Body(self.endpoint.model, batch.state, batch.questions))
        return {c.number: score for c in batch.candidates if (score := score_in(reply, c.number))}

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None


class _Asking:
    """The batches of one pass. A failed batch leaves the others' scores standing."""

    def __init__(self, judge: JevJudge, skeleton: Skeleton) -> None:
        self._judge, self._skeleton = judge, skeleton
        self.scores: dict[int, Score] = {}
        self.errors: list[JudgeError] = []

    async def about(self, candidates: Sequence[Candidate], budget: Budget, detail: Detail, splits: int) -> None:
        batches = plan(self._skeleton, candidates, budget, detail)
        async with anyio.create_task_group() as tasks:
            for batch in batches:
                tasks.start_soon(self._settle, batch, budget, detail, splits)

    async def _settle(self, batch: Batch, budget: Budget, detail: Detail, splits: int) -> None:
        try:
            scores = await self._judge.send(batch)
        except JudgeError as error:
            await self._recover(error, batch, budget, detail, splits)
            return
        self.scores.update(scores)
        if len(scores) < len(batch.candidates) and not self._judge.paused:
            self.errors.append(
                JudgeError(f"{self._judge.endpoint.name} gave answers that are missing or not from 0 to 1.")
            )

    async def _recover(self, error: JudgeError, batch: Batch, budget: Budget, detail: Detail, splits: int) -> None:
        with suppress(DoesNotFit):
            if isinstance(error, TooLarge) and splits and _can_shrink(batch):
                return await self.about(batch.candidates, _smaller(budget, batch), detail, splits - 1)
            if isinstance(error, Firewalled) and detail is not Detail.NAMES:
                return await self.about(batch.candidates, budget, Detail.NAMES, splits)
        if isinstance(error, KeyRejected | OutOfCredit):
            self._judge.pause(math.inf if isinstance(error, KeyRejected) else BILLING_PAUSE_S)
        return self.errors.append(error)


def _can_shrink(batch: Batch) -> bool:
    return len(batch.candidates) > 1 or jev_tokens(batch.state) > SMALL_STATE_TOKENS


def _smaller(budget: Budget, refused: Batch) -> Budget:
    """Half the calls, and a smaller state, unless it is so small that the questions must be to blame."""
    state = min(budget.state_tokens, max(int(jev_tokens(refused.state) * SHRINK), SMALL_STATE_TOKENS))
    return budget._replace(state_tokens=state, questions=2 * math.ceil(len(refused.candidates) / 2))
