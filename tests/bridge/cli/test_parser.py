"""What holds for every command, whatever it is run with."""

import os
import pwd
import re
import subprocess

import pytest

from tests.bridge.recorded import cut, request
from tests.paths import DEMO, WORKER


@pytest.mark.parametrize("command", [["status"], ["status", "one"], ["show", "aaaa", "--json"], ["--help"]], ids=str)
def test_a_reader_that_has_gone_away_is_met_with_silence(command):
    request()
    cut("aaaa1111")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([WORKER, *command], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


@pytest.fixture(params=["none", "relative"])
def homeless(request, tmp_path, monkeypatch):
    """The folder that the user is in."""

    def no_entry(_):
        raise KeyError

    monkeypatch.setattr(pwd, "getpwuid", no_entry)
    monkeypatch.delenv("HOME")
    if request.param == "relative":
        monkeypatch.setenv("HOME", "home")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize(
    "command", ["status", "show aaaa", "restore aaaa", "log", "off", "refresh", "doctor", "install pi", "uninstall"]
)
def test_with_no_home_a_command_says_so_in_one_line_and_writes_nothing(said, homeless, command):
    [line] = said(*command.split(), status=1).splitlines()
    assert "HOME" in line and list(homeless.iterdir()) == []


def test_with_no_home_a_session_file_can_still_be_pruned(said, homeless):
    assert "Tokens: " in said("prune", str(DEMO))


def test_help_lists_no_internal_command_and_has_none_of_our_own_words(said):
    listed = re.findall(r"^    (\w+)", shown := said("--help"), re.MULTILINE)
    shown += "".join(said(command, "--help") for command in listed)
    assert "forget" in listed and not {"panel", "worker", "hook"} & set(listed)
    assert not re.findall(r"(?i)\b(?:shim|worker|frame|ledger)s?\b", shown)
