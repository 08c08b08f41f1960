"""How the library reports: through one function that its caller supplies."""

from collections.abc import Callable
from typing import Literal

Level = Literal["debug", "info", "warn"]
Log = Callable[[Level, str], None]


def discard(level: Level, text: str) -> None:
    """The log of a caller that wants none."""
