"""Replies for the scripted model in Claude Code, and ways to look at the requests that follow."""

import json
import re

from tests.doubles.model import Say
from tests.e2e.claude_code import SUMMARY, blocks_in
from tests.paths import WORKER

RECALL = "mcp__jev-compaction__jev_recall"
MARKER = re.compile(r'\[jev: this call ran; .* jev_recall "(\w+)" restores them\]')


def read(claude, name, lines=400):
    path = claude.project / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{name} line {number}: naïve 🙂 filler words\n" for number in range(lines)), "utf-8")
    return "Read", {"file_path": str(path)}


def bash(command):
    return "Bash", {"command": command}


def long_task(claude):
    """Three large results that nothing uses, then a small one that is pinned."""
    reads = [read(claude, f"{name}.log") for name in "abc"]
    steps = [Say(f"Step {number}.", [call]) for number, call in enumerate(reads)]
    return [*steps, Say("", [read(claude, "d.log", 3)]), Say("Done.")]


def results_in(request):
    """In the order of the calls."""
    texts = {block["tool_use_id"]: block["content"] for block in blocks_in(request, "tool_result")}
    contents = [texts[use["id"]] for use in blocks_in(request, "tool_use")]
    return [each if isinstance(each, str) else "".join(block.get("text", "") for block in each) for each in contents]


def recall_first_cut(request):
    return Say("", [(RECALL, {"query": MARKER.search("\n".join(results_in(request)))[1]})])


def is_pruned(request):
    return any(map(MARKER.search, results_in(request))) and SUMMARY not in json.dumps(request)


def is_summarised(request):
    return SUMMARY in json.dumps(request) and not any(map(MARKER.search, results_in(request)))


def status(claude):
    return json.loads(claude.command(WORKER, "status", claude.session, "--json"))


def notices(events):
    return [event["text"] for event in events if event.get("subtype") == "ui_log"]


def compact_after(claude, script):
    """The last request before /compact, the first one after it, and what the user was told."""
    claude.model.script = script
    events = claude.run("Look around.", "/compact", "Go on.")
    *_, before, after = claude.model.requests
    return before, after, notices(events)
