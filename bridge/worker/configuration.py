"""The settings that a worker runs with, and the engine and judge that follow from them."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

from msgspec import Raw

from bridge.hosts import Host
from bridge.worker.threads import BlockingJudge
from jev_transform.config.environment import load_settings
from jev_transform.errors import SettingsError
from jev_transform.judges import Judge
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.log import Log
from jev_transform.store.ledger import Ledger

if TYPE_CHECKING:
    from jev_transform.engine import Engine

NO_JUDGE = "none"


class Configuration:
    """It is replaced as a whole, so a frame that is being answered never sees half of a change."""

    def __init__(self, host: Host, own_settings: Raw, ledger: Ledger, log: Log) -> None:
        """`own_settings` is the host's own form of them, or null."""
        values, unplaced = host.read_settings(own_settings) if host.read_settings else ({}, [])
        self.settings, complaints = load_settings(values)
        self.complaints = unplaced + complaints
        self._ledger, self._log = ledger, log
        try:
            self._judge = choose_judge(self.settings, log, local_by_default=False)
            self.judge_name = name_of(self._judge)
        except SettingsError as error:
            self._judge, self.judge_name = None, NO_JUDGE
            self.complaints.append(str(error))

    @cached_property
    def engine(self) -> "Engine":
        from jev_transform.engine import Engine  # A host may be waiting for its hello, which needs no engine.

        judge = cast(Judge, BlockingJudge(self._judge)) if self._judge else None
        return Engine(self.settings, judge, self._ledger, self._log)
