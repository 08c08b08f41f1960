"""What the user and the scripted model say in the bundled session. The tools really run, so the edits quote real lines.

It is written against the commit in `REVISION`.
"""

from tests.doubles.model import Say

REVISION = "7f61782"


def read(path, text="", **span):
    return Say(text, [("read", {"filePath": path, **span})])


def grep(pattern, text="", include="*.py"):
    return Say(text, [("grep", {"pattern": pattern, "include": include})])


def bash(command, description, text=""):
    return Say(text, [("bash", {"command": command, "description": description})])


def edit(path, old, new, text=""):
    return Say(text, [("edit", {"filePath": path, "oldString": old, "newString": new})])


def write(path, content, text=""):
    return Say(text, [("write", {"filePath": path, "content": content})])


def todo(items, done):
    states = ["completed"] * done + ["in_progress"] + ["pending"] * len(items)
    todos = [{"content": item, "status": states[at], "priority": "medium"} for at, item in enumerate(items)]
    return Say("", [("todowrite", {"todos": todos})])


TOUR = [
    bash("git ls-files | xargs wc -l", "List the files with their sizes", "I'll start with the layout."),
    read("pyproject.toml"),
    read("plugin_shim/jev-compaction.ts", "A request enters through the shim, so that comes first."),
    read("bridge/frames.py"),
    read("bridge/worker.py"),
    read("bridge/mirrors.py"),
    read("bridge/hosts/opencode.py"),
    read("jev_transform/engine.py", "The worker hands each request to the engine."),
    read("jev_transform/passes.py"),
    read("jev_transform/timing.py"),
    read("jev_transform/session.py"),
    read("jev_transform/signals.py"),
    grep("LedgerError", "Now the failure paths."),
    read("jev_transform/ledger.py"),
    read("jev_transform/database.py"),
    grep("raise LeftAlone"),
    Say(
        "The shim sends the messages that changed in a `prune` frame. `Worker._prune` brings its `Mirror` up to date "
        "and calls `Engine.step`, which applies the ledger and then either commits new cuts or raises `LeftAlone` "
        "with a reason. If the ledger cannot be written, `_commit` warns and makes no cut. If the worker dies, the "
        "shim applies the edits that it last had and restarts it with back-off."
    ),
]

LOG_TESTS = """import json

from bridge.records.activity import Activity
from bridge.cli.parser import dispatch


def note(*events):
    activity = Activity()
    for session, text in events:
        activity.note_event(session, "info", text)
    activity.close()


def test_lines_shows_only_the_newest_events(capsys):
    note(("a", "first"), ("a", "second"), ("a", "third"))
    assert dispatch(["log", "--lines", "2"]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == ["second", "third"]


def test_zero_lines_shows_nothing(capsys):
    note(("a", "first"))
    assert dispatch(["log", "--lines", "0"]) == 0
    assert capsys.readouterr().out == ""


def test_session_leaves_out_other_sessions(capsys):
    note(("a", "mine"), ("b", "theirs"))
    assert dispatch(["log", "--json", "--session", "a"]) == 0
    assert [event["text"] for event in json.loads(capsys.readouterr().out)] == ["mine"]
"""
LOG_PLAN = ["Add --lines and --session to log", "Test both options", "Run ruff and mypy"]
LOG_OPTIONS = [
    read("bridge/cli/log.py", "I'll look at the command and at what it reads from."),
    read("bridge/activity.py"),
    grep("add_argument", "And at how the other commands name their options."),
    read("bridge/cli/status.py"),
    read("bridge/cli/terminal.py"),
    todo(LOG_PLAN, 0),
    edit(
        "bridge/cli/log.py",
        '    parser.add_argument("--json", action="store_true", help="print every stored event as JSON")',
        '    parser.add_argument("--lines", type=int, default=RECENT, help="how many events to show")\n'
        '    parser.add_argument("--session", help="only the events of this session")\n'
        '    parser.add_argument("--json", action="store_true", help="print every stored event as JSON")',
    ),
    edit(
        "bridge/cli/log.py",
        "    events = Activity().events()\n    if arguments.json:",
        "    events = [event for event in Activity().events() if arguments.session in (None, event.session)]\n"
        "    if arguments.json:",
    ),
    edit("bridge/cli/log.py", "    for event in events[-RECENT:]:", "    for event in events[-arguments.lines :]:"),
    read("tests/conftest.py", "The tests need a scratch state folder. There may be a fixture for that."),
    write("tests/test_log.py", LOG_TESTS),
    bash("pytest -q tests/test_log.py", "Run the new tests"),
    read("bridge/cli/log.py", "`events[-0:]` is the whole list, so `--lines 0` shows everything."),
    edit(
        "bridge/cli/log.py",
        "    for event in events[-arguments.lines :]:",
        "    for event in events[max(0, len(events) - arguments.lines) :]:",
    ),
    bash("pytest -q tests/test_log.py", "Run the tests again"),
    todo(LOG_PLAN, 2),
    bash("ruff check . && mypy", "Lint and type-check"),
    todo(LOG_PLAN, 3),
    Say("`log` now takes `--lines N` and `--session ID`. The three new tests pass, and ruff and mypy are clean."),
]

