"""`forget`. What it does in Redis is in tests/more/test_redis.py."""

import io
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from jev_transform import Compactor
from jev_transform.config.environment import state_folder
from jev_transform.service.activity import Activity
from jev_transform.store.ledger import Ledger, ledger_path
from tests.bridge.recorded import cut, request
from tests.doubles.provider import Provider
from tests.jev_transform.integrations.scripts import AT_ONCE, marker_ids, reads
from tests.jev_transform.library import chats
from tests.paths import ROOT
from tests.test_every_way_in import agents  # noqa: F401

SECRET = "quince-Tree-Kv7w93"


def files_with(text, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and text in path.read_bytes().lower()]


def listed(said):
    return {each["id"] for each in json.loads(said("status", "--json"))["sessions"]}


def test_a_secret_from_any_way_in_leaves_every_file_and_stays_out_as_its_session_goes_on(agents, said):  # noqa: F811
    def forget(body):
        assert files_with(b"kv7w93", state_folder())
        assert "Forgot 1 session" in said("forget", "--containing", SECRET.upper(), "--yes")
        assert files_with(b"kv7w93", state_folder()) == []
        return reads(1, "late")[0]

    prompt, settings = (
        f"Use {SECRET}",
        AT_ONCE | {"JEV_PROVIDER": "local", "JEV_KEEP_THRESHOLD": 1, "JEV_DIAGNOSTICS": 1},
    )
    script = [*reads(1, SECRET) * 2, *reads(2), forget, *reads(2, "later"), "Done.", *reads(2, "resumed"), "Done."]
    with Provider({prompt: script, "Other": [*reads(3), "Done."]}) as provider:
        agents.start(provider, settings).run("Other", name="other")
        history = agents.start(provider, settings).run(prompt, name="chat")
        agents.start(provider, settings).run("And on.", name="chat", earlier=history)

    sizes = list(map(provider.tokens, provider.requests[prompt]))
    assert max(sizes) < 3 * sizes[1] and len(sizes) == len(script) and agents.warnings == []
    assert files_with(b"kv7w93", state_folder()) == [] and listed(said) == {"other"}


def test_a_running_session_keeps_its_cuts_and_its_recall(said):
    history = [chats.user(), *(each for at in range(4) for each in chats.openai(f"truncate/{at}"))]
    compactor = Compactor(session="chat", judge=chats.ByPath(), settings=chats.AT_ONCE, recall=True)
    sent = compactor.compact(history, force=True).messages
    said("forget", "chat", "--yes")

    assert compactor.compact(history).messages == sent != history
    assert compactor.recall(marker_ids({"messages": sent})[0]) == chats.LONG and listed(said) == set()


def test_what_was_deleted_before_leaves_the_free_pages_and_the_write_ahead_log(said):
    cut("aaaa1111", text=SECRET * 500)
    with closing(sqlite3.connect(ledger_path())) as db, closing(Activity()) as running:
        db.executescript("PRAGMA secure_delete = OFF; DELETE FROM cuts")
        running.note_event("", "warn", "The word is quince.")
        assert {"ledger.sqlite", "activity.sqlite-wal"} <= set(files_with(b"quince", state_folder()))
        said("forget", "--containing", "quince")
        assert files_with(b"quince", state_folder()) == []


def test_a_session_goes_with_its_subagents_and_no_other(said):
    for name, parent in (("main", ""), ("child", "main"), ("grandchild", "child"), ("other", "")):
        request(name, parent=parent, title=f"About {name}")
        cut("aaaa1111", session=name)
    shown = said("forget", "mai", "--yes")
    assert "About grandchild" in shown and "About other" not in shown and listed(said) == {"other"}


@pytest.mark.parametrize(("answer", "status", "left"), [("y\n", 0, set()), ("\n", 1, {"one"}), ("", 1, {"one"})])
def test_it_asks_first(said, monkeypatch, answer, status, left):
    request(title="Fix the upload")
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert "Fix the upload" in said("forget", "--all", status=status) and listed(said) == left


def test_the_text_can_be_given_on_standard_input_and_is_never_shown(said, monkeypatch):
    request(title="The door opens to marmalade")
    monkeypatch.setattr("sys.stdin", io.StringIO("marmalade\n"))
    assert "marmalade" not in said("forget", "--containing", "--yes") and listed(said) == set()


@pytest.mark.parametrize("wrong", [["--containing", " "], [""], ["misspelt"]], ids=str)
def test_an_empty_text_or_an_unknown_session_deletes_nothing(said, wrong):
    request()
    said("forget", *wrong, "--yes", status=1)
    assert listed(said) == {"one"}


@pytest.mark.parametrize(
    "ledger", sorted((ROOT / "tests" / "fixtures").glob("*/ledger.sqlite")), ids=lambda p: p.parent.name
)
def test_the_files_of_each_release_can_be_forgotten(said, ledger):
    state_folder().mkdir(parents=True)
    for path in ledger.parent.glob("*.sqlite"):
        shutil.copy(path, state_folder())
    assert listed(said) and files_with(b"[jev:", state_folder())
    said("forget", "--all", "--yes")
    assert listed(said) == set() == set(Ledger(ledger_path()).sessions()) and not files_with(b"[jev:", state_folder())
