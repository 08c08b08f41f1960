"""Hypothesis strategies that spoil sound input."""

import copy
import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
"""Above 1, that many times the examples are tried, and new ones in each run."""
FUZZ = settings(
    max_examples=100 * EFFORT, derandomize=EFFORT == 1, deadline=None, database=None, suppress_health_check=HealthCheck
)

_EDGES = [float("inf"), float("nan"), -1, 2**64, 10**400, "\ud83d", "\0", "0001-01-01T00:00:00Z", "[" * 2000]
ANY_JSON = st.recursive(
    st.sampled_from(_EDGES) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "id", "text"]), inner),
    max_leaves=4,
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def spoilt_values(draw, value):
    """A copy with a few things inside it replaced, by anything or by another of its own."""
    value = copy.deepcopy(value)
    places = list(_places(value))
    place = st.integers(0, len(places) - 1).map(places.__getitem__)
    own = place.map(lambda at: copy.deepcopy(at[0][at[1]]))
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(place)
        holder[key] = draw(st.sampled_from(_EDGES) | ANY_JSON | own)
    return value


@st.composite
def spoilt_bytes(draw, data):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.sampled_from([0, 1, 4, len(data)])) :]


def as_lines(values, **options):
    return "".join(f"{json.dumps(value, **options)}\n" for value in values)
