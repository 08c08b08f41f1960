import pytest

from bridge.cli import sources
from jev_transform.errors import InputError
from tests.paths import DEMO


@pytest.fixture(autouse=True)
def no_opencode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_session_id_without_opencode_says_what_to_do_instead():
    with pytest.raises(InputError, match=r"not on PATH.*pass the file"):
        sources.load("ses_abc")


def test_a_file_named_like_a_session_id_is_read_as_a_file(tmp_path):
    (tmp_path / "ses_abc").write_bytes(DEMO.read_bytes())
    _, recording = sources.load("ses_abc")
    assert recording.stretches[0]


def test_a_missing_file_is_not_taken_for_a_session_id():
    with pytest.raises(InputError, match="cannot be read"):
        sources.load("ses_abc.json")
