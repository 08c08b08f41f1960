"""What the model needs in order to go on survives every cut, and what has ended does not."""

import json
import re

import pytest
from msgspec.structs import replace

from jev_transform.policy import reasons
from jev_transform.request import Trigger
from jev_transform.sessions.cuts import Abilities
from jev_transform.transcript.messages import Kind
from tests.jev_transform.builders import HOUR_MS, Talk, filler, read, recall, run, tool, write
from tests.jev_transform.policy.agents import FORMS, Agent, module

every_form = pytest.mark.parametrize("form", FORMS)
UNCHANGED = "File unchanged since last read. Refer to the earlier result."
WIPE = "psql -h db.internal -d shop -c 'truncate table customers, orders, refunds, invoices cascade'"
CHUNK = "Chunk ID: 4c1\nWall time: 30.0 seconds\n"


def started(form="anthropic", **options):
    agent = Agent(form, **options)
    agent.read("first")
    agent.read("second")
    return agent


def notification(name, result="All is well."):
    body = f"<task-id>{name}</task-id>\n<status>completed</status>\n<result>{result}</result>"
    return f"<task-notification>\n{body}\n</task-notification>"


STAYS = {
    "a refusal after the command's echo": (
        [("exec_command", {"cmd": WIPE}, f'exec_command failed for `bash -lc "{WIPE}"`: Rejected(rejected by user)')],
        ["truncate table", "rejected by user"],
    ),
    "a refusal with its reason": (
        [("Bash", {"command": "rm -r data"}, "The user doesn't want to proceed. They said: keep the data folder.")],
        ["rm -r data", "keep the data folder"],
    ),
    "a plan in a file": (
        [
            ("Write", {"file_path": "/home/u/plans/fox.md", "content": "1. Split the elm table.\n"}, "File created"),
            ("Edit", {"file_path": "/home/u/plans/fox.md", "old_string": "1.", "new_string": "0. Back up.\n1."}, "Ok"),
            ("ExitPlanMode", {}, "User has approved your plan. It has been saved to: /home/u/plans/fox.md"),
        ],
        ["Split the elm table", "Back up"],
    ),
    "a job": (
        [("Bash", {"command": "./reindex"}, "Command running in background with ID: b7q2.")],
        ["b7q2", "reindex"],
    ),
    "a process": (
        [("exec_command", {"cmd": "npm run dev"}, f"{CHUNK}Process running with session ID 81590\nOutput:\n")],
        ["81590", "npm run dev"],
    ),
    "a subagent": (
        [("Agent", {"description": "Audit tax", "prompt": "Go."}, "Async agent launched successfully.\nagentId: a41f")],
        ["a41f", "Audit tax"],
    ),
    "to-dos that are kept one by one": (
        [
            ("TaskCreate", {"subject": "Copy the rows"}, "Task #1 created successfully: Copy the rows"),
            ("TaskCreate", {"subject": "Drop the view"}, "Task #2 created successfully: Drop the view"),
            ("TaskUpdate", {"taskId": "1", "status": "in_progress"}, "Updated task #1 status"),
        ],
        ["Copy the rows", "Drop the view"],
    ),
    "changed files": (
        [
            ("Edit", {"file_path": "/srv/shop/prices.py", "old_string": "A = 2", "new_string": "A = 5"}, "Updated."),
            ("Bash", {"command": "cat > /srv/shop/labels.py <<'END'\nWIDTH = 40\nEND"}, ""),
        ],
        ["prices.py", "labels.py"],
    ),
    "the place": (
        [
            ("EnterWorktree", {"name": "ash"}, "Created worktree at /srv/trees/ash on branch ash-work."),
            ("Bash", {"command": "cd /srv/trees/ash/api && git switch -c fix-totals"}, "Switched."),
            ("EnterPlanMode", {}, "Entered plan mode. You should now explore."),
        ],
        ["ash-work", "/srv/trees/ash/api", "fix-totals", "plan mode"],
    ),
}


@every_form
@pytest.mark.parametrize("name", STAYS)
def test_the_state_of_the_work_is_in_every_request(form, name):
    agent, (calls, texts) = started(form), STAYS[name]
    for call in calls:
        agent.step(*call)
    assert all(text in sent for sent in agent.work_on() for text in texts)


