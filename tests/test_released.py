"""Programs that follow a released manual keep working, and what a release stored opens whole."""

import json
import shutil
import subprocess
import sys

import pytest

from jev_transform import Compactor
from jev_transform.config.environment import load_settings, settings_path
from jev_transform.library.gateway import Gateway
from jev_transform.library.messages import front_end_for
from jev_transform.provider.model import Model
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import ledger_path
from tests.jev_transform.library import chats
from tests.paths import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
SAVED = json.loads((FIXTURES / "c405403" / "library.json").read_bytes())
NO_NEW_CUTS = {"JEV_MODE": "room"}


@pytest.fixture
def stored():
    ledger_path().parent.mkdir(parents=True)
    for name in ("ledger.sqlite", "activity.sqlite"):
        shutil.copyfile(FIXTURES / "c405403" / name, ledger_path().with_name(name))


def through_gateway(owner="", **settings):
    gateway = Gateway(front_end_for("serve", None, NO_NEW_CUTS | settings), has_many_callers=bool(owner))
    incoming = gateway.read({"messages": SAVED["history"]}, {"authorization": "made-up"}, owner=owner)
    return gateway.prune(incoming, Model(id="gpt-5.4"))[0]


@pytest.mark.parametrize("release", ["0.1.0", "e31bb05", "c405403"])
def test_examples_of_a_released_manual_run_unchanged(release, tmp_path):
    command = [sys.executable, FIXTURES / release / "examples.txt"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert done.returncode == 0 and "call_0" in done.stdout, done.stderr


@pytest.mark.parametrize("given", [{"session": "program"}, {"state": SAVED["state"]}], ids=["ledger", "state"])
def test_stored_cuts_and_folds_give_the_same_bytes(stored, given):
    compactor = Compactor(model="gpt-5.4", recall=True, settings=NO_NEW_CUTS, **given)

    assert compactor.compact(SAVED["history"]).messages == SAVED["sent"] != SAVED["history"]
    assert ("What make printed." in compactor.recall("printed")) is ("session" in given)


def test_stored_cuts_of_the_proxy_give_the_same_bytes(stored):
    assert through_gateway() == SAVED["sent_by_gateway"] != SAVED["history"]


def test_activity_file_keeps_its_figures_and_takes_new_ones(stored):
    before = Activity().session("program")
    Compactor(model="gpt-5.4", session="program", settings=NO_NEW_CUTS).compact(SAVED["history"])

    assert {name: getattr(before, name) for name in SAVED["figures"]} == SAVED["figures"]
    assert Activity().session("program").requests == before.requests + 1


def test_stored_window_that_was_wrong_is_forgotten_once_a_larger_request_has_a_reply():
    compactor = Compactor(model="gpt-5.4", state=SAVED["state_with_wrong_window"])
    messages = [*SAVED["history"][:5], chats.user(chats.LONG * 10)]

    assert compactor.compact(messages).stats.too_large
    assert not compactor.compact([*messages, {"role": "assistant", "content": "I see."}, chats.user()]).stats.too_large


def test_settings_that_were_new_in_the_last_release_are_taken():
    settings_path().parent.mkdir(parents=True)
    shutil.copyfile(FIXTURES / "c405403" / "env", settings_path())
    settings, complaints = load_settings()

    assert complaints == [] and (settings.budget, settings.fold, settings.min_cut_tokens) == (200_000, False, 3000)
