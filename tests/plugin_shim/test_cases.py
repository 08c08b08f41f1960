"""Failures reported against plugins that do this job."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doubles.server import Response
from tests.plugin_shim.driver import wait_until
from tests.plugin_shim.messages import (
    chat,
    command,
    commands,
    conversation,
    cut_ids,
    output,
    part,
    prompt,
    reply,
    texts,
    tool,
)


def test_of_two_identical_calls_with_one_id_only_the_old_one_is_cut(host):
    old, new = command("same"), command("same")
    new["parts"][1]["state"]["time"] = old["parts"][1]["state"]["time"] = {}
    sent = host.request([*conversation(old), new])
    assert cut_ids(sent[1:2]) and sent[-1] == new


def test_the_input_of_an_old_write_is_unchanged_when_its_result_is_cut(host):
    arguments = {"filePath": "big.py", "content": "x = 1\n" * 850}
    sent = host.request(conversation(reply(tool("write", arguments, output("diagnostics")))))
    assert cut_ids(sent[1:2]) and sent[1]["parts"][1]["state"]["input"] == arguments


def test_recall_gives_what_a_command_printed_then_and_not_what_it_prints_now(host):
    edit = reply(tool("edit", {"filePath": "a.py", "oldString": "a", "newString": "b"}, "Done."))
    sent = host.request(conversation(command("check", output("A")), edit, command("check", output("B"))))
    assert [host.recall(name) for name in cut_ids(sent)[:2]] == [output("A"), output("B")]


def test_a_removed_result_is_found_by_its_words(host, jev):
    jev.score = lambda _: (0, 0)
    assert texts(host.request(conversation(command("deploy", output("zebra"))))) == []
    _, hit, *_ = host.recall("Zebra line").split("\n")
    assert host.recall(hit[:8]) == output("zebra")


def test_fifty_requests_that_only_append_change_the_prefix_only_at_a_commit(host):
    history, sent, breaks = [prompt()], [], 0
    for step in commands(50):
        history.append(step)
        before, sent = sent, host.request(history)
        breaks += sent[: len(before)] != before
    assert 0 < breaks == len(host.toasts) < 50


def test_a_cut_stays_under_the_threshold_after_a_timeout_and_after_a_kill(start, jev):
    host, history = start({"JEV_TOTAL_TIMEOUT_MS": "1500", "JEV_COMPACTION_DEBUG": "1"}), conversation()
    cut = host.request(history)
    assert len(cut_ids(cut)) == 8 and host.request(history) == cut
    assert "under the threshold" in host.logs[-1]["message"]

    jev.interfere = lambda _: jev.closing.wait() and Response(0)
    more = [*commands(8, "later"), *chat()]
    assert host.request(history + more) == cut + more
    assert "JEV_TOTAL_TIMEOUT_MS" in host.warnings[0]
    host.kill_worker()
    assert host.request(history + more[:1]) == cut + more[:1]


@pytest.mark.parametrize("again", ["same", "copy"])
def test_a_hook_that_runs_twice_on_the_same_objects_gives_the_same_bytes(start, again):
    host, history = start({"JEV_COMPACTION_THRESHOLD": "0"}), conversation()
    twice = host.request(history, again=again)
    assert len(cut_ids(twice)) == 8 and host.request(history) == twice


def test_screenshots_count_by_their_images_and_are_cut_and_recalled_with_them(host):
    image = [{"type": "file", "mime": "image/png", "url": "data:image/png;base64,AAAA"}]
    shots = [
        reply(tool("read", {"filePath": f"{n}.png"}, "Image read successfully", attachments=image)) for n in range(16)
    ]
    sent = host.request([prompt(), *shots, *chat()])
    assert len(cut_ids(sent)) == 16 and "1 attached file(s)" in texts(sent)[0]
    assert host.recall(cut_ids(sent)[0]) == {"output": "Image read successfully", "attachments": image}


def test_a_result_that_a_marker_would_lengthen_is_left_alone(host):
    sent = host.request(conversation(command("short", "x" * 310)))
    assert texts(sent)[0] == "x" * 310 and len(cut_ids(sent)) == 8


def test_a_cut_at_an_emoji_or_after_half_a_surrogate_pair_is_valid_text_for_the_provider_and_for_jev(host):
    emoji, half = command("emoji", "a" * 299 + "😀" + "b" * 1000), command("half\ud83d", "a\ud83d \\ud83d" + "b" * 1000)
    first, second, *_ = texts(host.request(conversation(emoji, half)))
    assert first.startswith("a" * 299 + "😀[...]\n[jev:") and second.startswith("a\ufffd \\ud83db")
    assert host.warnings == []


@pytest.mark.parametrize("length", [16, 17, 32, 33])
def test_a_history_reaches_the_worker_whole_however_it_divides_into_pieces(host, length):
    history = [prompt(), *commands(length - 7), *chat()]
    assert (len(cut_ids(host.request(history))), host.warnings) == (length - 7, [])


def test_a_message_that_cannot_be_written_as_json_does_not_spoil_the_next_frame(host):
    host.call("large", session="other", messages=40, chars=300, withBigInt=True)
    assert len(cut_ids(host.request(conversation()))) == 8
    assert ["could not be pruned" in warning for warning in host.warnings] == [True]


def test_unicode_line_separators_in_a_result_do_not_split_a_frame(host):
    result = "one\u2028two\u2029three\x85four\r" + "é" * 200_000
    sent = host.request(conversation(command("separators", result)))
    assert texts(sent)[0].startswith(result[:300]) and result.startswith(host.recall(cut_ids(sent)[0])[:20_000])
    assert host.warnings == []


def test_a_message_left_with_nothing_is_dropped_and_one_with_text_is_not(host, jev):
    jev.score = lambda _: (0, 0)
    narrated = reply(part("text", text="Looking."), tool("bash", {"command": "./look"}, output("look")))
    history = conversation(narrated)
    sent = host.request(history)
    assert [each["type"] for each in sent[1]["parts"]] == ["step-start", "text", "step-finish"]
    assert sent[2:] == history[-6:]


def test_a_skill_and_a_read_that_embeds_rules_stay_through_thirty_steps(host, jev):
    jev.score = lambda _: (0, 0)
    skill = reply(tool("skill", {"name": "release"}, output("skill")))
    rules = reply(tool("read", {"filePath": "web/a.ts"}, output("rules"), metadata={"loaded": ["web/AGENTS.md"]}))
    history = [prompt(), skill, rules, *commands(30)]
    assert host.request(history) == history[:3] + history[-6:]


def test_the_worker_imports_nothing_from_the_project(start, tmp_path):
    project = tmp_path / "host0" / "project"
    for name in ["bridge/__init__.py", "httpx.py", "sitecustomize.py", "lib/python3.11/site-packages/msgspec.py"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("raise SystemExit('imported from the project')")
    host = start(dict.fromkeys(["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"], str(project)))
    assert host.project == project and len(cut_ids(host.request(conversation()))) == 8


def test_the_host_goes_on_working_while_a_4_mb_history_waits_for_the_worker(start):
    host = start({"JEV_PROVIDER": "local", "JEV_MODE": "careful"})
    history = [prompt(), *(command(f"job{number}", output(number, 130)) for number in range(739))]
    host.request(history[:1])
    os.kill(host.workers[0], signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(host.request, history)
        wait_until(lambda: host.call("waiting"))
        os.kill(host.workers[0], signal.SIGCONT)
        sent.result()
    assert (host.warnings, len(host.workers)) == ([], 1)


def test_a_logger_that_throws_costs_no_request(start):
    host, history = start({"JEV_COMPACTION_DEBUG": "1"}), conversation()
    host.call("breakLogger")
    sent = host.request(history)
    host.kill_worker()
    assert host.request(history) == sent and len(cut_ids(sent)) == 8
