import base64
import json
import re
import shlex
import time

import pytest

from bridge.hosts.session_files import read_session_file
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say
from tests.doubles.server import Response
from tests.e2e.claude_code import PROGRAM, SUMMARY, blocks_in, claude_code
from tests.e2e.claude_code_scripts import (
    MARKER,
    RECALL,
    bash,
    compact_after,
    is_pruned,
    is_summarised,
    long_task,
    read,
    recall_first_cut,
    results_in,
    status,
)
from tests.paths import ROOT, WORKER
from tests.plugin_shim.driver import wait_until

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def claude(scratch_home, tmp_path):
    with claude_code(scratch_home, tmp_path / "project") as claude:
        yield claude


def test_compact_cuts_old_results_and_leaves_all_else_verbatim(claude):
    claude.env["JEV_FOLD"] = "0"
    before, after, told = compact_after(claude, long_task(claude))

    assert is_pruned(after)
    assert not claude.model.asides
    assert results_in(after)[-1] == results_in(before)[-1]
    assert blocks_in(after, "tool_use") == blocks_in(before, "tool_use")
    assert blocks_in(after, "text")[: len(blocks_in(before, "text"))] == blocks_in(before, "text")
    assert len(status(claude)["cuts"]) == sum(bool(MARKER.search(text)) for text in results_in(after))
    [toast] = told
    assert re.fullmatch(r"Cut \d old results \([\d,]+ tokens\)\. /jev-cuts shows them\.", toast)


def test_resumed_session_sends_the_same_cuts_and_recall_returns_the_original(claude):
    before, after, _ = compact_after(claude, long_task(claude))
    cut = next(at for at, text in enumerate(results_in(after)) if MARKER.search(text))

    claude.model.script = [recall_first_cut]
    claude.run("What did it say?")

    *history, recalled = results_in(claude.model.requests[-1])
    assert history == results_in(after)
    assert recalled == results_in(before)[cut]


def test_fork_recalls_by_words_what_its_parent_cut(claude):
    compact_after(claude, long_task(claude))
    claude.options.append("--fork-session")
    claude.model.script = [Say("", [(RECALL, {"query": "217:"})])]

    claude.run("Find it.")

    assert all(f"{name}.log line 217: naïve 🙂" in results_in(claude.model.requests[-1])[-1] for name in "ab")


def test_automatic_compaction_prunes_in_mid_turn(claude):
    claude.model.script = long_task(claude)
    claude.model.script[-2].prompt_tokens = 990_000

    claude.run("Look around.")

    assert is_pruned(claude.model.requests[-1])
    assert not claude.model.asides


def test_request_refused_as_too_long_is_sent_again_pruned(claude):
    error = {"type": "invalid_request_error", "message": "prompt is too long: 1000001 tokens > 1000000 maximum"}
    claude.model.script = long_task(claude)
    claude.model.script.insert(-1, lambda _: Response(400, {"type": "error", "error": error}))

    claude.run("Look around.")

    assert is_pruned(claude.model.requests[-1])


def test_subagent_is_compacted_and_recalls_on_its_own(claude):
    *steps, done = long_task(claude)
    steps[-1].prompt_tokens = 990_000
    task = {"description": "Look", "prompt": "Look around.", "run_in_background": False}
    claude.model.script = [Say("", [("Agent", task)]), *steps, recall_first_cut, done]

    claude.run("Delegate.")

    *_, whole, pruned, recalled, _ = claude.model.requests
    assert is_pruned(pruned)
    assert results_in(recalled)[-1] in results_in(whole)


def test_summary_runs_and_no_cut_is_claimed_when_too_little_can_be_freed(claude):
    script = long_task(claude)
    script[0].text = "A long explanation. " * 10_000
    claude.env["JEV_FOLD"] = "0"

    _, after, told = compact_after(claude, script)

    assert is_summarised(after)
    report = status(claude)
    assert (report["cuts"], report["commits"], report["hidden"], told) == ([], 0, 0, [])
    assert report["report"].startswith("left alone")


def test_a_later_compact_summarises_once_nothing_is_left_to_cut(claude):
    claude.env["JEV_MODE"] = "eager"
    with JevDouble() as jev:
        claude.env |= jev.env
        claude.model.script = long_task(claude)
        claude.run("Look around.", *["/compact", "Go on."] * 3)

    *_, first, _, last = claude.model.requests
    assert is_pruned(first)
    assert is_summarised(last)


def test_compact_with_instructions_gets_the_summary_that_it_asks_for(claude):
    claude.model.script = long_task(claude)

    claude.run("Look around.", "/compact keep the file names", "Go on.")

    assert is_summarised(claude.model.requests[-1])


