import os

import pytest

from bridge.cli.parser import dispatch
from jev_transform.config.settings import KEY_VARIABLES


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """No test sees the developer's own settings, keys or ledger."""
    for name in list(os.environ):
        if name.startswith(("JEV_", "XDG_")) or name in KEY_VARIABLES:
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def said(capsys):
    """Runs a command in this process, checks its exit status, and gives all that it printed."""

    def run_here(*arguments, status=0):
        try:
            ended = dispatch(list(arguments))
        except SystemExit as exit:
            ended = exit.code
        printed = "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run_here
