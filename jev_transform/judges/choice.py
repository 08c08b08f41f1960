"""The judge for a command or a program, which fall back on the local one when there is no key."""

from typing import TYPE_CHECKING

from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.log import Log
from jev_transform.settings import Settings

if TYPE_CHECKING:
    from jev_transform.judges.jev.judge import JevJudge


def hosted_judge(settings: Settings, log: Log) -> "JevJudge | None":
    """None means the local judge. Raises `SettingsError` for a bad provider or URL."""
    endpoint = choose_endpoint(settings, local_by_default=True)
    if not endpoint:
        return None
    from jev_transform.judges.jev.judge import JevJudge  # httpx is slow to import

    return JevJudge(endpoint, settings, log)
