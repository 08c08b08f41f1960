import json
import stat

import pytest

from bridge.cli.parser import dispatch
from bridge.hosts import setups
from bridge.install import state_of
from jev_transform.config.environment import file_values, settings_path
from tests.paths import SHIM, WORKER


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR", "DSH_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def shim(scratch_home):
    path = scratch_home / ".config" / "opencode" / "plugins" / SHIM.name
    path.parent.mkdir(parents=True)
    return path


def write_settings(data):
    settings_path().parent.mkdir(parents=True)
    settings_path().write_bytes(data)


def test_the_installed_shim_differs_from_ours_only_by_the_workers_absolute_path(shim):
    assert dispatch(["install"]) == 0
    line = f"INSTALLED_WORKER = {json.dumps(str(WORKER))}"
    assert line in shim.read_text()
    assert shim.read_text().replace(line, 'INSTALLED_WORKER = ""') == SHIM.read_text()
    assert sorted(path.name for path in shim.parent.iterdir()) == ["jev-compaction-panel", shim.name]


def test_install_records_auto_privately_and_says_what_a_key_would_send(capsys):
    dispatch(["install"])
    assert settings_path().read_text() == "JEV_PROVIDER=auto\n"
    assert stat.S_IMODE(settings_path().stat().st_mode) == 0o600
    said = capsys.readouterr().out
    assert "nothing leaves this machine" in said
    assert "Tool results are never sent" in said


def test_with_a_key_install_names_the_url_and_not_the_key(capsys, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "made-up-key")
    dispatch(["install"])
    said = capsys.readouterr().out
    assert "Sent to https://api.typesafe.ai" in said
    assert "made-up-key" not in said + settings_path().read_text()


@pytest.mark.parametrize("saved", [b"JEV_MODE=room", b"\xef\xbb\xbfJEV_MODE=room\r\n", b"export JEV_MODE='room'\n"])
def test_the_users_other_settings_survive(saved):
    write_settings(saved)
    dispatch(["install"])
    assert file_values() == ({"JEV_MODE": "room", "JEV_PROVIDER": "auto"}, [])


@pytest.mark.parametrize("saved", [b"JEV_PROVIDER=local\n", "JEV_MODE=room\n".encode("utf-16")])
def test_a_chosen_provider_or_an_unreadable_file_is_left_as_it_is(saved):
    write_settings(saved)
    assert dispatch(["install"]) == 0
    assert settings_path().read_bytes() == saved


def test_a_file_that_is_not_ours_is_neither_overwritten_nor_removed(shim, capsys):
    shim.write_text("export const Mine = async () => ({})")
    assert dispatch(["install"]) == 1
    assert "is not ours" in capsys.readouterr().err
    assert dispatch(["uninstall"]) == 0
    assert shim.read_text() == "export const Mine = async () => ({})"


def test_a_link_to_a_checkout_is_replaced_and_not_written_through(shim, tmp_path):
    checkout = tmp_path / SHIM.name
    checkout.write_bytes(SHIM.read_bytes())
    shim.symlink_to(checkout)
    dispatch(["install"])
    assert not shim.is_symlink()
    assert checkout.read_bytes() == SHIM.read_bytes()


def test_a_plain_copy_with_windows_line_ends_counts_as_current(shim):
    shim.write_bytes(SHIM.read_bytes().replace(b"\n", b"\r\n"))
    assert state_of(setups()["opencode"], None) == "current"


def test_xdg_config_home_is_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    dispatch(["install"])
    assert (tmp_path / "elsewhere" / "opencode" / "plugins" / SHIM.name).exists()


def test_the_projects_copy_and_the_users_come_and_go_apart(shim, project):
    local = project / ".opencode" / "plugins" / SHIM.name
    dispatch(["install", "--project"])
    assert (local.exists(), shim.exists()) == (True, False)
    dispatch(["install"])
    dispatch(["uninstall", "--project"])
    assert (local.exists(), shim.exists()) == (False, True)


def test_uninstall_takes_every_hosts_shim_and_leaves_the_settings(capsys):
    for name in setups():
        assert dispatch(["install", name]) == 0
    assert {state_of(setup, None) for setup in setups().values()} == {"current"}
    dispatch(["uninstall"])
    assert {state_of(setup, None) for setup in setups().values()} == {"missing"}
    assert settings_path().exists()
    capsys.readouterr()
    assert dispatch(["uninstall"]) == 0
    assert "Nothing of ours" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("variables", "said", "unsaid"),
    [
        ({"JEV_WITHHOLD": "user,inputs"}, "tool names, the model's replies", "your prompts"),
        ({"JEV_STATE_INCLUDE_TEXT": "0"}, "tool names, tool inputs", "replies"),
        ({"JEV_SHAPE": "jev"}, "samples of tool results", "never sent"),
    ],
)
def test_what_install_says_is_sent_follows_the_settings(capsys, monkeypatch, variables, said, unsaid):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    dispatch(["install"])
    printed = capsys.readouterr().out
    assert said in printed and unsaid not in printed