@pytest.mark.parametrize(
    ("program", "problem"),
    [(None, "ENOENT"), ("exit 3", "it exited"), ("echo no frame", "JSON"), ("exec sleep 600", "in time")],
)
def test_turns_and_the_summary_go_on_with_one_warning_when_the_worker_is_dead(claude, tmp_path, program, problem):
    worker = tmp_path / "worker"
    if program:
        worker.write_text(f"#!/bin/sh\nread hello\n{program}\n")
        worker.chmod(0o700)
    claude.env["JEV_WORKER"] = str(worker)

    _, after, told = compact_after(claude, long_task(claude))

    assert is_summarised(after)
    (warning,) = told
    assert problem in warning
    assert "JEV_WORKER" in warning


def test_nothing_is_cut_when_the_originals_cannot_be_archived(claude):
    (claude.home / ".local/state/jev-compaction/ledger.sqlite").mkdir(parents=True)
    claude.env["XDG_STATE_HOME"] = str(claude.home / ".local/state")

    _, after, told = compact_after(claude, long_task(claude))

    assert is_summarised(after)
    assert "ledger.sqlite cannot be used" in told[0]


def test_disabled_plugin_starts_no_worker_and_offers_no_tool(claude):
    claude.env["JEV_COMPACTION_DISABLED"] = "yes"

    _, after, _ = compact_after(claude, long_task(claude))

    assert is_summarised(after)
    assert RECALL not in [tool["name"] for tool in after["tools"]]
    assert not list(claude.home.rglob("activity.sqlite"))


def test_slow_jev_is_waited_for_and_its_verdicts_stand(claude):
    def score(question):
        return (0.9, 0.9) if "b.log" in question else (0.1, 0.1)

    with JevDouble(score, interfere=lambda _: jev.closing.wait(5) and None) as jev:
        claude.env |= jev.env | {"JEV_MODE": "eager"}
        before, after, _ = compact_after(claude, long_task(claude))

    assert [text in results_in(after) for text in results_in(before)[:2]] == [False, True]


def test_cut_keeps_nested_rules_a_parallel_result_and_images(claude):
    big, small, beside_image = read(claude, "sub/a.log", 900), read(claude, "b.log", 2), read(claude, "c.log", 100)
    (claude.project / "sub" / "CLAUDE.md").write_text("Indent with tabs.")
    (claude.project / "dot.png").write_bytes(base64.b64decode(PIXEL))
    image = "Read", {"file_path": str(claude.project / "dot.png")}
    script = [Say("", [big, small]), Say("", [image, beside_image]), Say("", [read(claude, "d.log", 3)]), Say("Done.")]

    before, after, _ = compact_after(claude, script)

    assert MARKER.search(results_in(after)[0])
    assert results_in(after)[1:] == results_in(before)[1:]
    assert json.dumps(after).count("Indent with tabs.") == 1
    assert json.dumps(after).count('"type": "image"') == 1


@pytest.mark.parametrize(("model", "all_stay"), [("claude-opus-5-6", False), ("claude-opus-4-6", True)])
def test_thinking_after_a_cut_is_left_out_only_for_models_that_bind_it(claude, model, all_stay):
    claude.options += ["--model", model]
    script = long_task(claude)
    for number, say in enumerate(script):
        say.thinking, say.signature = f"Thought {number}.", f"signature-{number}"

    _, after, _ = compact_after(claude, script)

    first_cut = next(at for at, text in enumerate(results_in(after)) if MARKER.search(text))
    expected = [f"Thought {number}." for number in range(5 if all_stay else first_cut + 1)]
    assert [block["thinking"] for block in blocks_in(after, "thinking")] == expected


def test_history_larger_than_one_send_reaches_the_worker(claude):
    script = long_task(claude)
    script[0].text = "🙂" * 1_100_000
    for say in script:
        say.prompt_tokens = 1000
    claude.env["JEV_PRESERVE_RECENT"] = "1000"

    compact_after(claude, script)

    assert status(claude)["tokens"] > 1_100_000


def test_repetitive_output_is_shaped_on_arrival_and_recalled_in_full(claude):
    output = "\n".join(f"test_{number} PASSED" for number in range(500))
    claude.env["JEV_SHAPE"] = "1"
    claude.model.script = [Say("", [bash("seq -f 'test_%g PASSED' 0 499")]), recall_first_cut, Say("Done.")]

    claude.run("Run the tests.")
    claude.run("Go on.")

    shaped, recalled = results_in(claude.model.requests[-1])
    assert results_in(claude.model.requests[1]) == [shaped]
    assert len(shaped) < len(output) / 10
    assert recalled == output


def test_result_too_large_for_one_answer_is_recalled_in_pages(claude):
    def recall(page):
        return lambda request: Say("", [(RECALL, {"query": f"{MARKER.search(results_in(request)[0])[1]}:{page}"})])

    script = [Say("", [read(claude, "a.log", 1700)]), Say("", [read(claude, "d.log", 3)]), Say("Done.")]
    before, _, _ = compact_after(claude, script)
    claude.model.script = [recall(1), recall(2)]

    claude.run("What did it say?")

    pages = [page.rpartition("\n[jev: page")[0] for page in results_in(claude.model.requests[-1])[2:]]
    assert "".join(pages) == results_in(before)[0]