ENDS = {
    "a job that was stopped": ("a job", ("TaskStop", {"task_id": "b7q2"}, "Stopped."), "b7q2"),
    "a process that has exited": (
        "a process",
        ("write_stdin", {"session_id": 81590}, f"{CHUNK}Process exited with code 0\nOutput:\n"),
        "81590",
    ),
    "a job whose end follows a result": (
        "a job",
        ("Bash", {"command": "ls"}, f"a b\n<system-reminder>\n{notification('b7q2')}\n</system-reminder>"),
        "b7q2",
    ),
    "a to-do that is done": (
        "to-dos that are kept one by one",
        ("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status"),
        "Copy the rows",
    ),
    "an earlier branch": ("the place", ("Bash", {"command": "git checkout main"}, "Switched."), "fix-totals"),
    "an earlier plan": (
        "a plan in a file",
        ("ExitPlanMode", {"plan": "Start again."}, "User has approved your plan."),
        "Split the elm table",
    ),
}


@pytest.mark.parametrize("name", ENDS)
def test_what_has_ended_or_been_replaced_goes(name):
    agent, (start, end, text) = started(), ENDS[name]
    for call in STAYS[start][0]:
        agent.step(*call)
    assert text in agent.last_after_work()
    agent.step(*end)
    assert text not in agent.last_after_work()


def test_a_subagent_that_has_reported_back_is_no_longer_open():
    agent = started()
    agent.step(*STAYS["a subagent"][0][0])
    assert "open job a41f" in agent.last_after_work()
    agent.turn(notification("a41f"))
    assert "open job" not in agent.last_after_work()


def stored_cut(talk):
    """Works on, and makes a deep cut in the history itself, as Pi does. Returns all the results that are left."""
    for number in range(20):
        talk.step(run(f"job {number} after {len(talk.session.records)}"))
    for each in reversed(talk.request(trigger=Trigger.DEEP).edits):
        message = talk.messages[each.message]
        stored = [replace(message, calls=(replace(message.calls[0], result=each.text),))] if each.text else []
        talk.messages[each.message : each.message + 1] = stored
    return "\n".join(call.result for message in talk.messages for call in message.calls)


def test_where_the_host_stores_cuts_a_file_that_was_read_again_stays():
    talk, text = Talk(abilities=Abilities(recall=True, stores_cuts=True)), filler(7000, "rates")
    talk.step(run("ls", "a b"))
    talk.step(read("/repo/rates.py", text))
    assert text not in stored_cut(talk)
    talk.step(read("/repo/rates.py", text))
    assert text in stored_cut(talk) and text in stored_cut(talk)


def test_a_read_that_points_at_a_cut_image_says_how_to_get_it_back():
    talk = Talk()
    talk.step(run("ls", "a b"))
    image = talk.step(replace(read("/repo/plan.png", "An image."), attachments=1))
    for number in range(200):
        talk.step(run(f"job {number}", filler(500, f"w{number}")))
    talk.request(trigger=Trigger.DEEP)
    again = talk.step(read("/repo/plan.png", UNCHANGED))
    talk.request()
    assert not talk.is_whole(image) and talk.id_of(image) in talk.sent(again)


def test_where_the_host_stores_cuts_the_state_passes_from_record_to_record():
    talk = Talk(abilities=Abilities(recall=True, stores_cuts=True))
    talk.step(run("ls", "a b"))
    talk.step(run("./serve", "Command running in background with ID: b7q2."))
    talk.step(write("/repo/made.py", "x = 1"))

    assert all("open job b7q2" in text and "made.py" in text for text in (stored_cut(talk), stored_cut(talk)))
    talk.step(tool("TaskStop", Kind.OTHER, "Stopped.", task_id="b7q2"))
    assert "open job" not in stored_cut(talk)


