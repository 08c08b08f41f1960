"""Jev as the worker uses it: loaded at the first question, and announced so that the shim waits."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from jev_transform.errors import SettingsError
from jev_transform.judges import Candidate, Judge, Score
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.log import Log
from jev_transform.settings import Settings
from jev_transform.transcript import Message


class Judging:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings, self._log = settings, log
        self.problem = ""
        """Why there is no judge at all."""
        try:
            self._endpoint = choose_endpoint(settings)
        except SettingsError as error:
            self._endpoint, self.problem = None, str(error)
        self.name = self._endpoint.name if self._endpoint else "none" if self.problem else "local"

    def announced_by(self, announce: Callable[[], None]) -> Judge | None:
        return _Announced(lambda: self._jev, announce) if self._endpoint else None

    @cached_property
    def _jev(self) -> Judge:
        from jev_transform.judges.jev.judge import JevJudge  # httpx would double the start-up time

        assert self._endpoint
        return JevJudge(self._endpoint, self._settings, self._log)


class _Announced:
    def __init__(self, judge: Callable[[], Judge], announce: Callable[[], None]) -> None:
        self._judge, self._announce = judge, announce

    async def score(self, messages: Sequence[Message], candidates: Sequence[Candidate]) -> Mapping[int, Score]:
        self._announce()
        return await self._judge().score(messages, candidates)
