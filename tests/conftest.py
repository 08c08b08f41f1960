import os

import pytest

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
