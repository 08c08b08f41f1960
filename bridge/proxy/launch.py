"""What the launchers of Claude Code and Codex have in common."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from jev_transform.provider.model import Model

ASKING_S = 30
"""How long a client may take to tell us its settings."""
MCP_SERVER = "jev"


class Launch(NamedTuple):
    """How to start one client behind the proxy."""

    upstream: str
    model_named: Callable[[str], Model]
    """Gives a model with the size at which this client would summarise."""
    command: Callable[[str, str, Path], tuple[list[str], dict[str, str]]]
    """Takes the proxy's URL, its secret and a private folder. Returns the client's arguments, and variables to add."""
    notes: list[str]
    """What the user should know of a launch through us."""


def take_option(arguments: Sequence[str], names: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns the values of an option, however often it is given, and all the other arguments."""
    values, others, rest = [], [], iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if argument == "--":
            others += [argument, *rest]
        elif name in names:
            values.append(value if equals else next(rest, ""))
        else:
            others.append(argument)
    return values, others
