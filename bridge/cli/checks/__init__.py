"""What `doctor` looks at. A check never shows a key, and gives each fault its fix."""

from typing import Literal

from msgspec import Struct

Status = Literal["ok", "note", "problem"]


class Finding(Struct, frozen=True):
    status: Status
    """Only a problem makes `doctor` fail."""
    subject: str
    text: str
    fix: str = ""