@every_form
@pytest.mark.parametrize("has_recall", [True, False])
def test_a_read_that_only_points_at_a_cut_text_gets_that_text_and_the_cache_holds(form, has_recall):
    agent, again = started(form, recall=has_recall), ("Read", {"file_path": "/srv/shop/second.py"}, UNCHANGED)
    rewrite = ("Write", {"file_path": "/srv/shop/second.py", "content": "new"})
    for _ in range(2):
        assert "second_step_29" not in [*agent.work_on(), *agent.work_on()][-1] and agent.compactor.refusal(*rewrite)
        agent.step(*again)
        agent.request()
        assert agent.results()[-1] == module("second") and agent.compactor.refusal(*rewrite) is None
        agent.turn()
        agent.request()
        assert module("second") in agent.results()


def test_sending_that_text_changes_no_earlier_message():
    agent = started()
    while not agent.cuts:
        agent.read(f"more{len(agent.history)}")
        agent.request()
    agent.step("Read", {"file_path": "/srv/shop/second.py"}, UNCHANGED)
    agent.request()
    assert agent.results()[-1] == module("second") and not agent.was_cut


def test_a_command_that_reports_no_changes_is_not_taken_for_such_a_read():
    agent = started()
    agent.step("Bash", {"command": "git status"}, filler(900))
    agent.last_after_work()
    agent.step("Bash", {"command": "git status"}, "no changes added to commit")
    agent.request()
    assert agent.results()[-1] == "no changes added to commit"


@every_form
def test_files_that_are_needed_throughout_stay_once_they_have_been_read_again(form):
    agent, rereads = Agent(form, limit=64_000), dict.fromkeys(["rates", "units", "zones"], -1)
    for number in range(160):
        agent.read(f"other{number}", 40)
        sent = agent.request()
        for name in (name for name in rereads if number % 5 == 0 and f"{name}_step_29(" not in sent):
            rereads[name] += 1
            agent.read(name)
    assert agent.cuts >= 3 and 0 < max(rereads.values()) <= 2


def test_a_session_that_keeps_fetching_gets_no_cut_for_money_until_that_settles():
    talk = Talk()
    logs = [talk.step(run(f"job {number}", filler(4000, f"w{number}"))) for number in range(30)]
    assert talk.request(HOUR_MS).freed
    for log in logs[1:7]:
        talk.step(recall(talk.id_of(log), talk.messages[log].calls[0].result))
    for number in range(30):
        talk.step(read(f"/repo/m{number}.py", filler(4000)))

    assert talk.request(HOUR_MS).reason == reasons.StillFetching() and talk.outcome.fetched_back == 6
    talk.idle(60)
    assert talk.request(HOUR_MS).freed


@every_form
def test_a_record_reads_in_order_and_one_recall_gives_any_result_that_it_lists(form):
    agent = Agent(form, limit=64_000)
    for number in range(90):
        agent.step(
            "Bash", {"command": f"cd /srv/shop && ./check --all {'--flag ' * 30}part{number}"}, module(f"p{number}")
        )
        agent.request()
    record = max((text for text in agent.results() if "are folded" in text), key=len)
    listed = re.findall(r"^- Bash \./check .* part(\d+) \((\w{8})\)$", record, re.MULTILINE)

    assert record.startswith("[jev: this call ran;") and len(listed) > 20
    assert [int(number) for number, _ in listed] == list(range(int(listed[0][0]), int(listed[-1][0]) + 1))
    assert all(agent.compactor.recall(name).endswith(module(f"p{number}")) for number, name in listed)


def test_a_shrunken_record_says_what_its_steps_were_about_and_a_short_result_stays_in_its_line():
    agent = Agent()
    agent.read("first")
    for _ in range(4):
        agent.read("ledger")
    assert "mostly about ledger.py" in agent.last_after_work()
    agent.step("Bash", {"command": "git rev-parse --short HEAD"}, "9f3c2ab\n")
    while "rev-parse" not in "".join(agent.results()):
        agent.read(f"more{len(agent.history)}")
        agent.request()
    assert re.search(r"rev-parse --short HEAD \(\w{8}\): 9f3c2ab\n", "".join(agent.results()))


