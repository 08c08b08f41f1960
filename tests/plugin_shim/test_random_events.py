"""Random mishaps in random sessions. The driver checks the rules at every request."""

import copy
import itertools
import sqlite3
from contextlib import closing, nullcontext

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from jev_transform.service.switches import Switches
from tests.bridge.spoiling import EFFORT, FUZZ
from tests.doubles.server import Response
from tests.plugin_shim.driver import MODEL
from tests.plugin_shim.messages import SECRET, chat, command, forked, output, part, prompt, reply, tool
from tests.plugin_shim.rules import MARKER, results

PROGRESS = "".join(f"   Compiling crate{number} v1.0 ({SECRET})\n" for number in range(150))
PARTS = {
    "read": lambda n: tool("read", {"filePath": f"src/{n}.py"}, output(n)),
    "untimed read": lambda n: tool("read", {"filePath": "same.py"}, output("same"), time={}),
    "search": lambda n: tool("grep", {"pattern": f"name{n}"}, output(n, 60)),
    "command": lambda n: tool("bash", {"command": f"./job{n}"}, "é😀\u2028\ud83d" * 30 * n + output(n)),
    "build": lambda n: tool("bash", {"command": "cargo build"}, PROGRESS),
    "edit": lambda n: tool("edit", {"filePath": f"src/{n}.py", "oldString": "a", "newString": "b"}, "Done."),
    "error": lambda n: tool("bash", {"command": f"./job{n}"}, output(n), status="error"),
    "running": lambda n: tool("bash", {"command": "sleep 9"}, "", status="running"),
    "image": lambda n: tool("read", {"filePath": f"{n}.png"}, "Image read", attachments=[{"type": "file"}]),
    "text": lambda n: part("text", text=f"Now step {n}."),
    "reasoning": lambda n: part("reasoning", text="Hmm.", metadata={"signature": n}),
    "unknown": lambda n: part("hologram", depth=n),
}
STEPS = st.lists(st.lists(st.tuples(st.sampled_from(list(PARTS)), st.integers(0, 3)), max_size=3), max_size=12)
CHANGES = ["none", "none", "none", "undo", "fork", "summary", "another plugin"]
WORKER_FAULTS = ["dies before a commit", "dies during a commit", "dies after a commit", "writes half a frame"]
MISHAPS = ["none", "restart", "kill", "locked ledger", "jev fails", *WORKER_FAULTS]
SCORES = [(1, 1), (0.9, 0.1), (0.1, 0.1)]
EVENTS = st.tuples(*map(st.sampled_from, [CHANGES, MISHAPS, SCORES]), STEPS, st.integers(1, 20), st.booleans())


def built(steps):
    return [reply(*(PARTS[kind](number) for kind, number in step)) if step else prompt("Go on.") for step in steps]


def changed(history, change, size):
    if change == "undo":
        return history[: max(1, len(history) - size)]
    if change == "summary":
        return [prompt("What did we do so far?"), *chat(1), *history[-size:]]
    if change == "another plugin":
        history = copy.deepcopy(history)
        history[size % len(history)]["parts"].insert(0, PARTS["command"](0))
    return forked(history) if change == "fork" else history


def bring_about(mishap, host, jev):
    """Returns what is to be closed after the request."""
    host.wait_out_back_off()
    host.arm(mishap)
    jev.interfere = lambda _: Response(400, {}) if mishap == "jev fails" else None
    if mishap == "restart":
        host.restart()
    if mishap == "kill":
        host.kill_worker()
    if mishap != "locked ledger":
        return nullcontext()
    db = sqlite3.connect(host.ledger)
    db.execute("BEGIN EXCLUSIVE")
    return closing(db)


@pytest.mark.parametrize("shape", ["0", "1"])
@pytest.mark.parametrize("mode", ["careful", "eager"])
def test_the_rules_hold_through_any_sequence_of_events(start, jev, mode, shape):
    env = {"JEV_MODE": mode, "JEV_SHAPE": shape, "JEV_COMPACTION_THRESHOLD": "2000"}
    host = start(env, faulty=True, model={**MODEL, "limit": {"context": 70_000, "output": 8000}})
    names = map(str, itertools.count())

    @settings(FUZZ, max_examples=2 * EFFORT, phases=[Phase.generate])
    @given(STEPS, st.lists(EVENTS, min_size=5, max_size=8))
    def check(first, events):
        session, history = next(names), [prompt(), *(command("same") for _ in range(4)), *built(first), *chat()]
        host.request(history, session)
        for change, mishap, scores, steps, size, refresh in events:
            session = next(names) if change == "fork" else session
            history = changed(history, change, size) + built(steps)
            jev.score = lambda _, scores=scores: scores
            if refresh:
                Switches(None).ask_refresh(session)
            with bring_about(mishap, host, jev):
                host.request(history, session)
        with bring_about("none", host, jev):
            host.request(history, session)
            sent = host.request(history, session)
        for name, text in results(sent).items():
            if marker := MARKER.search(text or ""):
                recalled = host.recall(marker["id"], session)
                whole = results(history)[name].replace("\ud83d", "\ufffd")
                assert whole == (recalled if isinstance(recalled, str) else recalled["output"])

    check()
    assert any("Cut " in toast["message"] for toast in host.toasts)
    assert not [warning for warning in host.warnings if "Unexpected" in warning or "could not be pruned" in warning]