def test_own_transcript_counts_each_call_once_after_a_cut_and_a_summary(claude):
    claude.model.script = long_task(claude)
    claude.run("Look around.", "/compact", "Go on.", "/compact in brief", "And on.")

    first, second = read_session_file(claude.transcript)[1].stretches

    assert [call.result for message in first for call in message.calls] == results_in(claude.model.requests[4])
    said = [text for message in first + second for text in message.texts]
    assert (said.count("Look around."), said.count("Step 1."), said.count("Done.")) == (1, 1, 1)
    assert SUMMARY in second[0].texts[0]


def test_copy_written_by_prune_can_be_resumed(claude, tmp_path):
    claude.model.script = long_task(claude)
    claude.run("Look around.")
    with JevDouble() as jev:
        claude.env |= jev.env | {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": "0"}
        claude.command(WORKER, "prune", claude.transcript, "--output", tmp_path / "pruned.jsonl")
    (tmp_path / "pruned.jsonl").replace(claude.transcript)

    claude.run("Go on.")

    assert ["[jev: " in text for text in results_in(claude.model.requests[-1])] == [True, True, True, False]


def test_installed_plugin_prunes_with_no_setting_and_uninstall_takes_it_away(claude):
    claude.options = []
    del claude.env["JEV_WORKER"], claude.env["JEV_PROVIDER"]
    claude.command(WORKER, "install", "claude-code", "--plugin-only")

    _, after, _ = compact_after(claude, long_task(claude))
    claude.command(WORKER, "uninstall", "claude-code")

    assert is_pruned(after)
    assert not list((claude.home / ".claude" / "skills").iterdir())


def test_plugin_installs_from_the_repository_and_finds_the_worker_on_path(claude):
    claude.options = []
    del claude.env["JEV_WORKER"]
    claude.env["PATH"] += f":{WORKER.parent}"
    (claude.project / "msgspec.py").write_text("raise SystemExit('the project was imported')")
    claude.env["PYTHONPATH"] = str(claude.project)
    claude.command(PROGRAM, "plugin", "install", "jev-compaction", "--marketplace", ROOT)

    _, after, _ = compact_after(claude, long_task(claude))

    assert is_pruned(after)


def test_the_worker_is_told_the_real_size_of_the_context(claude, tmp_path):
    worker = tmp_path / "worker"
    worker.write_text(f'#!/bin/sh\ntee -a "$0.frames" | {shlex.quote(str(WORKER))} "$@"\n')
    worker.chmod(0o700)
    claude.env["JEV_WORKER"] = str(worker)
    script = long_task(claude)
    script[-1].prompt_tokens = 123_000

    _, after, _ = compact_after(claude, script)

    frames = map(json.loads, worker.with_suffix(".frames").read_text().splitlines())
    [used] = [frame["used"] for frame in frames if frame["type"] == "prune"]
    assert is_pruned(after) and 123_000 <= used < 124_000


def test_a_compaction_folds_old_steps_and_cuts_an_old_report_and_recall_finds_both(claude):
    task = {
        "description": "Looking",
        "prompt": "Report.",
        "subagent_type": "general-purpose",
        "run_in_background": True,
    }
    own = [Say("", [("Agent", task)]), Say("Started."), Say("Noted.")]

    def either(_):
        if "x-claude-code-agent-id" not in claude.model.received[-1].headers:
            return own.pop(0)
        wait_until(lambda: len(own) == 1)
        time.sleep(0.5)  # The report is to come after the turn, as a message of its own.
        return Say("".join(f"Finding {number} is that all is well.\n" for number in range(1500)))

    claude.model.script = [either] * 4
    claude.run("Have it looked at.")
    claude.model.script = [*(Say("", [read(claude, f"{number}.log")]) for number in range(16)), Say("Done.")]
    told = claude.run("Look around.", "/jev-cut", "/compact", "Go on.")
    *_, before, after = claude.model.requests
    [report] = (text for text in map(str, after["messages"]) if "<task-id>" in text)
    assert not claude.model.asides and len(results_in(after)) < len(results_in(before)) / 2
    assert "Run /compact" in json.dumps(told) and "NOT USER INPUT" in report and "Finding 700" not in report

    queries = [re.search(r'jev_recall "(\w+)"', report)[1], "1.log line 217"]
    claude.model.script = [Say("", [(RECALL, {"query": query}) for query in queries])]
    claude.run("What did they say?")
    *_, of_report, of_read = results_in(claude.model.requests[-1])
    assert "Finding 700" in of_report and "1.log line 217: na" in of_read
