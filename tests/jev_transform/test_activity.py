from contextlib import closing

from jev_transform.activity import MIGRATIONS, Activity
from jev_transform.config.environment import state_folder
from jev_transform.store.database import Database
from tests.bridge.recorded import change_activity, request


def test_a_file_of_the_first_format_keeps_its_figures_and_goes_on_adding_up():
    with closing(Database(state_folder() / "activity.sqlite", MIGRATIONS[:1])) as old, old.transaction() as db:
        db.execute("INSERT INTO sessions VALUES ('one', 'pi', 1, 'p/m', 9, 8, 7, 'left alone', 6, 5, 4, 0.5)")
    before = Activity().session("one")
    assert (before.requests, before.unsent, before.dollars, before.title, before.saved_tokens) == (6, 4, 0.5, "", None)
    request(title="Named at last")
    after = Activity().session("one")
    assert (after.requests, after.unsent, after.dollars, after.title) == (7, 4004, 0.56, "Named at last")


def test_a_title_stays_when_the_host_does_not_repeat_it():
    request(title="Fix the upload", project="/work/api")
    request()
    assert (Activity().session("one").title, Activity().session("one").project) == ("Fix the upload", "/work/api")


def test_results_fetched_back_add_up_across_a_summary():
    for in_this_history in (1, 3, 3, 0, 2):
        request(fetched_back=in_this_history)
    assert Activity().session("one").fetched_back == 5


def test_only_sessions_that_have_long_been_idle_expire():
    request("idle")
    change_activity("UPDATE sessions SET seen = seen - 91 * 86400")
    request("busy")
    Activity().expire()
    assert [each.id for each in Activity().sessions()] == ["busy"]
