import json
import shutil

import pytest

from jev_transform import Compactor
from jev_transform.config.environment import file_values, load_settings, settings_path
from jev_transform.config.settings import VARIABLES, Settings
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import Ledger, ledger_path
from tests.paths import ROOT, SHIM
from tests.plugin_shim.messages import conversation, cut_ids, output

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "fixtures").glob("*/session.json"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def put(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


@every_release
def test_a_released_ledger_gives_the_same_bytes_and_takes_new_cuts(start, release):
    put(release / "ledger.sqlite", ledger_path())
    host, session = start(), json.loads((release / "session.json").read_bytes())
    assert host.request(session["history"]) == session["sent"] != session["history"]
    assert host.recall(cut_ids(session["sent"])[1]) == output("naïve 😀", 15)
    assert len(cut_ids(host.request(conversation(), "new"))) == 8
    assert [each.original.text for each in Ledger(ledger_path()).search("archived", ["printed"], bool, 9)] == [
        "What make printed."
    ]


@every_release
def test_every_value_in_a_released_settings_file_is_taken(release):
    put(release / "env", settings_path())
    settings, complaints = load_settings()
    fields = [VARIABLES[name] for name in file_values()[0] if name not in settings.keys]
    assert fields and complaints == []
    assert [field for field in fields if getattr(settings, field) == getattr(Settings(), field)] == []


def test_a_shim_from_another_release_says_so_once_though_its_worker_restarts(start, tmp_path):
    older = tmp_path / SHIM.name
    older.write_text(SHIM.read_text().replace('RELEASE = "', 'RELEASE = "0.0.'))
    host = start(shim=older)
    host.request(conversation())
    host.kill_worker()
    assert cut_ids(host.request(conversation(), "two"))
    assert sum("Run `jev-compaction install opencode`" in toast["message"] for toast in host.toasts) == 1


@pytest.mark.parametrize("source", ["ledger", "state"])
def test_a_programs_released_cuts_give_the_same_bytes(source):
    release = ROOT / "tests" / "fixtures" / "e31bb05"
    saved = json.loads((release / "library.json").read_bytes())
    put(release / "ledger.sqlite", ledger_path())
    given = {"session": "program"} if source == "ledger" else {"state": saved["state"]}
    compactor = Compactor(model="claude-opus-5-5", recall=True, settings={"JEV_PRESERVE_RECENT": 1}, **given)
    assert compactor.compact(saved["history"]).messages == saved["sent"] != saved["history"]


def test_a_released_activity_file_keeps_its_figures_and_takes_new_ones(start):
    put(ROOT / "tests" / "fixtures" / "e31bb05" / "activity.sqlite", ledger_path().with_name("activity.sqlite"))
    before = Activity().session("program")
    start().request(conversation())
    assert Activity().session("program") == before and before.hidden > 0
    assert Activity().session("one").requests == 2
