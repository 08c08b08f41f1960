"""In the real Claude Code, a cut never reaches the user's files, and the user can take it back."""

import json
import re
from pathlib import Path

import pytest

from jev_transform.transcript.markers import RECORD
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say
from tests.e2e.claude_code import blocks_in, claude_code
from tests.e2e.claude_code_scripts import (
    MARKER,
    RECALL,
    bash,
    compact_after,
    long_task,
    read,
    recall_first_cut,
    results_in,
    status,
)
from tests.paths import WORKER


@pytest.fixture
def claude(scratch_home, tmp_path):
    with claude_code(scratch_home, tmp_path / "project") as claude:
        yield claude


def first_cut(request):
    """The file whose read was cut, and the text that stands in for it."""
    pairs = zip(blocks_in(request, "tool_use"), results_in(request), strict=True)
    return next((Path(use["input"]["file_path"]), text) for use, text in pairs if "[jev: this call ran" in text)


def write_back(change=lambda text: text):
    def reply(request):
        path, text = first_cut(request)
        return Say("", [("Write", {"file_path": str(path), "content": change(text)})])

    return reply


def without_marker(text):
    return MARKER.sub("", text.partition(RECORD)[0]).replace("[...]", "")


def append_marker(request):
    return Say("", [bash(f"echo '{MARKER.search(first_cut(request)[1])[0]}' >> notes.txt")])


def noting_size(sizes, reply):
    def noted(request):
        sizes.append(first_cut(request)[0].stat().st_size)
        return reply(request) if callable(reply) else reply

    return noted


def test_a_truncated_read_cannot_be_written_back_until_it_has_been_recalled(claude):
    sizes = []
    other = "Write", {"file_path": str(claude.project / "new.txt"), "content": "[jev: this call ran; 5 chars cut]"}
    script = [write_back(), write_back(without_marker), append_marker, Say("", [other, bash("ls")]), recall_first_cut]
    script += [write_back(without_marker), Say("Done.")]
    claude.model.script = [*long_task(claude), *(noting_size(sizes, reply) for reply in script)]

    claude.run("Look around.", "/compact", "Write it back.")

    *_, marked, bare, appended, _, listed, _, written = results_in(claude.model.requests[-1])
    name = MARKER.search(first_cut(claude.model.requests[-1])[1])[1]
    assert all(f'call jev_recall with "{name}"' in refusal for refusal in (marked, bare)) and "refused" in appended
    assert len(set(sizes[:-1])) == 1 and sizes[-1] < sizes[0] / 4 and "refused" not in written
    assert "new.txt" in listed and not (claude.project / "notes.txt").exists()


def test_with_the_worker_dead_a_marker_is_still_refused_and_other_writes_pass(claude):
    compact_after(claude, long_task(claude))
    claude.env["JEV_WORKER"] = str(claude.project / "missing")
    claude.model.script = [append_marker, Say("", [bash("echo fine > other.txt")]), Say("Done.")]

    claude.run("Take notes.")

    assert "holds a [jev: ...] marker" in results_in(claude.model.requests[-1])[-2]
    assert [(claude.project / name).exists() for name in ("notes.txt", "other.txt")] == [False, True]


def test_a_subagent_without_recall_is_guarded_and_is_never_told_to_recall(claude):
    (claude.project / ".claude" / "agents").mkdir(parents=True)
    definition = "---\nname: narrow\ndescription: Reads and writes.\ntools: Read, Write\n---\nDo as you are told."
    (claude.project / ".claude" / "agents" / "narrow.md").write_text(definition)
    *steps, done = long_task(claude)
    steps[-1].prompt_tokens = 990_000
    task = {"description": "Look closely", "prompt": "Look.", "subagent_type": "narrow", "run_in_background": False}
    claude.model.script = [Say("", [("Agent", task)]), *steps, write_back(), done]

    claude.run("Delegate.")

    last = claude.model.requests[-2]
    path, text = first_cut(last)
    assert RECALL not in [tool["name"] for tool in last["tools"]]
    assert text.endswith("run the tool again to see them]") and "jev_recall" not in json.dumps(results_in(last))
    assert "read the whole file again" in results_in(last)[-1] and path.stat().st_size > 10_000
    [own] = json.loads(claude.command(WORKER, "status", "--json"))["sessions"]
    assert (own["title"], own["parent"]) == ("Look closely", claude.session)


def test_a_restored_result_reaches_the_model_byte_for_byte_and_the_other_cuts_stay(claude):
    claude.options += ["--name", "Reading logs", "--model", "claude-opus-4-6"]
    claude.env |= {"ENABLE_PROMPT_CACHING_1H": "1", "JEV_FOLD": "0"}
    script = long_task(claude)
    script[:0] = [Say("", [read(claude, "sub/e.log", 900), read(claude, "f.log", 2)])]
    (claude.project / "sub" / "CLAUDE.md").write_text("Indent with tabs.")
    with JevDouble() as jev:
        settings, claude.env = claude.env, claude.env | jev.env | {"JEV_MODE": "eager"}
        before, after, _ = compact_after(claude, script)
    claude.env = settings
    first, second, *_ = [match[1] for match in map(MARKER.search, results_in(after)) if match]

    events = claude.run(
        "/jev-cuts", f"/jev-show {first}", "/jev-restore nonsense", f"/jev-restore {first}", "/compact", "Go on."
    )
    listed, shown, unknown, _ = [event["result"] for event in events if event["type"] == "result"][:4]
    restored = claude.model.requests[-1]
    assert re.search(rf"{first}.*e\.log", listed) and "[jev: this call ran" in shown and "nonsense" in unknown
    # The host had put its reminders in place of the first result's last tab. They now stand beside the result.
    originals = [re.sub(r"(?s)\n\n<system-reminder>.*", "\t", text) for text in results_in(before)]
    assert results_in(restored)[:3] == [originals[0], *results_in(after)[1:3]] != results_in(after)[:3]
    assert json.dumps(restored).count("Indent with tabs.") == 1
    assert json.dumps(listed.splitlines()[-1])[1:-1] not in json.dumps(restored), "a command's text reached the model"

    claude.command(WORKER, "restore", second)
    claude.run("/compact", "And on.")
    assert results_in(claude.model.requests[-1])[:3] == originals[:3] and not claude.model.asides
    report = status(claude)
    assert (report["title"], report["project"]) == ("Reading logs", str(claude.project))
    assert 100_000 < report["context_limit"] < 200_000
