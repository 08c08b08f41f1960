"""Every command here runs under a cap on memory and on processor time."""

import gzip
import json

import pytest
import zstandard

from bridge.hosts.reading import DEEPEST
from bridge.hosts.session_files import LARGEST_FILE, MOST_ITEMS, read_session
from bridge.proxy.app import LARGEST_BODY
from bridge.worker.frames import LARGEST_FRAME, PROTOCOL
from jev_transform.errors import InputError
from tests.bridge.cli.running import run
from tests.bridge.samples import SAMPLES
from tests.bridge.spoiling import as_lines
from tests.doubles.jev import JevDouble
from tests.paths import ROOT
from tests.plugin_shim.messages import chat, part, prompt, reply, tool

MB = 2**20
HELLO = b'{"id": 1, "type": "hello", "protocol": %d, "host": "opencode"}\n' % PROTOCOL


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        pytest.param(lambda: gzip.compress(b" " * MB) * 8192, "holds more than 256 MB", id="gzip bomb"),
        pytest.param(lambda: zstandard.compress(b" " * MB) * 8192, "holds more than 256 MB", id="zstd bomb"),
        pytest.param(lambda: gzip.compress(b"{}\n" * MB) * 80, "more than 10,000,000 lines", id="tiny values"),
        pytest.param(lambda: b"x" * 10 * MB, "not JSON", id="one line of text"),
        pytest.param(lambda: b'{"a": "' + b"\\\\" * 5 * MB, "cut off", id="one open string"),
        pytest.param(lambda: b"[" * 5 * MB, "more than 100 levels", id="brackets"),
        pytest.param(lambda: b"[" + b"9" * 10 * MB + b"]", "cannot read", id="one number"),
    ],
)
@pytest.mark.slow
def test_a_hostile_file_gets_one_clear_line(tmp_path, make, cause):
    (tmp_path / "hostile").write_bytes(make())
    status, out, err = run("prune", tmp_path / "hostile")
    assert (status, out, err.count("\n")) == (1, "", 1) and cause in err


@pytest.mark.slow
def test_nesting_is_accepted_up_to_the_limit_and_no_further():
    def export(levels):
        return as_lines(SAMPLES["opencode"]).replace("{}", '{"a": ' * (levels - 1) + "0" + "}" * (levels - 1), 1)

    assert read_session(export(DEEPEST).encode(), "export")
    with pytest.raises(InputError, match="nested more than 100"):
        read_session(export(DEEPEST + 1).encode(), "export")


@pytest.mark.parametrize(
    ("filler", "size", "cause"), [(b" ", LARGEST_FRAME + 5 * MB, "larger than 256 MB"), (b"[", 10 * MB, "nested more")]
)
@pytest.mark.slow
def test_a_hostile_frame_is_refused_and_the_next_one_is_served(filler, size, cause):
    hostile = b'{"id": 7, "type": "prune", "model": ' + filler * size + b"\n"
    status, out, _ = run("worker", stdin=hostile + HELLO, JEV_PROVIDER="local")
    failed, ready = (each for each in map(json.loads, out.splitlines()) if each["type"] != "log")
    assert (status, failed["id"], ready["type"]) == (0, 7, "ready") and cause in failed["text"]


@pytest.mark.slow
def test_the_manual_states_the_limits():
    manual = (ROOT / "docs" / "safety.md").read_text()
    rows = {row.split("|")[1].strip(): row.split("|")[2].strip() for row in manual.splitlines() if row.startswith("|")}
    assert rows["A request through the proxy"] == f"{LARGEST_BODY // MB} MB"
    assert rows["A frame from a shim"] == f"{LARGEST_FRAME // MB} MB"
    assert rows["A session file, unpacked"] == f"{LARGEST_FILE // MB} MB"
    assert rows["Lines, commas and opening brackets in a session file"] == f"{MOST_ITEMS:,}"
    assert rows["Nesting of a session file, or of a tool's input"] == f"{DEEPEST} levels"


def hostile_session(text):
    """Has `text` wherever a session has text. The later reads make a pass worth asking Jev about."""
    calls = [
        tool("bash", {"command": text}, text),
        tool("bash", {"command": "make"}, text),
        tool("bash", {"command": "make test"}, text, status="error"),
        tool("read", {"filePath": text}, text),
        tool("read", {"filePath": "a.py"}, text),
        tool("grep", {"pattern": "a"}, text),
        tool("apply_patch", {"patchText": text}, "Done."),
        tool("todowrite", {"todos": [{"content": text, "status": "pending"}]}, "Done."),
        *(tool("read", {"filePath": "b.py"}, "plain line\n" * 2000) for _ in range(2)),
    ]
    last = reply(part("text", text=text), tool("bash", {"command": "make"}, text))
    return {"info": {}, "messages": [prompt(text), *map(reply, calls), prompt("Go on."), *chat(), last]}


UNITS = ["a", " ", "\n", "1", "a/", "a.", "'", "=", "\x1b[", "[jev: this call ran; ", "token=", "a://", "def ", "<a "]
UNITS += ["long_name ", "A", "error ", "</a>\n", "truncated "]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.slow
def test_long_runs_of_one_thing_in_results_commands_and_paths_take_linear_time(tmp_path, unit):
    """At this size one quadratic step is ten billion operations, far over the cap."""
    (tmp_path / "hostile").write_text(json.dumps(hostile_session(unit * (150_000 // len(unit)) + "!")))
    with JevDouble(score=lambda _: (0, 0)) as jev:
        status, _, err = run("prune", tmp_path / "hostile", JEV_SHAPE="1", JEV_PROTECT="*a*b*c,x/*/y", **jev.env)
    assert (status, err) == (0, "") and jev.received
