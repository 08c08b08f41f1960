"""What `status`, `search` and recall make of a run of the real Claude Code and Codex."""

import json
import re

import pytest

from jev_transform.store.ledger import ledger_path
from tests.doubles.model import Say, _size
from tests.doubles.provider import results
from tests.e2e.clients import Claude, Codex, Recorder


@pytest.fixture(params=[Claude, Codex])
def client(request, scratch_home):
    with Recorder() as model:
        yield request.param(scratch_home, model)


def test_status_agrees_with_the_provider_after_a_resume_and_the_originals_are_found(client, said):
    reads, done = client.reads(range(16)), Say("Done.")
    for read in reads:
        read.thinking, read.signature = "I should read on.", "s" * 2000
    for number in range(6):  # The provider counts far more for these than for the other files.
        (client.project / f"file{number}.log").write_text("".join(f'\t"{number}": "{n}", "é"\n' for n in range(600)))
    client.run("Read the files.", [*reads[:9], done])
    client.run("Read the rest.", [*reads[9:], done])
    [pruned] = client.run("Thank you.", [done])
    report = json.loads(said("status", "--last", "--json"))
    client.env["JEV_COMPACTION_DISABLED"] = "1"
    [whole] = client.run("Thank you.", [done])

    assert abs(report["hidden"] / (_size(whole) - _size(pruned)) - 1) < 0.05, (report, _size(whole), _size(pruned))
    assert report["title"] == "Read the files." and report["batches"]
    [hit] = json.loads(said("search", "file7", "plain", "200", "--json"))
    assert "file7 says that line 329" in said("show", "--original", hit["id"])


def test_recall_reaches_behind_a_summary_through_the_clients_record_and_we_store_no_copy(client):
    client.run("Read the files.", [*client.reads(range(2)), Say("Done.")])
    if client.name == "claude":
        client.run("/compact", [])
    else:
        client.run("Go on.", [Say("Done.", prompt_tokens=390_000)])
    first, found, whole = client.run(
        "What did it say?",
        [
            client.recall("file0 plain 200"),
            lambda body: client.recall(re.search(r"(\w{8}): .*file0", results(body)[-1])[1]),
            Say("Done."),
        ],
    )

    assert client.model.asides and "file0 says" not in json.dumps(first)
    assert "file0 says that line 200" in results(found)[-1] and "file0 says that line 77 " in results(whole)[-1]
    assert b"file0 says" not in ledger_path().read_bytes()
