import gzip
import json
import stat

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


@pytest.mark.parametrize("already_there", [False, True])
def test_the_copy_is_no_more_readable_than_its_source(prune, saved, tmp_path, already_there):
    source, copy = saved(), tmp_path / "copy.json"
    source.chmod(0o600)
    if already_there:
        copy.touch()
        copy.chmod(0o666)
    prune(source, "--output", copy)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600


def test_a_secret_is_masked_in_the_report_and_kept_in_the_copy(said, saved, tmp_path):
    source = saved(path="a.py?api_key=hunter2hunter2")
    for options in ([], ["--json"]):
        shown = said("prune", str(source), "--output", str(tmp_path / "copy.json"), *options)
        assert "[masked]" in shown and "hunter2" not in shown
    assert "hunter2" in (tmp_path / "copy.json").read_text()


def test_an_unfinished_last_line_is_noted_beside_the_json(saved):
    status, out, err = run("prune", "/dev/stdin", "--json", stdin=saved("pi").read_bytes() + b'{"type": "mess')
    assert status == 0 and len(json.loads(out)["calls"]) == 8 and "is not whole yet" in err
