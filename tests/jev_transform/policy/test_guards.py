import random

import pytest
from msgspec.structs import replace

from jev_transform.request import Trigger
from jev_transform.transcript.messages import Kind, Status, Usage
from tests.jev_transform.builders import HOUR_MS, FixedJudge, Talk, edit, filler, read, run, tool


def careful(prompt="Do the work.", **settings):
    """With a judge that wants everything gone."""
    return Talk(prompt, judge=FixedJudge((0, 0)), compaction_threshold=0, **settings)


def much_later(talk):
    """Several turns on, with a log that is cut to show that a pass was made."""
    log = talk.step(run("make build"))
    for _ in range(6):
        talk.idle(10)
        talk.user()
    talk.force()
    assert talk.is_truncated(log)


def test_only_read_of_the_file_being_edited_survives_low_scores():
    rng = random.Random(1)
    talk = Talk(judge=FixedJudge(lambda call: (rng.uniform(0.08, 0.28), rng.uniform(0.08, 0.28))))
    source = talk.step(read("/repo/app.py", filler(10_000)))
    logs = [talk.step(run(f"job {number}")) for number in range(19)]
    talk.step(edit("/repo/app.py"))
    talk.idle(5)
    talk.request(HOUR_MS)
    assert talk.is_whole(source)
    assert all(map(talk.is_truncated, logs))


@pytest.mark.parametrize("command", ["cat src/app.py", "sed -n '1,900p' src/app.py", "Get-Content src\\app.py"])
def test_file_shown_by_a_command_is_a_read_of_that_file(command):
    talk = careful()
    shown, other = talk.step(run(command, filler(10_000))), talk.step(run("make", filler(10_000)))
    for _ in range(2):
        talk.idle(9)
        talk.step(edit("/repo/src/app.py"))
        talk.force()
        assert talk.is_whole(shown)
    assert talk.is_truncated(other)


def test_command_beside_its_narration_keeps_its_call_and_gets_a_marker():
    talk = careful()
    opened = talk.step(run("gh pr create"), text="Opened the pull request.")
    much_later(talk)
    assert talk.is_truncated(opened)


def test_a_call_that_the_judge_would_remove_still_leaves_a_marker():
    talk = careful()
    search = talk.step(tool("grep", Kind.SEARCH, pattern="a"))
    much_later(talk)
    assert talk.is_truncated(search)


PROTECTED = {
    "spec": read("/repo/SPEC.md"),
    "spec shown by cat": run("cat SPEC.md"),
    "rules": read("/repo/sub/AGENTS.md"),
    "rule folder": read("/repo/.cursor/rules/style.mdc"),
    "skill tool": tool("skill", Kind.SKILL),
    "skill file": run("cat ~/skills/pdf/SKILL.md"),
    "embedded rules": replace(read("/repo/a.py"), carries_rules=True),
    "subagent": tool("task", Kind.SUBAGENT),
    "answer": tool("question", Kind.QUESTION),
    "to-do list": tool("todowrite", Kind.TODO, todos=[]),
    "failure": run("pytest -x", status=Status.FAILED),
}


@pytest.mark.parametrize("name", PROTECTED)
def test_protected_result_stays_through_sixty_steps_that_never_quote_it(name):
    talk = careful("Implement SPEC.md.")
    kept = talk.step(PROTECTED[name])
    much_later(talk)
    assert talk.is_whole(kept)


@pytest.mark.parametrize("name", sorted(PROTECTED.keys() - {"subagent"}))
def test_protected_result_stays_when_the_context_is_full(name):
    talk = careful("Implement SPEC.md.")
    kept, log = talk.step(PROTECTED[name]), talk.step(run("make", filler(20_000)))
    talk.idle(20)
    talk.request(trigger=Trigger.FULL)
    assert talk.is_whole(kept)
    assert talk.is_truncated(log)


@pytest.mark.parametrize("name", ["spec", "rules", "skill tool", "to-do list"])
def test_only_the_newest_copy_is_protected(name):
    talk = careful("Implement SPEC.md.")
    older, newer = talk.step(PROTECTED[name]), talk.step(PROTECTED[name])
    much_later(talk)
    assert not talk.is_whole(older)
    assert talk.is_whole(newer)


PARTS = [{"offset": 40, "limit": 200}, {"offset": "40"}, {"offset": 40.0}, {"offset": "end"}, {"start_line": 40}]


@pytest.mark.parametrize(
    "second", [read("/repo/SPEC.md", "Unchanged."), *(read("/repo/SPEC.md", **part) for part in PARTS)]
)
def test_stub_or_partial_read_does_not_replace_a_spec(second):
    talk = careful("Implement SPEC.md.")
    spec = talk.step(read("/repo/SPEC.md"))
    talk.step(second)
    much_later(talk)
    assert talk.is_whole(spec)


def test_document_that_is_only_listed_in_an_index_is_not_protected():
    talk = careful("The index: " + " ".join(f"page{number}.md" for number in range(30)))
    page = talk.step(read("/repo/page3.md"))
    much_later(talk)
    assert not talk.is_whole(page)


def test_failure_may_go_once_the_command_has_succeeded():
    talk = careful()
    failure = talk.step(run("cd app && pytest tests -x", status=Status.FAILED))
    talk.step(run("pytest tests", "3 passed"))
    much_later(talk)
    assert talk.is_truncated(failure)


@pytest.mark.parametrize("mode", ["careful", "room", "eager"])
def test_jev_protect_holds_in_every_mode(mode):
    talk = careful(mode=mode, protect="GitHub_*, docs/*.txt ,notes/", context_limit=30_000)
    kept = [talk.step(call) for call in (tool("github_issue", Kind.OTHER), read("/r/docs/a.txt"), read("notes/b.py"))]
    log = talk.step(run("make", filler(12_000)))
    talk.idle()
    talk.step(usage=Usage(prompt=29_000))
    talk.request()
    assert all(map(talk.is_whole, kept))
    assert not talk.is_whole(log)


def test_running_and_pinned_calls_are_never_touched():
    talk = careful(mode="eager")
    running, old = talk.step(run("serve", status=Status.RUNNING)), talk.step(run("make"))
    recent = [talk.step(run(f"job {number}")) for number in range(6)]
    talk.request()
    assert all(map(talk.is_whole, [running, *recent]))
    assert talk.sent(old) is None


def test_unknown_tool_is_kept_longer_than_a_command_of_the_same_size():
    talk = Talk(compaction_threshold=0)
    unknown, command = talk.step(tool("tracker_get", Kind.OTHER, filler(1500))), talk.step(run("make", filler(1500)))
    talk.idle(10)
    talk.force()
    assert talk.is_whole(unknown)
    assert talk.is_truncated(command)


def test_old_screenshot_is_counted_by_its_image_and_cut():
    talk = careful()
    shot = talk.step(replace(read("/repo/shot.png", "Image read successfully"), attachments=1), text="Looking.")
    talk.idle(10)
    assert talk.force().freed > 900
    assert "1 attached file(s) cut" in talk.sent(shot)
