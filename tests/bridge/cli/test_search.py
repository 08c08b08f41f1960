"""`search` and `show --original`. tests/e2e/test_records.py runs them on the real clients' records."""

import json

import pytest

from bridge.hosts.records import record_of
from jev_transform import Compactor
from tests.bridge.recorded import cut, request
from tests.bridge.samples import SAMPLES, TEXT
from tests.jev_transform.library import chats

ID = "0b9c2f4e-1d3a-4c5b-8e7f-a1b2c3d4e5f6"
PLACES = [
    ("claude-code", "run claude", ID, f".claude/projects/work/{ID}.jsonl"),
    ("claude-code", "run claude", f"{ID}:a1", f".claude/projects/work/{ID}/subagents/agent-a1.jsonl"),
    ("codex", "serve", f"{ID}~0a1b2c3d", f".codex/sessions/2026/01/02/rollout-2026-01-02-{ID}.jsonl"),
    ("pi", "pi", ID, f".pi/agent/sessions/work/2026_{ID}.jsonl"),
    ("dsh", "dsh", ID, f".dsh/sessions/work/{ID}/session.v4.jsonl"),
]


def save(path, host):
    path.parent.mkdir(parents=True)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in SAMPLES[host]))


@pytest.mark.parametrize(("host", "way", "session", "place"), PLACES)
def test_a_text_is_found_in_the_hosts_own_record(said, scratch_home, host, way, session, place):
    save(scratch_home / place, host)
    request(session, host=way)
    [hit] = json.loads(said("search", "NAIVE", "日本", "--json"))
    assert hit["session"] == session and json.loads(said("show", "--original", hit["id"], "--json"))["text"] == TEXT


def test_the_oldest_of_many_sessions_is_searched_too(said):
    for number in range(12):
        Compactor(session=f"s{number}", recall=True).compact([chats.user(f"Look at ticket{number}x.")])
    shown = said("search", "ticket0x")
    assert "session s0\n" in shown and "session s1" not in shown
    assert "not in what we could search of 12 sessions" in said("search", "ticket0x", "elsewhere")


def test_with_no_record_the_stored_excerpt_is_searched_and_the_gap_is_named(said):
    request(host="serve")
    cut("aaaa1111", text="The door code.\n[jev: ...]")
    assert "aaaa1111" in said("search", "door") and "keeps no record" in said("search", "window")
    assert "keeps no record" in said("show", "--original", "aaaa", status=1)


def test_a_record_that_cannot_be_read_is_named(said, scratch_home):
    save(path := scratch_home / PLACES[0][3], "claude-code")
    path.write_text("Not JSON.")
    request(ID, host="run claude")
    assert path.name in said("search", "naive")


def test_a_part_of_an_id_leads_to_no_record(scratch_home):
    save(scratch_home / PLACES[0][3], "claude-code")
    assert record_of(ID) and not any(map(record_of, ["", ID[-4:], "work", f"{ID}:other"]))
