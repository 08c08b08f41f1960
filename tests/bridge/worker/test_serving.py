import json
import pwd
import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.worker import frames
from bridge.worker.answering import Worker
from bridge.worker.serving import PIECE_BYTES
from tests.bridge.cli.running import run
from tests.bridge.samples import SAMPLES
from tests.bridge.spoiling import FUZZ, as_lines, spoilt_bytes, spoilt_values
from tests.doubles.jev import JevDouble
from tests.paths import WORKER
from tests.plugin_shim.driver import MODEL, wait_until

MESSAGES = SAMPLES["opencode"][0]["messages"]
HELLO = {"id": 1, "type": "hello", "protocol": frames.PROTOCOL, "host": "opencode"}
HELLO |= {"directory": "/project", "recall": True}
PRUNE = {"id": 2, "type": "prune", "session": "s", "base": 0, "now": 5, "used": 100, "trigger": "forced"}
PRUNE |= {"length": len(MESSAGES), "changed": [*map(list, enumerate(MESSAGES))], "model": {"id": "p/m", **MODEL}}
OTHERS = [
    {"id": 3, "type": "recall", "session": "s", "query": "line", "messages": MESSAGES[:2]},
    {"id": 4, "type": "command", "session": "s", "name": "diagnostics"},
    {"id": 6, "type": "guard", "session": "s", "tool": "write", "input": {"filePath": "a", "content": "b"}}
    | {"messages": MESSAGES[:2]},
    {"id": 7, "type": "settings", "settings": {"enabled": True}},
    {"id": 5, "type": "forget", "session": "s"},
]


@pytest.fixture(autouse=True)
def small_sessions_are_cut(monkeypatch):
    monkeypatch.setenv("JEV_PROVIDER", "local")
    monkeypatch.setenv("JEV_COMPACTION_THRESHOLD", "0")


def replies_to(*lines):
    sent = []
    worker = Worker(lambda frame: sent.append(json.loads(frames.encode(frame))))
    for line in lines:
        if work := worker.accept(line if isinstance(line, bytes) else json.dumps(line).encode()):
            work()
    return [frame for frame in sent if frame["type"] != "log"]


def test_edits_that_have_not_changed_are_not_sent_again():
    _, first, second = replies_to(HELLO, PRUNE, PRUNE | {"id": 3, "base": 2, "changed": [], "trigger": "request"})
    assert first["edits"] and second["edits"] is None


@pytest.mark.parametrize("wrong", [{"base": 7}, {"length": 99}, {"changed": [[50, MESSAGES[0]]]}, {"length": -1}])
def test_changes_that_do_not_fit_the_workers_copy_bring_a_request_for_everything(wrong):
    replies = replies_to(HELLO, PRUNE, PRUNE | {"id": 3, "base": 2, "changed": []} | wrong, PRUNE)
    assert [each["type"] for each in replies] == ["ready", "edits", "resend", "edits"]
    assert replies[3]["edits"] == replies[1]["edits"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("megabytes", "answer"), [([0] * 200, "edits"), ([30, 1], "edits"), ([13, 13, 13, 1], "resend")]
)
def test_a_session_leaves_memory_for_the_size_of_the_others_and_not_for_their_number(megabytes, answer):
    def other(number, size):
        message = {"info": {"role": "user"}, "parts": [{"type": "text", "text": "x" * size * 2**20}]}
        return PRUNE | {"session": f"other{number}", "length": 1, "changed": [[0, message]]}

    others = [other(number, size) for number, size in enumerate(megabytes)]
    *_, last = replies_to(HELLO, PRUNE, *others, PRUNE | {"id": 3, "base": 2, "changed": []})
    assert last["type"] == answer


def test_a_frame_that_asks_for_cuts_only_if_the_context_is_full_gets_none_below_the_limit():
    frame = PRUNE | {"only_if_full": True}
    _, below, above = replies_to(HELLO, frame, frame | {"used": 10**7})
    assert (below["type"], above["type"]) == ("text", "edits")


def test_a_user_with_no_home_folder_gets_one_clear_line(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    [reply] = replies_to(HELLO)
    assert reply["type"] == "failed" and "Set HOME to an absolute path" in reply["text"]


def test_a_frame_before_hello_or_of_an_unknown_type_fails_under_its_own_id():
    early, _, unknown = replies_to(PRUNE, HELLO, {"id": 9, "type": "novelty"})
    assert [(each["type"], each["id"]) for each in (early, unknown)] == [("failed", 2), ("failed", 9)]


@pytest.mark.parametrize(("sound", "spoilt"), [(b'"text"', b'"\x80text"'), (b'"Go."', b'"\x80"'), (b'"user"', b"7")])
def test_a_message_that_cannot_be_read_is_blamed_on_the_host(sound, spoilt):
    _, reply = replies_to(HELLO, json.dumps(PRUNE).encode().replace(sound, spoilt))
    assert reply["text"].startswith("The host sent a message that we cannot read")


def test_every_spoilt_frame_gets_one_reply_and_the_next_request_is_served():
    sound = [HELLO, PRUNE, *OTHERS]

    @FUZZ
    @given(st.one_of(*map(spoilt_values, sound), *(spoilt_bytes(json.dumps(each).encode()) for each in sound)))
    def check(frame):
        _, reply, _, after = replies_to(HELLO, frame, HELLO, PRUNE)
        assert "Unexpected" not in reply.get("text", "")
        assert after["edits"]

    check()


@given(st.text(st.sampled_from(["\\", "u", "d", "8", "3", "\ud83d", "\ude00", "😀", '"'])))
def test_half_a_surrogate_pair_is_replaced_and_all_else_is_kept(text):
    frame = frames.decode(json.dumps({"type": "forget", "session": text}).encode())
    assert frame.session == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def test_frames_are_read_whole_whatever_their_length_and_blank_lines_are_passed_over():
    ping = b'{"type": "ping", "id": %d}'
    lines = [(ping % size).ljust(size) for size in (PIECE_BYTES - 2, PIECE_BYTES - 1, PIECE_BYTES, 3 * PIECE_BYTES)]
    sent = b"\n \r\n\n".join([json.dumps(HELLO).encode(), *lines])
    done = subprocess.run([WORKER, "worker"], input=sent, capture_output=True, check=True)
    _, *replies = (frame for frame in map(json.loads, done.stdout.splitlines()) if frame["type"] != "log")
    assert [(frame["type"], frame["id"]) for frame in replies] == [("text", len(line)) for line in lines]


def test_only_frames_reach_stdout_and_the_worker_exits_at_the_end_of_its_input():
    status, out, _ = run("worker", stdin=b'\n\xff\n{"id": 7, "type": "hel', JEV_COMPACTION_DEBUG="1")
    replies = [msgspec.json.decode(line, type=frames.FromWorker) for line in out.splitlines()]
    assert status == 0 and [each.id for each in replies if isinstance(each, frames.Failed)] == [0, 7]


def test_the_worker_exits_at_the_end_of_its_input_even_while_jev_is_being_asked(scratch_home):
    with JevDouble(interfere=lambda _: jev.closing.wait() and None) as jev:
        env = {"HOME": str(scratch_home), "JEV_COMPACTION_THRESHOLD": "0", **jev.env}
        env |= dict.fromkeys(["JEV_TIMEOUT_MS", "JEV_TOTAL_TIMEOUT_MS"], "600000")
        with subprocess.Popen([WORKER, "worker"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=env) as worker:
            worker.stdin.write(as_lines([HELLO, PRUNE]).encode())
            worker.stdin.flush()
            wait_until(lambda: jev.received)
            worker.stdin.close()
            assert worker.wait(60) == 0
