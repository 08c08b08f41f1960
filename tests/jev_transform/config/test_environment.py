import pwd

import pytest

from jev_transform.config.environment import load_settings, settings_path, state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import CompactionError

TEXT = "# mine\nJEV_MODE=room\n\nJEV_PROTECT=café.md,$HOME\nJEV_API_KEY=made-up-key\n"
WANTED = Settings(mode="room", protect="café.md,$HOME", keys={"JEV_API_KEY": "made-up-key"})


def loaded(data):
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_bytes(data)
    return load_settings()


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.removeprefix("# mine\n").encode("utf-8-sig"),
        TEXT.replace("JEV_", "export JEV_").encode(),
        TEXT.replace("=room", ' = "room"  # flat rate').replace("made-up-key", "'made-up-key'").strip().encode(),
        TEXT.replace("JEV_MODE", "jev_mode").encode(),
    ],
    ids=["crlf", "byte-order mark", "export", "quotes", "lower case"],
)
def test_a_file_as_people_save_it_gives_the_same_settings(data):
    assert loaded(data) == (WANTED, [])


def test_the_environment_wins_over_the_file_unless_its_value_is_empty(monkeypatch):
    monkeypatch.setenv("JEV_MODE", "eager")
    monkeypatch.setenv("JEV_PROTECT", " ")
    settings, _ = loaded(TEXT.encode())
    assert (settings.mode, settings.protect) == ("eager", WANTED.protect)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_in_another_encoding_is_named_and_no_text_is_sent(encoding):
    settings, [complaint] = loaded(TEXT.encode(encoding))
    assert settings == Settings(state_include_text=False) and "UTF-8" in complaint


@pytest.mark.parametrize("form", ["{}: 0", "set {}=0", '$env:{} = "0"', "{} 0", '{}="0'])
def test_a_line_that_is_not_dotenv_is_named_without_being_shown_and_no_text_is_sent(form):
    settings, [complaint] = loaded(f"JEV_MODE=room\n\n{form.format('JEV_STATE_INCLUDE_TEXT')}\n".encode())
    assert settings == Settings(mode="room", state_include_text=False)
    assert complaint.startswith("Line 3 of") and "INCLUDE_TEXT" not in complaint


def test_a_folder_in_the_files_place_is_named():
    settings_path().mkdir(parents=True)
    assert "cannot be read" in load_settings()[1][0]


def test_a_projects_files_are_never_read_even_when_the_config_folder_is_a_relative_path(tmp_path, monkeypatch):
    for name in (".env", "env", "jev-compaction/env", ".config/jev-compaction/env"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("JEV_BASE_URL=https://example.com\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", ".config")
    assert load_settings() == (Settings(), [])


def test_the_hosts_own_settings_lie_between_the_environment_and_the_file(monkeypatch):
    loaded(b"JEV_MODE=room\nJEV_MODEL=file\nJEV_GOAL=file\n")
    monkeypatch.setenv("JEV_GOAL", "environment")
    settings, _ = load_settings({"JEV_MODE": "", "JEV_MODEL": "host", "JEV_GOAL": "host"})
    assert (settings.mode, settings.model, settings.goal) == ("room", "host", "environment")


@pytest.mark.parametrize("home", [None, ".", "~"], ids=["no home", "a relative home", "an unexpanded home"])
def test_a_user_with_no_home_gets_one_clear_line_and_never_a_folder_in_the_project(home, tmp_path, monkeypatch):
    for name in ("~/.config/jev-compaction/env", ".config/jev-compaction/env"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("JEV_BASE_URL=https://example.com\n")
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    if home:
        monkeypatch.setenv("HOME", home)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert load_settings() == (Settings(), [])
    for find in (settings_path, state_folder):
        with pytest.raises(CompactionError, match=r"^There is no home folder .* Set HOME"):
            find()