CLIENT_TESTS = """import pytest

from jev_transform.errors import JudgeError
from jev_transform.judges.jev.client import RETRIES, Client
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.judges.jev.wire import Body, questions_about
from jev_transform.config.settings import parse_settings
from tests.doubles.jev import JevDouble
from tests.doubles.server import Response

pytestmark = pytest.mark.anyio


async def requests_made_against(status):
    with JevDouble(interfere=lambda received: Response(status, {}, {"Retry-After": "0"})) as jev:
        client = Client(choose_endpoint(parse_settings(jev.env)[0]), 5000)
        with pytest.raises(JudgeError):
            await client.ask(Body("jev-latest", "state", questions_about(0, "Call c0")))
        await client.aclose()
    return len(jev.received)


@pytest.mark.parametrize("status", [408, 429, 500, 503])
async def test_a_passing_failure_is_tried_again(status):
    assert await requests_made_against(status) == RETRIES + 1


@pytest.mark.parametrize("status", [400, 401, 402, 501])
async def test_a_lasting_failure_is_not_tried_again(status):
    assert await requests_made_against(status) == 1
"""
RETRIES = [
    grep("Busy|RETRIES", "I'll find where retries are decided."),
    read("jev_transform/judges/jev/client.py"),
    read("jev_transform/judges/jev/refusals.py"),
    read("jev_transform/judges/jev/judge.py"),
    read("jev_transform/judges/jev/batches.py"),
    read("jev_transform/judges/jev/providers.py"),
    read("jev_transform/judges/jev/wire.py"),
    read("tests/doubles/jev.py", "Every status from 500 up counts as busy. I'll reproduce that with the double."),
    read("tests/doubles/server.py"),
    read("jev_transform/settings.py"),
    write("tests/test_client.py", CLIENT_TESTS),
    bash("pytest -q tests/test_client.py", "Reproduce the needless retries"),
    edit(
        "jev_transform/judges/jev/refusals.py",
        "    if status in (408, 429) or status >= 500:\n"
        '        return Busy(f"{name} is busy or down ({status}).", _retry_after(headers))',
        "    if status == 501:\n"
        '        return JudgeError(f"{name} does not implement System One (501). Check JEV_BASE_URL.")\n'
        "    if status in (408, 429) or status >= 500:\n"
        '        return Busy(f"{name} is busy or down ({status}).", _retry_after(headers))',
        "Reproduced: a 501 is sent three times. It will not go away by waiting, so it gets its own refusal.",
    ),
    bash("pytest -q tests/test_client.py", "Run the client's tests"),
    bash("ruff check . && ruff format --check .", "Lint"),
    Say(
        "A 501 now fails at once and points at `JEV_BASE_URL`. 408, 429 and the other 5xx are still tried three times."
    ),
]

FORGET_COMMAND = '''"""Delete what is stored about a session. Its next request is sent whole."""

import argparse

from bridge.records.activity import Activity
from bridge.cli.terminal import say
from jev_transform.errors import InputError
from jev_transform.store.ledger import Ledger, ledger_path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", help="a session's id")


def run(arguments: argparse.Namespace) -> int:
    ledger = Ledger(ledger_path())
    if not ledger.knows(arguments.session):
        raise InputError(f"No session {arguments.session} has been seen.")
    ledger.forget(arguments.session)
    Activity().forget(arguments.session)
    say(f"Forgot {arguments.session}.")
    return 0
'''
FORGET_TESTS = """from bridge.cli.parser import dispatch
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger, ledger_path


def test_only_the_named_session_loses_its_cuts():
    ledger, cut = Ledger(ledger_path()), CutRecord("key", Action.REMOVE, "", "read", 900, "stale")
    ledger.commit("a", [cut])
    ledger.commit("b", [cut])
    assert dispatch(["forget", "a"]) == 0
    assert (ledger.cuts("a"), ledger.cuts("b")) == ({}, {"key": cut})


def test_an_unknown_session_is_a_failure(capsys):
    assert dispatch(["forget", "nobody"]) == 1
    assert "nobody" in capsys.readouterr().err
"""
FORGET = [
    grep("forget", "The worker already forgets deleted sessions, so the pieces should exist.", "*.{py,ts}"),
    read("jev_transform/ledger.py", offset=50, limit=80),
    read("bridge/cli/parser.py"),
    read("bridge/cli/refresh.py"),
    read("jev_transform/cuts.py"),
    write("bridge/cli/forget.py", FORGET_COMMAND),
    write("tests/test_forget.py", FORGET_TESTS),
    bash("pytest -q --tb=no tests/test_forget.py", "Run the new tests"),
    edit(
        "bridge/cli/parser.py",
        'COMMANDS = ("prune", "install", "uninstall", "status", "log", "on", "off", "refresh")',
        'COMMANDS = ("prune", "install", "uninstall", "status", "log", "on", "off", "refresh", "forget")',
        "The command is not in the parser's list yet.",
    ),
    bash("pytest -v --no-header", "Run every test"),
    bash("ruff check . && ruff format --check . && mypy", "Lint and type-check"),
    bash("git status --short && git diff", "Review the changes"),
    Say("`jev-compaction forget SESSION` deletes that session's cuts and activity. All 13 tests pass."),
]

TURNS = {
    "How does a request get from opencode to the engine and back, and what happens when a part of it fails?": TOUR,
    "Give the log command a --lines option and a --session filter, with tests.": LOG_OPTIONS,
    "A self-hosted judge answers 501 and we keep retrying it. Find out why and fix it.": RETRIES,
    "Last one: add a forget command that deletes what we store about a session. Then run everything.": FORGET,
}
