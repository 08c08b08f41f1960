"""Asks Jev, in concurrent batches under one deadline, and pauses when the service keeps failing."""

import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from jev_transform.config.settings import Settings
from jev_transform.errors import JudgeError
from jev_transform.judges import Candidate, Score, SimilarLines
from jev_transform.judges.jev.batches import Batch, Budget, DoesNotFit, plan
from jev_transform.judges.jev.providers import Endpoint
from jev_transform.judges.jev.refusals import Firewalled, KeyRejected, OutOfCredit, TooLarge
from jev_transform.judges.jev.runs import TurnBudgets, is_routine, samples_of
from jev_transform.judges.jev.state import Detail, Skeleton, jev_tokens
from jev_transform.judges.jev.wire import Body, Question, Reply, score_in
from jev_transform.log import Log, discard
from jev_transform.transcript.messages import Message

if TYPE_CHECKING:
    from jev_transform.judges.jev.client import Client

BILLING_PAUSE_S = 1800
MOST_SPLITS = 4
SHRINK = 0.6
SMALL_STATE_TOKENS = 4000
KEPT = "The calls concerned are kept."
UNLESS_FULL = "If the context is full, the local judge makes room."


@dataclass
class Line:
    """The connections to one endpoint, and its circuit breaker. The judges of one process share it."""

    limiter: anyio.Semaphore
    client: "Client | None" = None
    failures: int = 0
    paused_until: float = -math.inf


class JevJudge:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: Settings,
        log: Log = discard,
        clock: Callable[[], float] = time.monotonic,
        lines: dict[Hashable, Line] | None = None,
    ) -> None:
        """Makes a judge that keeps its `Line` in `lines`, where other judges can find it."""
        self.endpoint, self.settings, self.log = endpoint, settings, log
        self.requests = 0
        self._clock = clock
        self._lines = {} if lines is None else lines
        self._turns = TurnBudgets()
        provider = endpoint.provider
        self._budget = Budget(
            settings.max_state_tokens, settings.max_request_tokens, provider.most_state_chars, provider.most_questions
        )

    @property
    def _line(self) -> Line:
        settings = self.settings
        key = (self.endpoint, settings.timeout_ms, settings.retries, settings.max_concurrent)
        return self._lines.setdefault(key, Line(anyio.Semaphore(settings.max_concurrent)))

    @property
    def paused(self) -> bool:
        return self._clock() < self._line.paused_until

    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        if self.paused:
            self.log("debug", f"{self.endpoint.name} is not asked: paused after failures")
            return {}
        asking = _Asking(self, Skeleton(messages, self.settings))
        try:
            with anyio.move_on_after(self.settings.total_timeout_ms / 1000) as deadline:
                await asking.about(candidates, self._budget, Detail.FULL, MOST_SPLITS)
        except DoesNotFit as reason:
            self.log("debug", f"{self.endpoint.name} is not asked: {reason}")
            return {}
        consequence = KEPT if self.settings.mode == "eager" else f"{KEPT} {UNLESS_FULL}"
        self._conclude(asking.errors, consequence, bool(asking.scores), deadline.cancelled_caught)
        return asking.scores

    async def routine_runs(
        self, session: str, messages: Sequence[Message], runs: Sequence[SimilarLines]
    ) -> frozenset[int]:
        if self.paused:
            return frozenset()
        samples = samples_of(runs, Skeleton(messages, self.settings), self._budget, self._turns.left(session, messages))
        if not samples.numbers:
            return frozenset()
        self._turns.spend(session, messages, samples.chars)
        reply, errors = Reply({}), []
        with anyio.move_on_after(self.settings.total_timeout_ms / 1000) as deadline:
            try:
                reply = await self.send(samples.state, samples.questions)
                errors += [] if samples.questions.keys() <= reply.answers.keys() else [self.bad_answers()]
            except JudgeError as error:
                errors.append(error)
        self._conclude(errors, "The results stay whole.", bool(reply.answers), deadline.cancelled_caught)
        return frozenset(number for number in samples.numbers if is_routine(reply, number))

    async def send(self, state: str, questions: dict[str, Question]) -> Reply:
        """Sends one request. The reply has no answers if asking was paused while it waited for its turn."""
        from jev_transform.judges.jev.client import Client  # httpx would double the worker's start-up time.

        async with self._line.limiter:
            if self.paused:
                return Reply({})
            self._line.client = self._line.client or Client(
                self.endpoint, self.settings.timeout_ms, self.settings.retries
            )
            self.requests += 1
            try:
                return await self._line.client.ask(Body(self.endpoint.model, state, questions))
            except (KeyRejected, OutOfCredit) as error:
                self._pause(math.inf if isinstance(error, KeyRejected) else BILLING_PAUSE_S)
                raise

    def bad_answers(self) -> JudgeError:
        return JudgeError(f"{self.endpoint.name} gave answers that are missing or not from 0 to 1.")

    def _conclude(self, errors: list[JudgeError], consequence: str, answered: bool, timed_out: bool) -> None:
        """Warns of each kind of failure, and pauses the asking if nothing at all was answered."""
        settings = self.settings
        if timed_out:
            late = f"{self.endpoint.name} did not finish within JEV_TOTAL_TIMEOUT_MS ({settings.total_timeout_ms} ms)."
            errors = [*errors, JudgeError(late)]
        for message in dict.fromkeys(map(str, errors)):
            self.log("warn", f"{message} {consequence}")
        self._line.failures = 0 if answered else self._line.failures + len(errors)
        if errors and not answered:
            self._pause(settings.retry_delay_ms / 1000)
            if timed_out or self._line.failures >= settings.pause_after_failures:
                self._pause(settings.pause_ms / 1000)

    def _pause(self, seconds: float) -> None:
        self._line.paused_until = max(self._line.paused_until, self._clock() + seconds)

    async def aclose(self) -> None:
        if self._line.client:
            await self._line.client.aclose()
            self._line.client = None


class _Asking:
    """The batches about one list of candidates. A failed batch leaves the others' scores standing."""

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
            reply = await self._judge.send(batch.state, batch.questions)
        except JudgeError as error:
            await self._recover(error, batch, budget, detail, splits)
            return
        scores = {each.number: score for each in batch.candidates if (score := score_in(reply, each.number))}
        self.scores.update(scores)
        if len(scores) < len(batch.candidates) and not self._judge.paused:
            self.errors.append(self._judge.bad_answers())

    async def _recover(self, error: JudgeError, batch: Batch, budget: Budget, detail: Detail, splits: int) -> None:
        with suppress(DoesNotFit):
            if isinstance(error, TooLarge) and splits and _can_shrink(batch):
                return await self.about(batch.candidates, _smaller(budget, batch), detail, splits - 1)
            if isinstance(error, Firewalled) and detail is not Detail.NAMES:
                return await self.about(batch.candidates, budget, Detail.NAMES, splits)
        return self.errors.append(error)


def _can_shrink(batch: Batch) -> bool:
    return len(batch.candidates) > 1 or jev_tokens(batch.state) > SMALL_STATE_TOKENS


def _smaller(budget: Budget, refused: Batch) -> Budget:
    """Half the calls, and a smaller state, unless it is so small that the questions must be to blame."""
    state = min(budget.state_tokens, max(int(jev_tokens(refused.state) * SHRINK), SMALL_STATE_TOKENS))
    return budget._replace(state_tokens=state, questions=2 * math.ceil(len(refused.candidates) / 2))
