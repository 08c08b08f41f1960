"""Lets the engine ask a judge from sync and from async programs, each of which may use a new event loop."""

from collections.abc import Mapping, Sequence

from anyio.from_thread import start_blocking_portal

from jev_transform.config.settings import Settings
from jev_transform.conversation.transcript import Message
from jev_transform.judges import Candidate, Judge, Score
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.log import Log


class Judges:
    """The caller's own judge, or the one that the settings name. Both attributes are None for the local judge."""

    def __init__(self, own: Judge | None, settings: Settings, log: Log) -> None:
        self._jev = None if own else choose_judge(settings, log)
        self.name = type(own).__name__ if own else name_of(self._jev)
        self.awaiting: Judge | None = self if self._jev else own
        self.blocking: Judge | None = _Blocking(self.awaiting) if self.awaiting else None

    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        """Jev's connections belong to this event loop, so they are closed before the next request."""
        assert self._jev
        try:
            return await self._jev.score(messages, candidates)
        finally:
            await self._jev.aclose()


class _Blocking:
    """Asks on a thread of its own, so that it also works where an event loop is running, as in a notebook."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        with start_blocking_portal() as portal:
            return portal.call(self._judge.score, messages, candidates)
