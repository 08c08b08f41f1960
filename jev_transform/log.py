"""How the library reports: through one function that its caller supplies."""

from collections.abc import Callable
from typing import Literal

Level = Literal["debug", "info", "warn"]
Log = Callable[[Level, str], None]


def discard(level: Level, text: str) -> None:
    """Drops the text. It is the log of a caller that wants none."""