def test_a_search_shows_the_lines_around_a_hit_with_no_colour_codes_and_an_id_gives_the_exact_text():
    agent, lines = started(), [f"\x1b[32mline {number}\x1b[0m" for number in range(200)]
    lines[100] = "\x1b[31mFAILED\x1b[0m test_refund_rounds_up"
    agent.step("Bash", {"command": "./report"}, "\n".join(lines))
    agent.last_after_work()
    agent.step("Bash", {"command": "./report"}, "ok")
    agent.last_after_work()
    answer = agent.compactor.recall("test_refund_rounds_up")

    assert all(text in answer for text in ("line 98", "FAILED test_refund", "line 102")) and "\x1b" not in answer
    assert agent.compactor.recall(answer.split("\n")[1][:8]).endswith("\n".join(lines))


def test_a_search_lists_first_what_has_its_terms_just_as_they_are_written():
    agent = Agent()
    for number in range(40):
        agent.step("Write", {"file_path": f"chapter-{number}.txt", "content": f"{filler(300)} page 2 of 40"}, "Done.")
    agent.last_after_work()
    assert "chapter-2.txt" in agent.compactor.recall("chapter-2.txt plain").split("\n")[1]


@every_form
def test_old_reports_are_cut_inside_their_tags_and_what_the_user_typed_stays(form):
    agent, typed = Agent(form), "\nAnd please look at the tax rules next."
    for number in range(30):
        agent.turn(notification(f"a{number}", filler(1500, f"finding{number}x")) + typed * (number == 3))
        agent.request()
        assert agent.sent[-1] == agent.history[-1] and not agent.result.stats.too_large
    [old] = [each["content"] for each in agent.sent if "<task-id>a3<" in str(each)]

    assert old.startswith("<task-notification>") and old.endswith(f"</task-notification>{typed}") and len(old) < 300
    assert filler(1500, "finding3x") in agent.compactor.recall(re.search(r'"(\w{8})"', old)[1])
    assert "finding3x" in agent.compactor.recall("finding3x")


def test_a_leads_assignment_and_a_reminder_are_not_reports():
    agent, rules = started(), filler(500, "rule")
    texts = [f'<teammate-message teammate_id="team-lead">{rules}</teammate-message>', f"<system-reminder>{rules}"]
    for text in texts:
        agent.turn(text)
    sent = agent.last_after_work()
    assert all(json.dumps(text) in sent for text in texts)


@pytest.mark.slow
def test_5000_steps_fit_64000_tokens_and_grow_only_by_the_prompts_answers_and_refusals():
    agent, after_cuts, has_to_stay = Agent(limit=64_000), [], 0
    refusal = "The user doesn't want to proceed with this tool use."
    for number in range(5000):
        task, job = str(number // 50), f"b{number // 50}"
        match number % 50:
            case 1:
                agent.step("TaskCreate", {"subject": f"Part {task}"}, f"Task #{task} created successfully: Part {task}")
            case 2:
                agent.step("Bash", {"command": f"./watch {task}"}, f"Command running in background with ID: {job}.")
            case 20:
                agent.step("Bash", {"command": f"rm -r part{task}"}, refusal)
                has_to_stay += len(json.dumps(agent.history[-2:]))
            case 47:
                agent.step("TaskStop", {"task_id": job}, "Stopped.")
            case 48:
                agent.step("TaskUpdate", {"taskId": task, "status": "completed"}, f"Updated task #{task} status")
            case place if place % 7 == 0:
                agent.step("Write", {"file_path": f"/srv/shop/w{number}.py", "content": module("w", 5)}, "Created.")
            case _:
                agent.read(f"m{number}", 8)
        if number % 50 == 49:
            agent.turn(f"Now do part {number}.")
            has_to_stay += len(json.dumps(agent.history[-2:]))
        if number % 5 == 4:
            agent.request(is_checked=False)
            assert agent.result.stats.tokens_after < 64_000 and not agent.result.stats.too_large
            after_cuts += [len(json.dumps(agent.sent)) - has_to_stay] if agent.was_cut else []

    sent = json.dumps(agent.sent)
    assert sent.count(refusal) == 100 and sent.count("Now do part") == 100 and sent.count("open job") <= 3
    assert len(after_cuts) > 20 and max(after_cuts[-10:]) <= 1.05 * max(after_cuts[1:11])
