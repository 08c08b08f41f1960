"""Spoils a JSON value in every place, one at a time."""

MISSING = object()
DAMAGES = (MISSING, None, 7, -1.5, "", "text", [], [[]], [{}], {}, {"type": []})


def damaged(value, *damages):
    """Every copy of `value` with one thing inside it replaced by one of `damages`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for inner in [*damages, *damaged(value[key], *damages)]:
            copy = value.copy()
            if inner is MISSING:
                del copy[key]
            else:
                copy[key] = inner
            yield copy
