import json
import stat

import pytest

from bridge.reports.slash import RECENT_CUTS, answer
from jev_transform.config.environment import state_folder
from jev_transform.config.settings import Settings
from jev_transform.errors import SettingsError
from jev_transform.service import event_log
from jev_transform.service.activity import Activity
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from tests.bridge.recorded import cut, request

USUAL = Settings()


def typed(line, session="one", settings=USUAL):
    name, _, argument = line.partition(" ")
    return answer(name, session, FrontEnd(service(500), "pi", settings, print), argument)


def log(settings, text):
    Activity().note_event("one", "warn", text)
    event_log.append_line(settings, event_log.event_line(settings, "one", "warn", text))


def test_cuts_are_listed_shown_and_restored_one_or_all():
    request()
    cut("aaaa1111", "read a.py")
    cut("bbbb2222", "bash make \x1b[2J")
    assert "2 cuts, with 4,000 tokens left out." in typed("status")
    assert "aaaa1111  read a.py  (shortened, 2,000 tokens: it is old)" in typed("cuts")
    assert typed("show aaaa1111").endswith("sees:\nThe start.\n[jev: ...]")
    assert typed("restore  aaaa1111 ").startswith("Restoring read a.py.")
    assert typed("restore all").startswith(r"Restoring bash make \x1b[2J.")
    assert typed("cuts").count("to be restored") == 2


def test_a_long_list_keeps_its_newest_cuts_and_says_where_the_rest_are():
    for number in range(RECENT_CUTS + 3):
        cut(f"{number:08x}")
    first, second, *_ = typed("cuts").splitlines()
    assert "also lists the 3 before these" in first and second.startswith("00000003")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("restore", "Which one?"),
        ("show nonsense", "not a marker id"),
        ("restore aaaa1111", "No cut has the id"),
        ("cuts", "Nothing has been cut"),
        ("status", "no request yet"),
        ("diagnostics -1", "number of events"),
        ("unheard-of", "The commands are"),
    ],
)
def test_a_mistake_gets_one_line_and_never_reaches_another_session(line, words):
    cut("aaaa1111", session="other")
    [said] = typed(line).splitlines()
    assert words in said and "to be restored" not in typed("cuts", "other")


def test_diagnostics_shows_the_last_events_and_clearing_empties_the_file_too(tmp_path):
    path = tmp_path / "logs" / "jev.jsonl"
    settings = Settings(diagnostics_file=str(path), keys={"JEV_API_KEY": "plainword"})
    for number in range(3):
        log(settings, f"event {number} with plainword")
    shown = typed("diagnostics 2", settings=settings)
    assert "event 0" not in shown and "event 1" in shown and str(path) in shown and "plainword" not in shown
    assert [json.loads(line)["text"] for line in path.read_text().splitlines()][2] == "event 2 with [masked]"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert typed("diagnostics-clear", settings=settings) == "Cleared 3 events."
    assert path.read_text() == "" and "event 2" not in typed("diagnostics", settings=settings)


def test_the_log_file_is_written_only_when_it_is_wanted(tmp_path):
    log(USUAL, "unwanted")
    log(Settings(diagnostics=False, diagnostics_file=str(tmp_path / "off.jsonl")), "unwanted")
    log(Settings(diagnostics=True), "wanted")
    assert list(tmp_path.rglob("*.jsonl")) == [state_folder() / "diagnostics.jsonl"]


def test_a_full_log_file_makes_way_for_a_new_one(tmp_path):
    path = tmp_path / "jev.jsonl"
    path.write_bytes(b"\n" * event_log.LARGEST_FILE)
    log(Settings(diagnostics_file=str(path)), "newest")
    assert json.loads(path.read_text())["text"] == "newest"
    assert (tmp_path / "jev.jsonl.1").stat().st_size == event_log.LARGEST_FILE


def test_a_log_file_that_cannot_be_used_is_refused_with_its_cause(tmp_path):
    with pytest.raises(SettingsError, match="absolute path"):
        log(Settings(diagnostics_file="in-the-project.jsonl"), "lost")
    with pytest.raises(SettingsError, match="cannot be written"):
        log(Settings(diagnostics_file=str(tmp_path)), "lost")
