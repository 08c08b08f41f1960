import gzip
import json

import pytest

from bridge.cli.parser import dispatch
from bridge.hosts import NAMES
from bridge.hosts.session_files import read_session_file
from jev_transform.config.environment import state_folder
from tests.bridge.cli.running import run
from tests.bridge.samples import SAMPLES, TEXT
from tests.bridge.spoiling import as_lines
from tests.doubles.jev import JevDouble
from tests.paths import CORPUS, DEMO, needs_corpus


@pytest.fixture
def prune(capsys):
    def run_here(*arguments):
        assert dispatch(["prune", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run_here


@pytest.fixture
def saved(tmp_path):
    def save(name="opencode", path="a.py"):
        (tmp_path / "saved").write_text(as_lines(SAMPLES[name]).replace("a.py", json.dumps(path)[1:-1]))
        return tmp_path / "saved"

    return save


def authored(path):
    """All that must never change, and the inputs of the calls."""
    messages = [message for stretch in read_session_file(path)[1].stretches for message in stretch]
    inputs = {json.dumps(call.input) for message in messages for call in message.calls}
    return [text for message in messages for text in message.texts], inputs


@needs_corpus
def test_every_recorded_opencode_session_is_pruned_with_its_text_intact(prune, tmp_path):
    paths, saved = sorted((CORPUS / "opencode").glob("*.json.gz")), 0
    for path in paths:
        report = prune(path, "--output", tmp_path / "pruned.json")
        assert report["tokens_before"] - report["tokens_after"] == report["tokens_saved"] >= 0
        (texts, inputs), (kept_texts, kept_inputs) = authored(path), authored(tmp_path / "pruned.json")
        assert kept_texts == texts and kept_inputs <= inputs
        saved += report["tokens_saved"]
    assert len(paths) == 32 and saved > 0


def test_with_no_key_the_local_judge_is_named_and_nothing_is_stored():
    status, out, err = run("prune", DEMO)
    assert (status, err) == (0, "") and "Judge: local." in out and "truncate" in out
    assert not state_folder().exists()


@pytest.mark.parametrize(("suffix", "magic"), [(".json", b"{"), (".gz", b"\x1f\x8b"), (".zstd", b"\x28\xb5")])
@pytest.mark.parametrize("name", NAMES)
def test_the_copy_has_the_size_that_was_reported_and_is_not_cut_twice(prune, saved, monkeypatch, name, suffix, magic):
    source = saved(name)
    copy = source.with_suffix(suffix)
    with JevDouble() as jev:
        for variable, value in {**jev.env, "JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": "0"}.items():
            monkeypatch.setenv(variable, value)
        first, second = prune(source, "--output", copy), prune(copy)
    assert first["judge"] == "custom" and copy.read_bytes().startswith(magic)
    assert [call["verdict"] for call in first["calls"]] == ["truncate"] * 2 + ["keep"] * 6
    assert [call["reason"] for call in second["calls"]] == ["already cut"] * 2 + ["pinned"] * 6
    assert second["tokens_before"] == first["tokens_after"]


def test_the_session_itself_is_never_overwritten(saved):
    status, _, err = run("prune", saved(), "--output", saved())
    assert status == 1 and "is the session itself" in err and json.dumps(TEXT) in saved().read_text()


def test_a_compressed_session_can_come_through_a_pipe(saved):
    status, out, _ = run("prune", "/dev/stdin", "--json", stdin=gzip.compress(saved().read_bytes()))
    assert status == 0 and len(json.loads(out)["calls"]) == 8


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_markup_control_codes_and_any_script_in_a_session_are_printed_as_text(saved, encoding):
    status, out, _ = run("prune", saved(path="[red]\x1b[2J\x9b日本\ud83d:smile:"), PYTHONIOENCODING=encoding)
    assert status == 0 and "[red]" in out and ":smile:" in out and "\x1b" not in out and "\x9b" not in out


def test_wrong_usage_is_exit_status_2():
    assert run("prune")[0] == 2
