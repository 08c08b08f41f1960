"""The install steps of the README, from an empty home and away from this checkout. They need a package index."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from bridge.hosts import setups
from bridge.worker.frames import PROTOCOL
from tests.doubles.model import Say, ScriptedModel
from tests.e2e.opencode import FIRST, Opencode, results
from tests.paths import DEMO, ROOT, SHIM, WORKER

pytestmark = pytest.mark.timeout(400)

UV = WORKER.with_name("uv")
SOURCES = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "bridge", "jev_transform", "plugin_shim")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def uv_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("UV_PYTHON", os.path.realpath(WORKER.with_name("python")))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "uv-cache"))


@pytest.fixture
def clone(tmp_path):
    """The working tree's product, as a repository of its own."""
    folder = tmp_path / "clone"
    folder.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("node_modules", "__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=folder)
    return folder


def assert_prune_and_the_worker_run(home):
    program = home / ".local" / "bin" / "jev-compaction"
    assert json.loads(run(program, "prune", DEMO, "--json", cwd=home))["tokens_saved"] > 0
    hello = json.dumps({"type": "hello", "id": 1, "protocol": PROTOCOL, "host": "opencode"})
    assert json.loads(run(program, "worker", input=f"{hello}\n", cwd=home).splitlines()[-1])["type"] == "ready"


def test_the_wheel_carries_the_shim_and_no_node_modules_and_runs_by_itself(scratch_home, tmp_path):
    run(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("plugin_shim/jev-compaction.ts") == SHIM.read_bytes()
        assert not [name for name in archive.namelist() if "node_modules" in name]
    run(UV, "tool", "install", wheel, cwd=scratch_home)
    assert_prune_and_the_worker_run(scratch_home)


@pytest.mark.parametrize(
    ("extra", "name"),
    [("langchain", "JevMiddleware"), ("pydantic-ai", "JevCapability"), ("openai-agents", "JevRunner")],
)
def test_each_extra_installs_from_the_wheel_and_is_all_that_its_integration_needs(scratch_home, extra, name):
    run(UV, "build", "--wheel", "--out-dir", scratch_home, ROOT)
    [wheel] = scratch_home.glob("*.whl")
    python = [UV, "run", "--no-project", "--isolated", "--with", f"{wheel}[{extra}]", "python", "-I"]
    program = f"from jev_transform.integrations.{extra.replace('-', '_')} import {name} as ours; print(type(ours()))"
    assert name in run(*python, "-c", program, cwd=scratch_home)


def test_an_install_from_a_git_url_runs_and_has_every_hosts_shim(scratch_home, clone):
    run(UV, "tool", "install", f"git+{clone.as_uri()}", cwd=scratch_home)
    assert_prune_and_the_worker_run(scratch_home)
    for host in setups():
        run(scratch_home / ".local" / "bin" / "jev-compaction", "install", host, env={"HOME": str(scratch_home)})


def test_the_readmes_steps_lead_to_a_pruned_request_with_no_key(scratch_home, clone):
    run(UV, "tool", "install", ".", cwd=clone)
    program = scratch_home / ".local" / "bin" / "jev-compaction"
    run(program, "install", cwd=clone)
    # Like a desktop app, the host gets neither settings nor a PATH that leads to the worker.
    shutil.rmtree(clone)
    program = program.rename(scratch_home / "jev-compaction")
    with ScriptedModel() as model:
        opencode = Opencode(FIRST, scratch_home, model)
        opencode.use_model("mock", "coder", limit={"context": 88_000, "output": 8000})
        reads = [opencode.read(f"file-{number % 2}.txt") for number in range(32)]
        requests = opencode.run("Read.", [*reads, Say("Done.")])
    assert "[jev: this call ran" in results(requests[-1])[0]
    findings = json.loads(opencode.execute(program, "doctor", "--json"))["findings"]
    assert [(each["status"], each["subject"]) for each in findings if each["status"] != "ok"] == []
    assert any(each["text"].startswith(f"version {FIRST}") for each in findings)
