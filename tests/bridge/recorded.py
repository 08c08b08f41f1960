"""Leaves in the ledger and the activity file what a worker would."""

import sqlite3
from contextlib import closing

from jev_transform.config.environment import state_folder
from jev_transform.outcome import Outcome
from jev_transform.policy.reasons import UnderThreshold
from jev_transform.provider.model import Model
from jev_transform.service.activity import Activity
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger, ledger_path

PRICED = Model(id="p/m", input_price=3, cache_read_price=0.3, cache_write_price=3.75, context_limit=100_000)
WAITING = UnderThreshold(10_000, 15_000)


def request(session="one", model=PRICED, *, host="opencode", saving=20_000, fetched_back=0, **names):
    outcome = Outcome(edits=[], reason=WAITING, tokens=10_000, hidden=4000, saving=saving, fetched_back=fetched_back)
    with closing(Activity()) as activity:
        activity.note_request(session, host, model, outcome, **names)


def cut(marker_id, title="read notes.md", session="one", *, text="The start.\n[jev: ...]", action=Action.TRUNCATE):
    record = CutRecord(f"{marker_id:0<32}#1", action, text, title.partition(" ")[0], 2000, "it is old", title)
    with closing(Ledger(ledger_path())) as ledger:
        ledger.commit(session, [record])


def change_activity(statement, *values):
    with closing(sqlite3.connect(state_folder() / "activity.sqlite")) as db, db:
        db.execute(statement, values)
