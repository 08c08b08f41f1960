"""Applies what a program or a user says that a tool is, in place of our guess from its name."""

from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec.structs import replace

from jev_transform.config.settings import Role, Roles
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import ONLY_READS, Call, Kind, Message

_KINDS: dict[Role, tuple[Kind, ...]] = {
    "reads": ONLY_READS,
    "acts": (Kind.OTHER, Kind.EDIT, Kind.COMMAND),
    "user": (Kind.QUESTION,),
    "instructions": (Kind.SKILL,),
}
"""The kinds that agree with each role. A call of any other kind is given the first."""
_FROM_THE_HOST = ("id", "attachments", "media", "time", "carries_rules", "cleared", "opaque")


def with_roles(message: Message, roles: Roles) -> Message:
    if not (roles and message.calls):
        return message
    return replace(message, calls=tuple(in_its_role(call, roles) for call in message.calls))


def in_its_role(call: Call, roles: Roles) -> Call:
    role = _role_of(call.tool, roles)
    if role is None or call.kind in _KINDS[role]:
        return call
    fields = {name: getattr(call, name) for name in _FROM_THE_HOST}
    return replace(
        make_call(call.tool, _KINDS[role][0], call.input, call.status, call.result, **fields), inner=call.inner
    )


@lru_cache(maxsize=1024)
def _role_of(tool: str, roles: Roles) -> Role | None:
    """The first pattern that names the tool decides."""
    return next((role for pattern, role in roles if fnmatchcase(tool.lower(), pattern.lower())), None)
