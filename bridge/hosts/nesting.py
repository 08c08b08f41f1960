"""The limit on how deeply input may nest. Within it, no code that follows can exhaust the stack."""

from collections.abc import Iterable

from jev_transform.errors import InputError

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
