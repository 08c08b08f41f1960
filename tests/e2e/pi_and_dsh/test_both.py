"""What Pi and DeepSeek Harness have in common."""

import base64
import json

from bridge.hosts.session_files import read_session_file
from tests.doubles.model import Say
from tests.e2e.machine import blocks, cut, results
from tests.e2e.pi_and_dsh.scripts import DONE, SMALL, cut_only_for_room, id_in, recall, rereads

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"


def test_a_cut_reaches_the_model_survives_a_resume_and_can_be_recalled(host, jev):
    first = host.run("Look around.", [*host.reads(4), DONE])
    original, sent = results(first[1])[0], results(first[-1])
    assert cut(first[-1]) == sent[:2]
    assert len(sent[0]) < 500 < len(original)

    (host.project / "file0.dat").write_text("changed since")
    host.cli("off")
    second = host.run("Go on.", [recall(0), Say(calls=[("jev_recall", {"query": "file1.dat"})]), DONE])
    assert results(second[0]) == sent
    assert results(second[1])[-1] == original
    assert results(second[2])[-1].startswith("1 earlier text(s) match")

    [status] = json.loads(host.cli("status", "--json"))["sessions"]
    assert (status["host"], status["commits"], status["requests"]) == (host.name, 2, len(first + second))
    [stretch] = read_session_file(host.session_file)[1].stretches
    assert next(call.result for message in stretch for call in message.calls) == original

    host.env["JEV_WORKER"] = str(host.home / "missing")
    third = host.run("And on.", [recall(0), DONE])
    assert results(third[0]) == results(second[-1])
    assert results(third[1])[-1].startswith("Recall is not available")
    assert host.log.count("The worker cannot be started") == 1


def test_a_result_longer_than_the_hosts_limit_is_recalled_in_pages_and_an_image_comes_back(host, jev):
    (host.project / "dot.png").write_bytes(base64.b64decode(PIXEL))
    (host.project / "long.dat").write_text("".join(f"{number:099}\n" for number in range(700)))
    viewer = "read_image" if host.name == "dsh" else "read"
    old = [("read", {host.path_argument: "long.dat"}), (viewer, {host.path_argument: "dot.png"})]
    if host.name == "pi":
        host.use_model("coder", input=["text", "image"])
    requests = host.run("Look.", [Say(calls=old), *host.reads(2), recall(0), recall(0, ":2"), recall(1), DONE])

    pages = [results(request)[-1].rpartition("\n[jev: page")[0] for request in requests[4:6]]
    assert "".join(pages) == results(requests[1])[0]
    images = [json.dumps(requests[at]["messages"]).count('"type": "image"') for at in (1, 3, 6)]
    assert images == [1, 0, 1]


def test_repetitive_output_is_shaped_before_it_is_first_sent(host):
    host.env["JEV_SHAPE"] = "1"
    output = "".join(f"   Compiling crate{number} v1.0.{number}\n" for number in range(300))
    requests = host.run("Build.", [host.command_printing(output), recall(0), DONE])
    [shaped] = results(requests[1])
    assert "similar lines]" in shaped
    assert results(requests[2]) == [shaped, output]


def test_a_cut_puts_off_the_summary_that_the_host_was_about_to_write(host):
    cut_only_for_room(host)
    host.summarise_at(60_000)
    before = host.run("Look.", [*rereads(host, 18), Say("Done.", prompt_tokens=61_000)])[-1]
    [after] = host.run("Go on.", [DONE])
    assert not cut(before)
    assert cut(after)
    assert results(after)[-1] == results(before)[-1]
    assert len(read_session_file(host.session_file)[1].stretches) == 1


