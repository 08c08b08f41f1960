"""A conversation's cuts as a JSON value, which another process or machine can load to send the same bytes.

Programs store these values, so every release must read all earlier versions. A field may be added with a default.
Any other change to `State`, or to the types inside it, needs a new `VERSION`.
"""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jev_transform.errors import InputError
from jev_transform.policy import reasons
from jev_transform.sessions.cuts import CutRecord, Opinion
from jev_transform.sessions.session import Pacing, Scale
from jev_transform.transcript.messages import Usage

VERSION = 1


class _Versioned(Struct):
    version: int


class State(Struct, frozen=True, kw_only=True, omit_defaults=True):
    cuts: list[CutRecord]
    opinions: dict[str, Opinion] = {}
    pacing: Pacing = Pacing()
    last_sent: int | None = None
    steps: int | None = None
    """The time of the last request, and the length of its history."""
    used: int = 0
    limit: int = 0
    """The size of the last request, and the size that it had to stay under."""
    scale: Scale = Scale()
    usages: dict[int, Usage] = {}
    """The last few that a `Compactor` was given, by the index of their reply. The history does not hold them."""
    prefix: str = ""
    prefix_tokens: int = 0
    """A hash of the last request's tools and system prompt, and their size, where we see those."""
    has_bound_thinking: bool = False
    origin: str = ""
    """What tells this session from others with the same thread id, also once its beginning has been summarised."""
    too_large: bool = False
    """The last request was too large, and the program has been warned."""


def as_json(state: State) -> dict[str, Any]:
    cuts = [replace(cut, lineage="") for cut in state.cuts]
    small = replace(state, cuts=cuts, pacing=replace(state.pacing, last_reason=None))
    return {"version": VERSION, **msgspec.json.decode(msgspec.json.encode(small))}


def from_json(value: object) -> State:
    """Reads exported state. Raises `InputError`."""
    try:
        if (version := msgspec.convert(value, _Versioned).version) > VERSION:
            raise InputError(
                f"This state has version {version}, so a newer jev-compaction exported it. "
                f"This one reads up to version {VERSION}: upgrade it."
            )
        state = msgspec.convert(value, State, str_keys=True)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"This state is not a value that `Compactor.export` returned: {error}.") from None
    # The wording of the last reason to wait is not exported, but the wait itself goes on.
    return replace(state, pacing=replace(state.pacing, last_reason=reasons.NotDue()))
