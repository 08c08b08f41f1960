"""Chooses the judge, for the worker, the commands and the library alike."""

from typing import TYPE_CHECKING

from jev_transform.config.settings import Settings
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.log import Log

if TYPE_CHECKING:
    from jev_transform.judges.jev.judge import JevJudge


def choose_judge(settings: Settings, log: Log, *, local_by_default: bool = True) -> "JevJudge | None":
    """None means the local judge. Raises `SettingsError` for a bad provider or URL.

    Without `local_by_default`, it also raises if the user has set neither a key nor a provider.
    """
    endpoint = choose_endpoint(settings, local_by_default=local_by_default)
    if not endpoint:
        if settings.shape == "jev":
            log("warn", "JEV_SHAPE=jev has no Jev to ask, so nothing is shaped. Set a key, or use JEV_SHAPE=1.")
        return None
    from jev_transform.judges.jev.judge import JevJudge  # Users of the local judge need not wait for this import.

    return JevJudge(endpoint, settings, log)


def name_of(judge: "JevJudge | None") -> str:
    return judge.endpoint.name if judge else "local"
