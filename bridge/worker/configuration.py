"""The settings that a worker runs with, and the engine and judge that follow from them."""

from typing import NamedTuple, cast

from msgspec import Raw

from bridge.hosts import Host
from bridge.worker.threads import BlockingJudge
from jev_transform.config.environment import load_settings
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.errors import SettingsError
from jev_transform.judges import Judge
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.log import Log
from jev_transform.store.ledger import Ledger

NO_JUDGE = "none"


class Configuration(NamedTuple):
    """It is replaced as a whole, so a frame that is being answered never sees half of a change."""

    settings: Settings
    engine: Engine
    judge_name: str
    complaints: list[str]


def configure(host: Host, own_settings: Raw, ledger: Ledger, log: Log) -> Configuration:
    """`own_settings` is the host's own form of them, or null."""
    values, unplaced = host.read_settings(own_settings) if host.read_settings else ({}, [])
    settings, complaints = load_settings(values)
    try:
        judge = choose_judge(settings, log, local_by_default=False)
        judge_name = name_of(judge)
    except SettingsError as error:
        judge, judge_name = None, NO_JUDGE
        complaints.append(str(error))
    engine = Engine(settings, cast(Judge, BlockingJudge(judge)) if judge else None, ledger, log)
    return Configuration(settings, engine, judge_name, unplaced + complaints)
