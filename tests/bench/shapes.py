"""Times the cut of one large result of each shape, at two sizes.

python -m tests.bench.shapes
"""

import json
import time

from jev_transform.text.excerpts import excerpt
from jev_transform.transcript.messages import Kind
from jev_transform.tuning import Tuning
from tests.jev_transform.builders import Talk, tool

MEGABYTES = (1, 10)
WORDS = "the parcel left the depot on time and reached the town before the evening"


def _records(count):
    return {"orders": [{"id": n, "memo": WORDS, "state": "paid"} for n in range(count)], "has_more": True}


def _repeated(form, opening=""):
    return lambda count: opening + "".join(form.format(n, WORDS) for n in range(count))


SHAPES = {
    "JSON": lambda count: json.dumps(_records(count)),
    "Python": lambda count: repr(_records(count)),
    "JSON lines": _repeated('{{"id": {0}, "memo": "{1}"}}\n'),
    "CSV": _repeated("{0},{1},paid\n", "id,memo,state\n"),
    "log": _repeated("2030-01-02 10:00:00 INFO job {0}: {1}\n"),
    "hits": _repeated("Title: Hit {0}\nURL: https://example.org/{0}\nText: {1}\n\n"),
    "page": _repeated("## Part {0}\n\n{1}\n\n"),
    "HTML": _repeated("<h2>Part {0}</h2><p>{1}</p>", "<html>"),
    "tree": _repeated('- row "{0}" [ref=e{0}]:\n  - cell "{1}"\n'),
}


def seconds_for(text):
    """The processor time to read the result and to write its stand-in."""
    talk = Talk()
    talk.step(tool("lookup", Kind.OTHER, text))
    start = time.process_time()
    talk.session.update(talk.messages)
    excerpt(talk.session.history.entries[0], talk.session.signals, 2000, None, Tuning())
    return time.process_time() - start


if __name__ == "__main__":
    for name, make in SHAPES.items():
        each = len(make(1000)) / 1000
        print(
            name, *(f"{size} MB: {seconds_for(make(int(size * 10**6 / each))):.2f} s" for size in MEGABYTES), flush=True
        )