def test_only_a_host_with_an_engine_to_replace_takes_backend(said, shim):
    assert "without --backend" in said("install", "--backend", status=1)
    assert not shim.exists()


@pytest.mark.parametrize("options", [[], ["--project"]])
def test_the_panel_comes_and_goes_and_leaves_no_file(said, shim, project, options):
    folder = project / ".opencode" if options else shim.parents[1]
    said("install", *options)
    [entry] = json.loads((folder / "tui.json").read_text())["plugin"]
    assert json.dumps(str(WORKER)) in (folder / entry / "program.ts").read_text()
    said("uninstall", "opencode", *options)
    assert list(folder.rglob("*")) == [folder / "plugins"]


@pytest.mark.parametrize("name", ["tui.json", "tui.jsonc"])
def test_the_users_config_keeps_its_bytes_its_mode_and_its_link(said, shim, tmp_path, name):
    saved = b'\xef\xbb\xbf{\r\n  // caf\xe9\r\n  "plugin": ["theirs",],\r\n}'
    own, link = tmp_path / "dotfile", shim.parents[1] / name
    own.write_bytes(saved)
    own.chmod(0o640)
    link.symlink_to(own)
    said("install")
    said("install")
    assert own.read_bytes().count(b"jev-compaction-panel") == 1 and list(link.parent.glob("tui.*")) == [link]
    said("uninstall")
    assert link.is_symlink() and (own.read_bytes(), stat.S_IMODE(own.stat().st_mode)) == (saved, 0o640)


def test_a_broken_config_is_left_alone_and_pruning_is_installed_all_the_same(said, shim):
    config = shim.parents[1] / "tui.json"
    config.write_text('{"theme": ')
    assert f"{config} is left as it is: it is not valid JSON" in said("install", status=1)
    assert shim.exists() and file_values()[0] == {"JEV_PROVIDER": "auto"}
    said("uninstall")
    assert list(shim.parent.iterdir()) == [] and config.read_text() == '{"theme": '


@pytest.mark.parametrize(("version", "too_old"), [("1.3.2", True), ("1.19.5", False), ("opencode v2.2.5", False)])
def test_an_opencode_that_would_choke_on_the_entry_gets_no_panel(said, shim, tmp_path, version, too_old):
    said("install")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "opencode").write_text(f"#!/bin/sh\necho {version}\n")
    (tmp_path / "bin" / "opencode").chmod(0o700)
    assert ("needs a newer opencode" in said("doctor", status=int(too_old))) == too_old
    assert ("too old" in said("install")) == too_old
    assert shim.exists() and (shim.parents[1] / "tui.json").exists() != too_old
    said("doctor")


def test_a_linked_settings_file_keeps_its_link_its_mode_and_its_line_ends(said, tmp_path):
    own = tmp_path / "dotfile"
    own.write_bytes(b"# Mine.\r\nJEV_MODE=room")
    own.chmod(0o640)
    settings_path().parent.mkdir(parents=True)
    settings_path().symlink_to(own)
    said("install")
    assert settings_path().is_symlink() and stat.S_IMODE(own.stat().st_mode) == 0o640
    assert own.read_bytes() == b"# Mine.\r\nJEV_MODE=room\r\nJEV_PROVIDER=auto\r\n"


def test_with_a_read_only_settings_file_the_rest_is_installed_and_the_line_to_add_is_named(said, shim):
    write_settings(b"JEV_MODE=room\n")
    settings_path().chmod(0o400)
    assert "it is read-only. Add the line JEV_PROVIDER=auto" in said("install", status=1)
    assert settings_path().read_bytes() == b"JEV_MODE=room\n"
    assert shim.exists() and (shim.parents[1] / "tui.json").exists()


def test_opencodes_own_config_folder_is_followed_and_a_copy_in_the_usual_one_is_named(
    said, shim, tmp_path, monkeypatch
):
    said("install")
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(tmp_path / "own"))
    assert f"2.x does not load {shim}" in said("doctor", status=1)
    said("uninstall", "opencode")
    said("install")
    assert list(shim.parent.iterdir()) == [] and (tmp_path / "own" / "plugins" / SHIM.name).exists()
    assert "No problem" in said("doctor")


def test_installing_for_claude_code_says_when_the_plugin_acts_and_that_the_launcher_exists(said):
    printed = said("install", "claude-code", "--plugin-only")
    assert "only at a compaction" in printed and "`jev-compaction install claude`" in printed
