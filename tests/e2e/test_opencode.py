"""What the model receives from a real opencode that has the copied shim."""

import json

import pytest

from jev_transform.transcript.markers import missing_in
from tests.doubles.jev import JevDouble
from tests.doubles.model import Say
from tests.doubles.server import Response
from tests.e2e.opencode import FIRST, OLDEST, SECOND, calls, eager_opencode, history, results, texts, tool_names

pytestmark = pytest.mark.timeout(400)

WITNESS = """
import { appendFileSync } from "node:fs"
export const Witness = async ({ directory }) => ({
  event: async ({ event }) => {
    if (event.type === "tui.toast.show") appendFileSync(`${directory}/toasts`, `${JSON.stringify(event.properties)}\\n`)
  },
})
"""
# Deletes a session from inside the running host, as its TUI does.
DELETER = """
const id = process.env.DOOMED
export default {
  id: "deleter",
  server: async ({ client }) => ({ "tool.execute.before": () => client.session.delete({ path: { id } }) }),
  setup: async (ctx) => void (await ctx.tool?.hook?.("execute.before", () => ctx.session.remove({ sessionID: id }))),
}
"""


def three_verdicts(opencode):
    return [
        opencode.read("whole.txt", "First, the one that matters."),
        opencode.read("cut.txt", "Then   another,\n\twith ünusual 🙂 text."),
        opencode.read("gone.txt"),
        opencode.read("newest.txt"),
        Say("Done."),
    ]


def watch_toasts(opencode):
    (opencode.folder / "plugins" / "witness.js").write_text(WITNESS)
    return lambda: [json.loads(line) for line in (opencode.project / "toasts").read_text().splitlines()]


@pytest.mark.parametrize("version", [OLDEST, FIRST, SECOND])
def test_each_verdict_reaches_the_model_and_holds_after_a_restart_and_in_a_fork(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, jev):
        script = three_verdicts(opencode)
        requests = opencode.run("Read the files.", script)
        originals = [results(request)[-1] for request in requests[1:]]
        last = requests[-1]

        whole, cut, newest = results(last)
        assert (whole, newest) == (originals[0], originals[3])
        # After the head, only the host's closing note and tag may stay.
        assert cut.startswith(originals[1][:300]) and len(cut) < 500
        assert len(originals[1]) - 350 < missing_in(cut) <= len(originals[1]) - 300
        assert [json.loads(call["arguments"]) for call in calls(last)] == [script[at].calls[0][1] for at in (0, 1, 3)]
        assert [message["role"] for message in history(last)] == ["user", *["assistant", "tool"] * 3]
        assert texts(last) == [*texts(requests[0]), script[0].text, script[1].text]
        assert ("jev_recall" in tool_names(last)) == ("jev_recall" in cut) == (version != OLDEST)

        stored = json.dumps(opencode.export())
        assert all(json.dumps(original) in stored for original in originals)
        assert "[jev:" not in stored

        jev.score = lambda instructions: (1, 1)
        parent = opencode.session
        for options in [(), ("--fork",)]:
            [later] = opencode.resume("Go on.", [Say("Yes.")], *options)
            assert history(later)[: len(history(last))] == history(last)
            assert all(tool in later["tools"] for tool in last["tools"])
        assert opencode.session != parent


@pytest.mark.parametrize("version", [OLDEST, FIRST])
@pytest.mark.parametrize(("fault", "warning"), [("down", "cannot be reached"), ("slow", "did not answer within")])
def test_the_turn_finishes_uncut_when_jev_fails(version, fault, warning, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, jev):
        jev.interfere = lambda received: jev.closing.wait() and Response(0)
        opencode.env["JEV_TIMEOUT_MS"] = "300"
        if fault == "down":
            with JevDouble() as stopped:
                opencode.env |= stopped.env
        requests = opencode.run(
            "Read the files.", [opencode.read("cut.txt"), opencode.read("newest.txt"), Say("Done.")]
        )
    assert results(requests[2])[0] == results(requests[1])[0]
    assert warning in opencode.log


@pytest.mark.parametrize("version", [OLDEST, FIRST])
def test_a_refused_batch_keeps_its_calls_while_the_others_are_cut(version, scratch_home):
    def refuse(received):
        return Response(400, {"detail": "No."}) if "part-0.txt" in json.dumps(received.body["questions"]) else None

    with eager_opencode(version, scratch_home, JevDouble(interfere=refuse)) as (opencode, _):
        opencode.env["JEV_MAX_REQUEST_TOKENS"] = "2500"
        reads = Say("", [opencode.read(f"part-{number}.txt").calls[0] for number in range(16)])
        requests = opencode.run("Read the files.", [reads, opencode.read("newest.txt"), Say("Done.")])
    first, *_, last, _ = results(requests[2])
    assert first == results(requests[1])[0]
    assert "[jev:" in last
    assert "refused the request (400)" in opencode.log


@pytest.mark.parametrize("version", [OLDEST, FIRST, SECOND])
def test_without_a_worker_the_turn_finishes_and_the_user_is_told_once(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        del opencode.env["JEV_WORKER"]
        toasts = watch_toasts(opencode) if version == FIRST else None
        requests = opencode.run("Read the files.", three_verdicts(opencode))
    assert results(requests[-1]) == [results(request)[-1] for request in requests[1:]]
    assert opencode.log.count("Install jev-compaction or set JEV_WORKER") == 1
    if toasts:
        [toast] = toasts()
        assert toast["variant"] == "warning"
        assert "The worker cannot be started" in toast["message"]


def test_every_cut_is_a_toast(scratch_home):
    with eager_opencode(FIRST, scratch_home) as (opencode, _):
        toasts = watch_toasts(opencode)
        opencode.run("Read the files.", three_verdicts(opencode))
    assert [(toast["variant"], toast["message"].split()[0]) for toast in toasts()] == [("info", "Cut")] * 2


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_prune_finds_a_session_in_the_host_and_the_host_imports_the_pruned_copy(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        live = opencode.run("Read the files.", [*three_verdicts(opencode)[:3], Say("Done.")])
        by_id = opencode.ours("prune", opencode.session, "--output", "pruned.json")
        assert [call["verdict"] for call in by_id["calls"]] == ["keep", "truncate", "remove"]
        assert opencode.ours("prune", "--last") == by_id

        opencode.env["JEV_COMPACTION_DISABLED"] = "1"
        opencode.command("session", "delete", opencode.session)
        opencode.command(*(["session"] if version == SECOND else []), "import", "pruned.json")
        [imported] = opencode.resume("Go on.", [Say("Yes.")])
    whole, cut = results(imported)
    assert whole == results(live[1])[0]
    assert "[jev:" in cut
    assert "jev_recall" not in tool_names(imported)


@pytest.mark.parametrize("version", [FIRST, SECOND])
def test_deleting_a_session_deletes_what_we_stored_about_it(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, _):
        opencode.run("Read the files.", three_verdicts(opencode))
        assert len(opencode.ours("status", opencode.session)["cuts"]) == 2
        opencode.env["DOOMED"] = opencode.session
        (opencode.folder / "plugins" / "deleter.js").write_text(DELETER)
        opencode.run("Start afresh.", [opencode.read("whole.txt"), Say("Done.")])
        assert [session["id"] for session in opencode.ours("status")["sessions"]] == [opencode.session]