def test_the_summary_goes_ahead_when_a_cut_cannot_free_enough(host):
    host.env |= {**SMALL, "JEV_FOLD": "0"}
    host.summarise_at(30_000)
    talk = [host.read("same.dat", lines=20, text="Some prose. " * 1500) for _ in range(8)]
    requests = host.run("Talk.", [*talk, DONE])
    assert "A summary written by the model." in json.dumps(requests[-1]["messages"])
    stretches = read_session_file(host.session_file)[1].stretches
    assert len(stretches) > 1
    assert len({call.time for stretch in stretches for message in stretch for call in message.calls}) == 8
    assert stretches[-1][0].from_host
    assert sum(len(message.calls) for message in stretches[-1]) == len(results(requests[-1]))


def test_disabled_and_uninstalled_hosts_are_left_as_they_were(host, jev):
    host.env["JEV_COMPACTION_DISABLED"] = "yes"
    disabled = host.run("Look.", [*host.reads(4), DONE])
    del host.env["JEV_COMPACTION_DISABLED"]
    host.cli("uninstall", host.name)
    uninstalled = host.run("Go on.", [DONE])
    assert "jev_recall" not in json.dumps(disabled + uninstalled)
    assert not jev.received
    assert not list(host.folder.glob("*/jev-compaction"))


def test_a_truncated_read_cannot_be_written_back_until_it_is_recalled(host, jev):
    reads, path = host.reads(4), host.project / "file0.dat"
    original, on_disk = path.read_text(), []

    def write(text_from):
        return lambda request: Say(calls=[("write", {host.path_argument: path.name, "content": text_from(request)})])

    def noting_the_file(step):
        return lambda request: on_disk.append(path.read_text()) or step(request)

    script = [
        write(lambda request: results(request)[0]),
        noting_the_file(write(lambda request: results(request)[0].rpartition("\n[jev:")[0])),
        noting_the_file(recall(0)),
        write(lambda _: f"{original}One more line.\n"),
    ]
    requests = host.run("Add a line.", [*reads, *script, DONE])

    name = id_in(results(requests[4])[0])
    for request in requests[5:7]:
        assert blocks(request, "tool_result")[-1]["is_error"]
        assert "jev_recall" in results(request)[-1] and name in results(request)[-1]
    assert on_disk == [original, original]
    assert path.read_text() == f"{original}One more line.\n"


def test_a_restored_result_reaches_the_model_byte_for_byte_and_is_not_cut_again(host, jev):
    first = host.run("Look.", [*host.reads(5), DONE])
    originals, sent = [results(request)[-1] for request in first[1:]], results(first[-1])
    assert cut(first[-1]) == sent[:3]

    listed, shown, restoring, unknown = host.type_between_turns(
        "/jev-cuts", f"/jev-show {id_in(sent[1])}", f"/jev-restore {id_in(sent[1])}", "/jev-restore 00000000"
    )
    assert all(f"file{number}.dat" in listed and id_in(sent[number]) in listed for number in range(3))
    assert sent[1] in shown and "next request" in restoring and "00000000" in unknown
    for request in host.run("Go on.", [host.read("next.dat"), DONE]):
        assert results(request)[:3] == [sent[0], originals[1], sent[2]]

    host.cli("restore", id_in(sent[0]))
    [resumed] = host.run("And on.", [DONE])
    assert results(resumed)[:3] == [*originals[:2], sent[2]]


def test_an_agent_that_is_not_offered_recall_gets_markers_that_do_not_name_it(host, jev):
    host.offer_only("read")
    last = host.run("Look.", [*host.reads(4), DONE])[-1]

    assert len(cut(last)) == 2
    assert "jev_recall" not in json.dumps([last["messages"], last["tools"]])


def test_jev_cut_asks_no_model_and_the_next_request_is_cut(host):
    host.run("Look.", [*host.reads(16), DONE])
    host.type_between_turns("/jev-cut")
    before = host.model.requests[-1]
    assert not cut(before) and "/jev-cut" not in json.dumps(before["messages"])
    [after] = host.run("Go on.", [DONE])
    assert len("".join(results(after))) < len("".join(results(before))) * 0.7
