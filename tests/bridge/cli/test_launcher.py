"""The installed launcher, in front of a client that only notes how it was started. `tests/e2e/` has the real ones."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from bridge.install.launchers import VSCODE, VSCODE_SETTING, launcher_folder, launcher_path, vscode_settings
from jev_transform.config.environment import settings_path, state_folder
from tests.paths import WORKER

NOTING = (
    '#!/bin/sh\nprintf "%s\\n" "$*" >> "$HOME/starts"\necho "real, to ${ANTHROPIC_BASE_URL:-the provider}"\nexit 7\n'
)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def machine(scratch_home, monkeypatch):
    for client in ("claude", "codex"):
        script(scratch_home / "real" / client, NOTING)
    for name in ("ZDOTDIR", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SHELL", "/bin/bash")
    monkeypatch.setenv("PATH", f"{scratch_home / 'real'}:{os.defpath}")


@pytest.fixture
def plain(said, scratch_home):
    """Runs a command with the launchers first on PATH. Gives the result, and each start of the real client."""
    said("install", "claude")
    said("install", "codex")

    def run(*command, before=(), **variables):
        path = os.pathsep.join(map(str, [launcher_folder(), *before, os.environ["PATH"]]))
        env = {"HOME": str(scratch_home), "PATH": path, **variables}
        done = subprocess.run(command, env=env, cwd=scratch_home, input="", capture_output=True, text=True, timeout=60)
        starts = scratch_home / "starts"
        return done, starts.read_text().splitlines() if starts.exists() else []

    return run


@pytest.mark.parametrize(
    "command",
    [
        *("claude --version", "claude auth login", "claude update", "claude remote-control", "claude -c --rc"),
        *("claude --remote-control=desk", "claude --bg work", "codex login", "codex update", "codex -V"),
    ],
)
def test_a_command_that_we_should_not_carry_goes_straight_to_the_client(plain, command):
    done, starts = plain(*command.split())
    assert (done.returncode, done.stderr, starts) == (7, "", [command.partition(" ")[2]])


@pytest.mark.parametrize("where", ["environment", "settings file"])
def test_switched_off_the_client_starts_alone(plain, where):
    settings_path().write_text("JEV_COMPACTION_DISABLED=1" * (where == "settings file"))
    done, starts = plain("claude", "-p", "a $b", **{"JEV_COMPACTION_DISABLED": "1"} if where == "environment" else {})
    assert (done.returncode, done.stderr, starts) == (7, "", ["-p a $b"])


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_a_client_that_tells_us_nothing_starts_without_the_proxy_after_one_line(plain, client):
    done, starts = plain(client, "go on")
    assert (done.returncode, starts[-1], done.stdout) == (7, "go on", "real, to the provider\n")
    assert len(done.stderr.splitlines()) == 1 and len(starts) > 1


@pytest.mark.parametrize("left", ["no Python", "only Python", "no dependency"])
@pytest.mark.parametrize("name", ["claude", VSCODE])
def test_with_our_package_gone_the_client_still_starts(plain, said, scratch_home, monkeypatch, left, name):
    python = scratch_home / "it's gone" / "python"
    if left != "no Python":  # -S hides all installed packages, and the link gives ours back alone.
        (scratch_home / "bridge").symlink_to(sys.modules["bridge"].__path__[0])
        options = '-SE "$@"' if left == "no dependency" else '-SEP "$@"'
        script(python, f"#!/bin/sh\nshift\nexec {sys.executable} {options}\n")
    monkeypatch.setattr(sys, "executable", str(python))
    said("install", "claude", "--vscode")
    done, starts = plain(launcher_path(name), *[scratch_home / "real" / "claude"] * (name == VSCODE), "-p", "*")
    assert (done.returncode, starts) == (7, ["-p *"]) and bool(done.stderr) == (left == "no dependency")


def test_the_client_is_found_after_it_has_moved_and_its_absence_is_said(plain, scratch_home):
    moved = (scratch_home / "real").rename(scratch_home / "newer")
    assert plain("claude", "-v", before=[moved])[0].returncode == 7
    done, _ = plain("claude", "-v")
    assert done.returncode == 1 and "not on PATH" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        f'exec {WORKER} run claude "$@"',
        f'ours={WORKER}; verb=run; exec "$ours" $verb claude "$@"',
        'PATH=$(echo "$PATH" | sed "s|$HOME/own:||") exec claude --verbose "$@"',
    ],
    ids=["names us", "hides that it starts us", "starts the first other one"],
)
@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_a_script_named_claude_that_leads_back_to_us_ends_at_the_real_one(plain, scratch_home, text, first):
    own = script(scratch_home / "own" / "claude", f"#!/bin/sh\n{text}\n")
    done, starts = plain(own if first == "theirs" else "claude", "--version", before=[own.parent])
    assert done.returncode == 7 and len(starts) == 1 and starts[0].endswith("--version")


@pytest.mark.parametrize("upstream", ["", "http://127.0.0.1:2/own"])
def test_a_client_inside_a_launched_one_gets_the_users_own_url_back(plain, upstream):
    outer = dict.fromkeys(["ANTHROPIC_BASE_URL", "JEV_COMPACTION_PROXY"], "http://127.0.0.1:1/token")
    done, _ = plain("claude", "--version", JEV_COMPACTION_UPSTREAM=upstream, **outer)
    assert done.stdout == f"real, to {upstream or 'the provider'}\n"


START_UP = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}
START_UP |= {"pwsh": ".config/powershell/profile.ps1"}


@pytest.mark.parametrize("shell", START_UP)
@pytest.mark.parametrize("before", [None, b"", b"# no end", b"# caf\xe9\r\n\r\n", b"\xef\xbb\xbf# one\n"])
def test_after_uninstall_the_start_up_file_is_byte_for_byte_what_it_was(said, scratch_home, monkeypatch, shell, before):
    monkeypatch.setenv("SHELL", f"/usr/bin/{shell}")
    (path := scratch_home / START_UP[shell]).parent.mkdir(parents=True, exist_ok=True)
    if before is not None:
        path.write_bytes(before)
    assert all(str(path) in said("install", host) for host in ("claude", "codex", "claude-code"))
    said("uninstall", "claude")
    assert path.read_bytes().count(os.fsencode(launcher_folder())) == 1
    said("uninstall", "codex")
    assert (path.read_bytes() if path.exists() else None) == before and not (scratch_home / ".profile").exists()


def test_lines_that_the_user_adds_later_stay_and_a_linked_file_stays_a_link(said, scratch_home):
    (own := scratch_home / "dotfiles").write_text("first")
    (scratch_home / ".bashrc").symlink_to(own)
    said("install", "codex")
    own.write_text(own.read_text() + "second\n")
    said("uninstall")
    assert own.read_text() == "first\nsecond\n" and (scratch_home / ".bashrc").is_symlink()


@pytest.mark.parametrize("options", ["-i", "-il"])
def test_a_new_bash_finds_the_launcher_first_whatever_its_folder_is_called(said, scratch_home, monkeypatch, options):
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch_home / "it's $(odd) \\ é"))
    (scratch_home / ".profile").write_text('. ~/.bashrc; PATH="$HOME/real:$PATH"\n')
    said("install", "claude")
    found = subprocess.run([shutil.which("bash"), options, "-c", "command -v claude"], capture_output=True, text=True)
    assert found.stdout.splitlines()[-1] == str(launcher_path("claude"))


@pytest.mark.parametrize("why", ["--no-modify-path", "read-only", "UTF-16", "another shell"])
def test_where_no_file_is_changed_the_line_is_printed(said, scratch_home, monkeypatch, why):
    (path := scratch_home / ".zshrc").write_text("# own", "utf-16" if why == "UTF-16" else "utf-8")
    path.chmod(0o444 if why == "read-only" else 0o644)
    monkeypatch.setenv("SHELL", "/bin/ksh" if why == "another shell" else "/bin/zsh")
    before, options = path.read_bytes(), [why] * why.startswith("-")
    printed = said("install", "codex", *options, status=int(why in ("read-only", "UTF-16")))
    assert f"export PATH={launcher_folder()}:" in printed and path.read_bytes() == before


def test_plugin_only_leaves_the_shell_alone(said, scratch_home):
    said("install", "claude", "--plugin-only")
    assert (scratch_home / ".claude/skills/jev-compaction").is_dir()
    assert not launcher_folder().exists() and not (scratch_home / ".bashrc").exists()


@pytest.mark.parametrize("before", [None, "{}", '// Mine.\r\n{\r\n\t"a": [1], // One.\r\n}\r\n'])
def test_the_wrapper_for_vs_code_comes_and_goes_with_no_other_change(said, before):
    vscode_settings().parent.mkdir(parents=True)
    if before:
        vscode_settings().write_bytes(before.encode())
    assert "manual permission mode" in said("install", "claude", "--vscode")
    assert f'"{VSCODE_SETTING}": "{launcher_path(VSCODE)}"' in vscode_settings().read_text()
    said("uninstall")
    assert (vscode_settings().read_bytes().decode() if vscode_settings().exists() else None) == before
    assert not launcher_path(VSCODE).exists()


def test_a_wrapper_of_the_users_own_in_vs_code_stays(said):
    vscode_settings().parent.mkdir(parents=True)
    vscode_settings().write_text(own := json.dumps({VSCODE_SETTING: "/opt/wrapper"}))
    said("install", "claude", "--vscode", status=1)
    said("uninstall")
    assert vscode_settings().read_text() == own


def test_uninstall_says_what_it_leaves_and_purge_deletes_that(said):
    said("install", "claude")
    (state_folder() / "ledger.sqlite").touch()
    printed = said("uninstall")
    assert all(f" {path}" in printed and path.exists() for path in (settings_path(), state_folder()))
    said("uninstall", "pi", "--purge", status=1)
    said("uninstall", "--purge")
    assert not settings_path().exists() and not state_folder().exists()


def test_doctor_finds_a_launcher_that_is_missing_out_of_reach_hidden_or_stale(said):
    def status(*folders):
        path = os.pathsep.join(map(str, folders))
        done = subprocess.run([WORKER, "doctor", "--json"], env=os.environ | {"PATH": path}, capture_output=True)
        return next(
            each["status"] for each in json.loads(done.stdout)["findings"] if each["subject"] == "codex launcher"
        )

    usual = os.environ["PATH"]
    assert status(usual) == "note"
    said("install", "codex")
    found = [status(usual), status(launcher_folder(), usual), status(usual, launcher_folder())]
    assert found == ["note", "ok", "problem"]
    launcher_path("codex").write_text(launcher_path("codex").read_text().replace("python=", "python=/old"))
    assert status(launcher_folder(), usual) == "problem"
