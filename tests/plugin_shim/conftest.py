import itertools

import pytest

from tests.doubles.jev import KEY, JevDouble
from tests.plugin_shim.driver import Host
from tests.plugin_shim.messages import SECRET


@pytest.fixture
def jev():
    """Says to truncate every result, until a test says otherwise."""
    with JevDouble() as double:
        yield double
    assert not any(SECRET in str(received.body) for received in double.received)


@pytest.fixture
def start(tmp_path, jev):
    """Starts a host in eager mode. All the hosts of a test share one ledger."""
    hosts, numbers = [], itertools.count()

    def start_host(env=None, **options):
        settings = {**jev.env, "JEV_MODE": "eager", **(env or {})}
        hosts.append(Host(tmp_path / f"host{next(numbers)}", settings, **options))
        return hosts[-1]

    yield start_host
    for host in hosts:
        host.stop()
        assert KEY not in str([host.logs, host.toasts])


@pytest.fixture
def host(start):
    return start()
