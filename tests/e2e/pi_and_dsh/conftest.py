import pytest

from tests.doubles.jev import JevDouble
from tests.doubles.model import ScriptedModel
from tests.e2e.dsh import Dsh
from tests.e2e.pi import Pi
from tests.e2e.pi_and_dsh.scripts import SMALL


@pytest.fixture(params=[Pi, Dsh])
def host(request, scratch_home):
    """The real program, after `jev-compaction install`."""
    with ScriptedModel() as model:
        machine = request.param(scratch_home, model)
        machine.cli("install", machine.name)
        yield machine


@pytest.fixture
def jev(host):
    """Has every old result truncated at once."""
    with JevDouble() as double:
        host.env |= {**double.env, **SMALL, "JEV_MODE": "eager"}
        yield double
