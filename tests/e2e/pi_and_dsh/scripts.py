"""Scripts for the two hosts that store our cuts in their own log: Pi and DeepSeek Harness."""

import re

import pytest

from tests.doubles.model import Say
from tests.e2e.dsh import Dsh
from tests.e2e.machine import results
from tests.e2e.pi import Pi

DONE = Say("Done.")
SMALL = {"JEV_COMPACTION_THRESHOLD": "1000", "JEV_PRESERVE_RECENT": "2"}

only_pi = pytest.mark.parametrize("host", [Pi], indirect=True)
only_dsh = pytest.mark.parametrize("host", [Dsh], indirect=True)


def id_in(result):
    return re.search(r'jev_recall "(\w+)"', result)[1]


def recall(nth, page=""):
    return lambda request: Say(calls=[("jev_recall", {"query": id_in(results(request)[nth]) + page})])


def rereads(host, count=8, **more):
    """Each read supersedes the one before, so any judge would cut the older ones."""
    return [host.read("same.dat", **more) for _ in range(count)]


def cut_only_for_room(host):
    host.env |= {**SMALL, "JEV_MODE": "room"}
