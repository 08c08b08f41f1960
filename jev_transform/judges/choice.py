"""Chooses the judge, for the worker, the commands and the library alike."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from jev_transform.config.settings import Settings
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.log import Log

if TYPE_CHECKING:
    from jev_transform.judges.jev.judge import JevJudge, Line


def choose_judge(settings: Settings, log: Log, lines: "dict[Hashable, Line] | None" = None) -> "JevJudge | None":
    """Returns the judge that the settings name, or None for the local one. Raises `SettingsError` for bad ones."""
    endpoint = choose_endpoint(settings, local_by_default=True)
    if not endpoint:
        if settings.shape == "jev":
            log("warn", "JEV_SHAPE=jev has no Jev to ask, so nothing is shaped. Set a key, or use JEV_SHAPE=1.")
        return None
    from jev_transform.judges.jev.judge import JevJudge  # Users of the local judge need not wait for this import.

    return JevJudge(endpoint, settings, log, lines=lines)


def name_of(judge: "JevJudge | None") -> str:
    return judge.endpoint.name if judge else "local"
