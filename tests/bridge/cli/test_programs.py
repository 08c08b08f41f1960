import os
import sys

import pytest

from bridge.cli.programs import find_program

IMPOSTOR = '#!/bin/sh\n: > "$0.ran"\n'


def put(path, text=IMPOSTOR):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)
    return str(path)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("opencode", "opencode.BAT", "node", "bin/opencode"):
        put(tmp_path / "project" / name)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize("entry", [".", "", "bin"])
def test_a_projects_own_program_is_never_run(said, project, tmp_path, monkeypatch, entry):
    monkeypatch.setenv("PATH", os.pathsep.join([entry, str(tmp_path / "empty")]))
    assert "not on PATH" in said("prune", "--last", status=1)
    said("doctor", status=1)
    assert not list(project.rglob("*.ran"))


def test_nor_is_it_run_by_the_real_programs_launcher(said, project, tmp_path, monkeypatch):
    put(tmp_path / "tools" / "opencode", "#!/bin/sh\nnode\n")
    real_node = put(tmp_path / "tools" / "node")
    monkeypatch.setenv("PATH", os.pathsep.join([".", str(tmp_path / "tools")]))
    said("prune", "--last", status=1)
    assert list(map(str, tmp_path.rglob("*.ran"))) == [f"{real_node}.ran"]


def test_on_windows_the_endings_are_tried_and_the_current_folder_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    assert find_program("opencode") is None
    real = put(tmp_path / "tools" / "opencode.CMD")
    assert find_program("opencode") == real
