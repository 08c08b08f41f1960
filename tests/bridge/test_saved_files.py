"""Files as people save them give the same result as clean ones, or a message that names the cause."""

import json
import os
import subprocess

import pytest

from bridge.cli.proxy import _stored_token
from bridge.hosts.dsh.patch import PatchList, PatchRow
from bridge.hosts.pi import setup as pi
from bridge.install import shells
from bridge.worker import frames
from bridge.worker.answering import Worker
from jev_transform.config.environment import state_folder
from jev_transform.errors import InputError


@pytest.mark.parametrize("before", [b"# one\r\n", b"# one\r\n# two\n", b"# one\r"])
def test_a_carriage_return_stays_in_a_start_up_file_and_out_of_path(tmp_path, before):
    (path := tmp_path / "rc").write_bytes(before)
    shells.add_block(path, shells.path_line("bash", tmp_path))
    shown = subprocess.check_output(["bash", "-c", '. "$0"; printf %s "$PATH"', path], env={"PATH": os.defpath})
    shells.remove_block(path)
    assert (shown.decode(), path.read_bytes()) == (f"{tmp_path}:{os.defpath}", before)


@pytest.mark.parametrize("end", [b"\r\n", b"  \n"])
def test_the_block_is_found_after_an_editor_has_changed_the_line_ends(tmp_path, end):
    (path := tmp_path / "rc").write_bytes(b"# one\n")
    shells.add_block(path, "line")
    path.write_bytes(path.read_bytes().replace(b"\n", end))
    shells.remove_block(path)
    assert path.read_bytes().rstrip() == b"# one"


def test_a_patch_list_whose_lines_we_cannot_tell_apart_is_left_alone(tmp_path):
    (path := tmp_path / "list.yml").write_bytes(b"# Mine.\r- id: hmr\r")
    with pytest.raises(InputError):
        PatchList(path).add(PatchRow("a", "b"))


def test_a_stray_byte_in_pis_settings_does_not_hide_its_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    (entry := tmp_path / "clone/plugin_shim" / pi.ENTRY).parent.mkdir(parents=True)
    entry.touch()
    (tmp_path / "settings.json").write_bytes(b'{"theme": "caf\xe9", "packages": ["clone"]}')
    assert pi.packages() == [(tmp_path / "clone").resolve()]


def test_a_token_that_was_saved_again_is_the_same_or_is_refused():
    token = _stored_token(1, "upstream")
    (path,) = (state_folder() / "tokens").iterdir()
    path.write_text(f"{token}\r\n", "utf-8-sig")
    assert _stored_token(1, "upstream") == token
    path.write_text(token, "utf-16")
    with pytest.raises(InputError, match=path.name):
        _stored_token(1, "upstream")


@pytest.mark.parametrize(
    ("data", "warnings"),
    [
        (b'{"compaction": {"buffer": 1,},}', 0),
        (b'{"compaction": {"buffer": 1', 1),
        (b'{"compaction": {"auto": "no"}}', 1),
        ('{"compaction": {}}'.encode("utf-16"), 1),
    ],
)
def test_an_opencode_config_that_cannot_be_read_is_named_once(tmp_path, data, warnings):
    (path := tmp_path / "opencode.json").write_bytes(data)
    sent = []
    hello = {"id": 1, "type": "hello", "protocol": frames.PROTOCOL, "host": "opencode2", "directory": str(tmp_path)}
    worker = Worker(sent.append)
    for _ in range(2):
        worker.accept(json.dumps(hello).encode())
    assert sum(isinstance(each, frames.Log) and str(path) in each.text for each in sent) == warnings
