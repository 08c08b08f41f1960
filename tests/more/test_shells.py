"""The launcher in the real zsh, fish and PowerShell."""

import os
import subprocess
import sys

import pytest

from bridge.install import launchers
from tests.paths import ROOT

SHELLS = ROOT / ".more" / "shells" / "bin"


@pytest.fixture(autouse=True)
def real_client(scratch_home, monkeypatch):
    (client := scratch_home / "real" / "codex").parent.mkdir()
    client.write_text('#!/bin/sh\necho "${JEV_COMPACTION_TRIED:+through us}:$#:$2"\nexit 7\n')
    client.chmod(0o755)
    monkeypatch.delenv("ZDOTDIR", raising=False)
    monkeypatch.setenv("PATH", f"{client.parent}:{SHELLS}:{os.defpath}")
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch_home / "it's $(odd) \u2019 é"))
    for name in ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "POWERSHELL_TELEMETRY_OPTOUT"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("DOTNET_ROOT", str(SHELLS.parent / "lib" / "dotnet"))


def login_in(shell):
    command = "codex login 'a $b'" + "; exit $LASTEXITCODE" * (shell == "pwsh")
    done = subprocess.run([shell, *["-i"] * (shell == "zsh"), "-c", command], input="", capture_output=True, text=True)
    assert done.returncode == 7, done
    return done.stdout.strip()


@pytest.mark.parametrize("shell", ["zsh", "fish", "pwsh"])
def test_a_new_shell_goes_through_the_launcher_until_uninstall(said, monkeypatch, shell):
    monkeypatch.setenv("SHELL", str(SHELLS / shell))
    said("install", "codex")
    assert login_in(shell) == "through us:2:a $b"
    said("uninstall")
    assert login_in(shell) == ":2:a $b"


@pytest.mark.parametrize(("python", "way"), [(sys.executable, "through us"), ("/gone/python", "")])
def test_the_launcher_for_windows_starts_the_client_with_or_without_our_package(said, monkeypatch, python, way):
    monkeypatch.setenv("SHELL", "pwsh")
    monkeypatch.setattr(launchers, "_SHELL", "pwsh")
    monkeypatch.setattr(launchers, "_ENDING", ".ps1")
    monkeypatch.setattr(sys, "executable", python)
    said("install", "codex")
    assert login_in("pwsh") == f"{way}:2:a $b"
