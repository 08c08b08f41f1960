"""Other ways into the real hosts: the clone as a package, with the worker on PATH, and a config folder elsewhere."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.doubles.jev import JevDouble
from tests.doubles.model import ScriptedModel
from tests.e2e.dsh import Dsh
from tests.e2e.machine import cut, results
from tests.e2e.opencode import EAGER, FIRST, SECOND, Opencode
from tests.e2e.pi import Pi
from tests.e2e.pi_and_dsh.scripts import DONE, SMALL, recall
from tests.e2e.terminal import Terminal
from tests.paths import MORE_PROGRAMS, ROOT, WORKER


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "my clone"
    shutil.copytree(ROOT / "plugin_shim", folder / "plugin_shim", ignore=shutil.ignore_patterns("node_modules"))
    shutil.copy(ROOT / "package.json", folder)
    return folder


@pytest.fixture
def host(request, scratch_home):
    with ScriptedModel() as model, JevDouble() as jev:
        machine, programs = request.param(scratch_home, model), scratch_home / "bin"
        programs.mkdir()
        for program in (WORKER, MORE_PROGRAMS / "pnpm" / "bin" / "pnpm.cjs", Path(shutil.which("node"))):
            (programs / program.stem).symlink_to(program)
        machine.env |= {**jev.env, **SMALL, "JEV_MODE": "eager", "PATH": f"{programs}:{os.defpath}"}
        yield machine


def check_pruning(host):
    requests = host.run("Look.", [*host.reads(4), recall(0), DONE])
    assert cut(requests[-1]) and results(requests[-1])[-1] == results(requests[1])[0]
    assert "release" not in host.log
    findings = json.loads(host.cli("doctor", "--json"))["findings"]
    assert any(each["subject"] == f"{host.name} plugin" and "as a package" in each["text"] for each in findings)


def check_pi_lists_us(host):
    with Terminal([*host.command[:2], *host.model_option], host.project, host.env) as screen:
        screen.wait_for(r"\[Extensions\]\s+jev-compaction\s")


@pytest.mark.parametrize("host", [Pi], indirect=True)
def test_pi_installs_the_clone_and_lists_us_by_name(host, clone):
    host.execute(*host.command[:2], "install", clone)
    check_pruning(host)
    check_pi_lists_us(host)


@pytest.mark.parametrize("host", [Pi], indirect=True)
def test_pi_lists_the_copy_that_install_wrote_by_name(host):
    host.cli("install", "pi")
    check_pi_lists_us(host)


@pytest.mark.parametrize("host", [Dsh], indirect=True)
@pytest.mark.parametrize("form", ["{}", "file:{}"], ids=["linked", "copied"])
def test_dsh_adds_the_clone_and_takes_a_config_for_its_row(host, clone, form):
    plugin = [WORKER.with_name("dsh"), "plugin", "--profile", "headless"]
    host.execute(*plugin, "add", "--offline", form.format(clone))
    host.patches.append({"id": "jev-compaction", "config": {"protect": ["file1.dat"]}})
    check_pruning(host)
    assert results(host.model.requests[-1])[1] not in cut(host.model.requests[-1])

    with pytest.raises(AssertionError, match="already loads us"):
        host.cli("install", "dsh")
    host.execute(*plugin, "remove", "jev-compaction")
    host.patches.clear()
    assert "jev_recall" not in json.dumps(host.run("And on.", [DONE])[0]["tools"])


@pytest.mark.parametrize("host", [Dsh], indirect=True)
def test_the_web_profile_lists_the_packages_card(host, clone):
    host.execute(WORKER.with_name("dsh"), "plugin", "--profile", "web", "add", "--offline", clone)
    seen = host.in_the_web_profile(["Look."], [*host.reads(4), DONE])
    assert cut(host.model.requests[-1]) and seen["browserModules"].count("jev-compaction") == 1


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_opencode_loads_us_from_the_config_folder_that_its_variable_names(version, scratch_home):
    with ScriptedModel() as model, JevDouble() as jev:
        host = Opencode(version, scratch_home, model)
        host.folder = shutil.copytree(host.folder, scratch_home / "own")
        host.env |= {**EAGER, **jev.env, "OPENCODE_CONFIG_DIR": str(host.folder)}
        host.execute(WORKER, "install")
        last = host.run("Read.", [host.read("old.txt"), host.read("new.txt"), DONE])[-1]

    assert "[jev: this call ran" in json.dumps(last["messages"])
