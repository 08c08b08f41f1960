"""Spoils a JSON value in every place, one at a time."""


def damaged(value, damage):
    """Every copy of `value` with one thing inside it replaced."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for inner in [damage, *damaged(value[key], damage)]:
            copy = value.copy()
            copy[key] = inner
            yield copy
