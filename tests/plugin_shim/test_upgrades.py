import json
import shutil

import pytest

from jev_transform.config.environment import file_values, load_settings, settings_path
from jev_transform.config.settings import VARIABLES, Settings
from jev_transform.store.ledger import Ledger, ledger_path
from tests.paths import ROOT
from tests.plugin_shim.messages import conversation, cut_ids, output

RELEASES = sorted(path for path in (ROOT / "tests" / "fixtures").iterdir() if path.is_dir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def put(source, destination):
    destination.parent.mkdir(parents=True)
    shutil.copyfile(source, destination)


def test_a_released_ledger_gives_the_same_bytes_and_takes_new_cuts(start, release):
    put(release / "ledger.sqlite", ledger_path())
    host, session = start(), json.loads((release / "session.json").read_bytes())
    assert host.request(session["history"]) == session["sent"] != session["history"]
    assert host.recall(cut_ids(session["sent"])[1]) == output("naïve 😀", 15)
    assert len(cut_ids(host.request(conversation(), "new"))) == 8
    assert [each.text for each in Ledger(ledger_path()).originals("archived")] == ["What make printed."]


def test_every_value_in_a_released_settings_file_is_taken(release):
    put(release / "env", settings_path())
    settings, complaints = load_settings()
    fields = [VARIABLES[name] for name in file_values()[0] if name not in settings.keys]
    assert fields and complaints == []
    assert [field for field in fields if getattr(settings, field) == getattr(Settings(), field)] == []


def test_a_released_shim_is_served(start, release):
    host, history = start(shim=release / "jev-compaction.ts"), conversation()
    sent = host.request(history)
    assert host.request(history) == sent and host.recall(cut_ids(sent)[0]) == output("job0")
    host.call("delete", session="one")
    assert (host.rows(), host.warnings) == (set(), [])
