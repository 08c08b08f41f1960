"""Every way to spoil one value of a session file."""

import copy

WRONG_VALUES = (None, 7, -1.5, "", "text", [], [[]], [{}], {}, {"type": []})


def damaged(values):
    """Copies of `values`, each with one value missing or of another type."""
    for path in _paths(values):
        for wrong in (..., *WRONG_VALUES):
            spoilt = holder = copy.deepcopy(values)
            for key in path[:-1]:
                holder = holder[key]
            if wrong is ...:
                del holder[path[-1]]
            else:
                holder[path[-1]] = wrong
            yield spoilt


def _paths(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (key,)
        yield from ((key, *rest) for rest in _paths(child))
