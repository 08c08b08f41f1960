import gzip
import json
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from bridge.hosts import NAMES, host_named
from bridge.hosts.session_files import read_session, read_session_file
from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.errors import InputError
from jev_transform.request import Request, Trigger
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger
from tests.bridge.samples import READS, SAMPLES, TEXT
from tests.bridge.spoiling import FUZZ, as_lines, spoilt_bytes, spoilt_values

EXPORT = as_lines(SAMPLES["opencode"], indent=2, ensure_ascii=False)
LOG = as_lines(SAMPLES["pi"])
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "a zstd frame a line": lambda text: b"".join(zstandard.compress(line) for line in text.encode().splitlines(True)),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", NAMES)
def test_a_file_as_people_save_it_gives_the_same_session(tmp_path, name, form):
    (tmp_path / "saved").write_bytes(SAVED_AS[form](as_lines(SAMPLES[name], ensure_ascii=False)))
    host, recording = read_session_file(tmp_path / "saved")
    assert host is host_named(name)
    assert [call.result for message in recording.stretches[0] for call in message.calls] == [TEXT] * len(READS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (f"Exporting session: ses_1\n{EXPORT}".encode(), "status line above"),
        (f"{EXPORT}Done.".encode(), f"more after the end of its JSON, at line {EXPORT.count(chr(10)) + 1}"),
        (EXPORT[:-40].encode(), "cut off or damaged at line"),
        ((LOG[:-40] + "\n" + LOG).encode(), "cut off or damaged: line 18"),
        (f"{LOG}Done.".encode(), "cut off or damaged: line 19"),
        (gzip.compress(LOG.encode())[:-40], "cut off or damaged"),
        (zstandard.compress(LOG.encode())[:-40], "cut off"),
        (EXPORT.encode("cp1252", "replace"), "not text in UTF-8"),
        (b'{"name": "a package"}', "not a session of"),
        (EXPORT.replace('"created": 1', '"created": Infinity').encode(), "a message that we cannot read"),
        (EXPORT.replace('"created": 1', '"created": NaN').encode(), "a message that we cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "saved").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_session_file(tmp_path / "saved")


NEXT_LINE = '{"type": "message", "text": "naïve"}'.encode()
STILL_BEING_WRITTEN = {
    "in a word": lambda log: log + NEXT_LINE[:14],
    "in a character": lambda log: log + NEXT_LINE[: NEXT_LINE.index("ï".encode()) + 1],
    "saved again by an editor": lambda log: log + NEXT_LINE[:1] + b"\r\n",
    "in a compressed log": lambda log: zstandard.compress(log) + zstandard.compress(NEXT_LINE[:14]),
    "in a compressed frame": lambda log: zstandard.compress(log) + zstandard.compress(NEXT_LINE * 9)[:-9],
}


@pytest.mark.parametrize("form", STILL_BEING_WRITTEN)
@pytest.mark.parametrize("name", ["pi", "claude-code", "dsh"])
def test_a_log_whose_last_line_is_still_being_written_is_read_up_to_it_with_a_note(tmp_path, name, form):
    log = as_lines(SAMPLES[name]).encode()
    (tmp_path / "saved").write_bytes(STILL_BEING_WRITTEN[form](log))
    (_, recording), (_, whole) = read_session_file(tmp_path / "saved"), read_session(log, "whole")
    assert recording.stretches == whole.stretches and recording.rewrite([]) == whole.rewrite([])
    assert "is not whole yet" in recording.note and not whole.note


@pytest.mark.parametrize("name", SAMPLES)
def test_half_a_surrogate_pair_as_javascript_writes_it_does_not_stop_a_cut(name):
    text = as_lines(SAMPLES[name]).replace(json.dumps(TEXT), json.dumps(f"\ud83d{TEXT}"))
    assert "\\ud83d" in text and prune(text.encode())[0]


def prune(data):
    host, recording = read_session(data, "spoilt")
    session = Session("spoilt", host.abilities)
    session.update(recording.stretches[-1])
    engine = Engine(Settings(compaction_threshold=0, preserve_recent=1), None, Ledger())
    outcome = engine.step(session, Request(now=0, trigger=Trigger.FORCED))
    return outcome.edits, as_lines(recording.rewrite(outcome.edits))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_spoilt_file_is_pruned_or_refused_and_never_crashes(name):
    sound = as_lines(SAMPLES[name]).encode()
    assert prune(sound)[0]

    @FUZZ
    @given(st.one_of(spoilt_values(SAMPLES[name]).map(as_lines).map(str.encode), spoilt_bytes(sound)))
    def check(data):
        with suppress(InputError):
            prune(data)

    check()


@pytest.mark.parametrize("name", ["claude-code", "codex", "pi", "dsh"])
def test_a_log_reads_the_same_as_one_array_and_with_any_line_ends(name):
    lines = list(map(json.dumps, SAMPLES[name]))
    usual, *others = (
        read_session(text.encode(), "log")[1].stretches
        for text in ("\n".join(lines), "\r".join(lines), f"[{','.join(lines)}]")
    )
    assert others == [usual, usual]


def test_a_message_of_an_unknown_type_is_not_dropped_in_silence():
    first, *rest = SAMPLES["claude-code"]
    renamed = "\n".join(map(json.dumps, [first | {"type": "USER"}, *rest]))
    assert read_session(renamed.encode(), "log")[1].stretches[0][0].texts == ("Go.",)
    export = json.dumps(SAMPLES["opencode2"][0]).replace('"assistant"', '"ASSISTANT"', 1)
    assert "ASSISTANT" in read_session(export.encode(), "export")[1].note
