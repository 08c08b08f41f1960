"""Real hosts make a deep cut, and the model keeps its place."""

import httpx
import pytest

from tests.bridge.proxy.serving import serve
from tests.doubles.model import Say, ScriptedModel
from tests.doubles.provider import results
from tests.e2e.clients import Claude, Recorder
from tests.e2e.opencode import FIRST, SECOND, Opencode, counting_everything, recall, tokens_in
from tests.e2e.pi import Pi
from tests.paths import WORKER

FILES, LINES, WINDOW = 14, 800, 128_000
MODEL = "claude-sonnet-4-5"
"""An unknown name on loopback would be taken for a local model, which gets no folds while it can do without."""


def in_opencode(version, home, model):
    host = Opencode(version, home, model)
    host.use_model("mock", MODEL, limit={"context": WINDOW, "output": 8000})
    host.execute(WORKER, "install")
    for number in range(FILES):
        host.write(f"file{number}.txt", LINES)
    return host, [host.read(f"file{number}.txt") for number in range(FILES)]


def in_pi(_, home, model):
    host = Pi(home, model)
    host.use_model(MODEL, contextWindow=WINDOW)
    host.cli("install", "pi")
    return host, [host.read(f"file{number}.txt", LINES) for number in range(FILES)]


@pytest.mark.parametrize(("start", "version"), [(in_opencode, FIRST), (in_opencode, SECOND), (in_pi, "")])
def test_with_default_settings_a_deep_cut_takes_the_place_of_the_summary(start, version, scratch_home):
    with ScriptedModel() as model:
        host, reads = start(version, scratch_home, model)
        requests = host.run("Read the files.", counting_everything([*reads, recall("file1.txt 700"), Say("Done.")]))

    sizes = list(map(tokens_in, requests))
    cut_at = next(at for at in range(1, len(sizes)) if sizes[at] < sizes[at - 1])
    assert not model.asides and sizes[cut_at] < sizes[cut_at - 1] / 2 and len(results(requests[cut_at])) < cut_at / 2
    assert results(requests[cut_at + 1])[:-1] == results(requests[cut_at])
    assert "file1.txt says that line 700" in results(requests[-1])[-1]


def test_in_claude_code_a_folded_file_that_is_read_again_is_sent_and_can_be_edited(scratch_home):
    with Recorder() as model:
        claude = Claude(scratch_home, model)
        path, old = claude.project / "file1.log", "line 200 is as plain"
        edit = Say(calls=[("Edit", {"file_path": str(path), "old_string": old, "new_string": "line 200 is edited"})])
        script = [*claude.reads(range(14)), claude.read(path.name), edit, Say("Done.")]
        *_, folded, read_again, _ = claude.run("Read the files.", script, "--allowedTools", "Edit")

    assert f"file1 says that {old}" not in "".join(results(folded))
    assert f"file1 says that {old}" in results(read_again)[-1] and "line 200 is edited" in path.read_text()


@pytest.mark.parametrize(
    "reply", ["Wasted call \u2014 file unchanged since your last Read.", "File unchanged since last read."]
)
def test_a_client_that_answers_a_second_read_with_unchanged_still_sends_the_text(reply):
    """The Claude Code that we test reads the file again, so this stands in for the versions that do not."""
    messages, tools = [{"role": "user", "content": "Read the files."}], [{"name": "mcp__jev__jev_recall"}]
    with ScriptedModel() as model, serve(model.url, JEV_CONTEXT_LIMIT="30000") as url:
        for step, number in enumerate([*range(12), 1]):
            lines = (f"{line}\tfile{number} says that line {line} is plain\n" for line in range(400))
            use = {
                "type": "tool_use",
                "id": f"toolu_{step}",
                "name": "Read",
                "input": {"file_path": f"/p/{number}.log"},
            }
            result = {
                "type": "tool_result",
                "tool_use_id": use["id"],
                "content": "".join(lines) if step < 12 else reply,
            }
            messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
            body = {"model": MODEL, "messages": messages, "tools": tools}
            httpx.post(f"{url}/v1/messages", json=body, trust_env=False, timeout=30).raise_for_status()

    before, after = ("file1 says that line 200" in "".join(results(each)) for each in model.requests[-2:])
    assert (before, after) == (False, True)
