"""The shims that users installed from an earlier release, in the real hosts, with today's worker."""

import shutil

import pytest

from bridge.hosts import setups
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.e2e import claude_code_scripts as in_claude
from tests.e2e.claude_code import claude_code
from tests.e2e.dsh import Dsh
from tests.e2e.machine import cut, results
from tests.e2e.pi import Pi
from tests.e2e.pi_and_dsh.scripts import DONE, SMALL, recall
from tests.paths import ROOT, WORKER

RELEASE = ROOT / "tests" / "fixtures" / "e31bb05"


@pytest.mark.parametrize("program", [Pi, Dsh])
def test_a_released_shim_cuts_guards_and_recalls(program, scratch_home, monkeypatch):
    with ScriptedModel() as model, JevDouble() as jev:
        host = program(scratch_home, model)
        host.cli("install", host.name)
        monkeypatch.setenv("DSH_HOME", str(scratch_home / "dsh"))
        for path, source in setups()[host.name].files(None).items():
            if (RELEASE / source).exists():
                shutil.copyfile(RELEASE / source, path)
            else:
                path.unlink()
        host.env |= {**jev.env, **SMALL, "JEV_MODE": "eager", "JEV_WORKER": str(WORKER)}
        overwrite = Say(calls=[("write", {host.path_argument: "file0.dat", "content": "Short."})])
        requests = host.run("Look around.", [*host.reads(4), overwrite, recall(0), DONE])

    *_, refusal, recalled = results(requests[-1])
    assert cut(requests[-1]) and "jev-compaction refused" in refusal and recalled == results(requests[1])[0]
    assert host.log.count(f"Run `jev-compaction install {host.name}`") == 1


def test_the_released_plugin_for_claude_code_cuts_and_recalls(scratch_home, tmp_path):
    with claude_code(scratch_home, tmp_path / "project") as claude:
        claude.options = ["--plugin-dir", str(shutil.copytree(RELEASE / "claude-code", tmp_path / "plugin"))]
        before, after, told = in_claude.compact_after(claude, in_claude.long_task(claude))
        claude.model.script = [in_claude.recall_first_cut]
        claude.run("What did it say?")

    assert in_claude.is_pruned(after)
    assert sum("Run `jev-compaction install claude-code`" in notice for notice in told) == 1
    assert in_claude.results_in(claude.model.requests[-1])[-1] in in_claude.results_in(before)[:3]
