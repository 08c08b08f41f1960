"""What the hosts' readers share: a limit on nesting, pairing results with calls, and translating settings."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import TypeVar

from jev_transform.config.settings import parse_settings
from jev_transform.errors import InputError
from jev_transform.privacy.masking import shareable

DEEPEST = 100


def too_deep(subject: str) -> InputError:
    return InputError(f"{subject} is nested more than {DEEPEST} levels deep.")


def check_depth(values: Iterable[object], subject: str) -> None:
    level = [value for value in values if isinstance(value, (dict, list))]
    for _ in range(DEEPEST):
        level = [
            child
            for value in level
            for child in (value.values() if isinstance(value, dict) else value)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise too_deep(subject)


Result = TypeVar("Result")


def results_for(call_ids: Iterable[str], results: Iterable[tuple[str, Result]]) -> list[Result | None]:
    """Returns each call's result. Some providers repeat an id, so each result is used once, in order."""
    waiting: dict[str, deque[Result]] = defaultdict(deque)
    for call_id, result in results:
        waiting[call_id].append(result)
    return [waiting[call_id].popleft() if waiting[call_id] else None for call_id in call_ids]


def translated(given: Mapping[str, str], table: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Returns our variables for a host's settings, and complaints. Of two names for one, the later row wins."""
    variables = {}
    complaints = []
    if unknown := [shareable(name) for name in given if name not in table]:
        has, it_is = ("has", "it is") if len(unknown) == 1 else ("have", "they are")
        complaints.append(f"{', '.join(unknown)} {has} no counterpart in jev-compaction, so {it_is} ignored.")
    for name, variable in table.items():
        if name not in given:
            continue
        if mistakes := parse_settings({variable: given[name]})[1]:
            accepted = mistakes[0].removeprefix(variable).partition(";")[0]
            complaints.append(f"{name}{accepted}, so it is ignored.")
        else:
            variables[variable] = given[name]
    return variables, complaints
