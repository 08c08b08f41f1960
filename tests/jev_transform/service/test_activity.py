import time
from contextlib import closing

import pytest

from bridge.worker.answering import Worker
from bridge.worker.frames import PROTOCOL
from jev_transform.config.environment import state_folder
from jev_transform.service.activity import MIGRATIONS, Activity
from jev_transform.service.process import service
from jev_transform.store.database import PATIENCE_MS, Database
from jev_transform.store.housekeeping import ROWS_A_STEP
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


@pytest.mark.parametrize(("days", "left"), [("", [0, 8]), ("7", [0]), ("0", [0, 8, 91])])
def test_a_worker_expires_the_sessions_that_have_been_idle_for_the_retention_time(monkeypatch, days, left):
    monkeypatch.setenv("JEV_RETENTION_DAYS", days)
    for idle in (0, 8, 91):
        request(f"idle-{idle}")
        change_activity(f"UPDATE sessions SET seen = seen - {idle} * 86400 WHERE id = 'idle-{idle}'")
    tidy_in_a_worker()
    assert [each.id for each in Activity().sessions()] == [f"idle-{idle}" for idle in left]


def test_many_idle_sessions_expire_in_several_steps():
    for number in range(2 * ROWS_A_STEP + 1):
        request(f"idle-{number}")
    change_activity("UPDATE sessions SET seen = 1")
    assert tidy_in_a_worker() == 3 and Activity().sessions() == []


def test_a_worker_that_starts_with_its_clock_far_ahead_leaves_the_figures_alone(monkeypatch):
    request()
    tidy_in_a_worker()
    wrong = time.time() + 91 * 86400
    monkeypatch.setattr(time, "time", lambda: wrong)
    tidy_in_a_worker()
    assert Activity().session("one").requests == 1


def tidy_in_a_worker():
    """Returns the number of steps."""
    service(0)  # Asking for another one lets go of the last, as a new process would.
    worker = Worker(lambda _: None)
    worker.accept(b'{"type": "hello", "protocol": %d, "host": "opencode"}' % PROTOCOL)
    return 1 + len(list(iter(service(PATIENCE_MS).tidy, False)))
