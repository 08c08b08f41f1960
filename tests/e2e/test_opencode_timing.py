"""When cuts are made in a real opencode: its limits, usage and times, its summariser, and bound thinking."""

import hashlib
import json
from dataclasses import replace

import pytest

from tests.doubles.jev import JevDouble
from tests.doubles.model import Say, ScriptedModel
from tests.doubles.server import Response
from tests.e2e.opencode import EAGER, FIRST, SECOND, Opencode, eager_opencode, results
from tests.paths import WORKER

pytestmark = [pytest.mark.parametrize("version", [FIRST, SECOND]), pytest.mark.timeout(400)]

PRICES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}


def rereads(opencode, count):
    """Every read but the last two is superseded, which any judge calls stale."""
    return [opencode.read(f"file-{number % 2}.txt") for number in range(count)]


def markers_in(request):
    return json.dumps(request["messages"]).count("[jev: this call ran")


def test_reported_usage_near_the_limit_that_the_user_has_set_brings_a_cut_that_averts_the_summary(
    version, scratch_home
):
    def with_unseen_tokens(say):
        return lambda request: replace(say, prompt_tokens=len(json.dumps(request["messages"])) // 4 + 25_000)

    with ScriptedModel() as model:
        opencode = Opencode(version, scratch_home, model)
        opencode.copy_shim(JEV_PROVIDER="local", JEV_MODE="room", JEV_PRESERVE_RECENT="2")
        opencode.use_model("mock", "coder", limit={"context": 200_000, "input": 160_000, "output": 8000}, cost=PRICES)
        opencode.config["compaction"] = {"buffer": "50%"} if version == SECOND else {"reserved": 80_000}
        requests = opencode.run("Read.", map(with_unseen_tokens, [*rereads(opencode, 26), Say("Done.")]))
    assert not model.asides
    assert len(requests) == 27 and all("line 149" in results(request)[-1] for request in requests[1:])
    assert markers_in(requests[8]) == 0 < markers_in(requests[-1])
    status = opencode.ours("status", opencode.session)
    assert status["context_limit"] == 80_000
    assert status["dollars"] is not None


def test_careful_mode_sees_that_the_cache_has_expired(version, scratch_home):
    with ScriptedModel() as model:
        opencode = Opencode(version, scratch_home, model)
        opencode.copy_shim(JEV_PROVIDER="local", JEV_MODE="room")
        assert markers_in(opencode.run("Read.", [*rereads(opencode, 14), Say("Done.")])[-1]) == 0
        assert opencode.ours("status", opencode.session)["read_again"] == 0, "unpriced and on loopback, it is local"
        opencode.use_model("mock", "coder", cost={"input": 3, "output": 15, "cache_read": 0.3})
        del opencode.env["JEV_MODE"]
        opencode.env["JEV_CACHE_TTL_S"] = "0"
        [request] = opencode.resume("Go on.", [Say("Yes.")])
    assert len(results(request)) < 14 or markers_in(request)
    assert "expired" in opencode.ours("status", opencode.session)["report"]


def test_the_summariser_gets_the_cuts_made_so_far_and_no_new_ones(version, scratch_home):
    with eager_opencode(version, scratch_home) as (opencode, jev):
        opencode.config["compaction"] = {"tail_turns": 0}
        reads = [opencode.read("cut.txt"), opencode.read("due.txt"), opencode.read("full.txt", prompt_tokens=399_000)]
        # 2.x asks for its summary with the tools attached, and wants its own headings.
        summary = [Say("## Objective\n- Read the files.")] if version == SECOND else []
        requests = opencode.run("Read.", [*reads, *summary, Say("Done.")])
    [summariser] = requests[3:4] if version == SECOND else opencode.model.asides
    assert markers_in(summariser) == 1
    assert "cut.txt says that line 20 " not in json.dumps(summariser)
    assert "due.txt says that line 20 " in json.dumps(summariser)
    assert len(jev.received) == 1


class BindingModel(ScriptedModel):
    """Signs each thinking block with all that precedes it, and answers 400 once any of that has changed."""

    def __init__(self):
        super().__init__()
        self.refusals = 0

    def respond(self, received):
        messages = received.body["messages"]
        if any(block["signature"] != signature(messages[:at]) for at, block in thinking_in(received.body)):
            self.refusals += 1
            error = {"type": "invalid_request_error", "message": "A thinking block's prefix has changed."}
            return Response(400, {"type": "error", "error": error})
        return super().respond(received)


def signature(messages):
    def without_breakpoints(block):
        return {name: value for name, value in block.items() if name != "cache_control"}

    bare = json.loads(json.dumps(messages), object_hook=without_breakpoints)
    return hashlib.sha256(json.dumps(bare, sort_keys=True).encode()).hexdigest()


def thinking_in(request):
    replies = [(at, message) for at, message in enumerate(request["messages"]) if message["role"] == "assistant"]
    return [(at, block) for at, message in replies for block in message["content"] if block["type"] == "thinking"]


def thoughtful(script):
    def signed(say):
        return lambda request: replace(say, thinking="Let me see.", signature=signature(request["messages"]))

    return [signed(say) for say in script]


def opencode_with_bound_thinking(version, home, model):
    opencode = Opencode(version, home, model)
    opencode.use_model("claude", "claude-opus-5-1", sdk="@ai-sdk/anthropic", reasoning=True, cost=PRICES)
    return opencode


def test_with_bound_thinking_a_cut_waits_for_the_next_turn_and_the_session_goes_on(version, scratch_home):
    with BindingModel() as model:
        opencode = opencode_with_bound_thinking(version, scratch_home, model)
        opencode.copy_shim(JEV_PROVIDER="local", JEV_CACHE_TTL_S="0")
        first = opencode.run("Read.", thoughtful([*rereads(opencode, 14), Say("Done.")]))
        opencode.execute(WORKER, "refresh")
        second = opencode.resume("Go on.", thoughtful([*rereads(opencode, 2), Say("Done.")]))
        third = opencode.resume("And again.", thoughtful([Say("Done.")]))
    assert (markers_in(first[-1]), len(thinking_in(first[-1]))) == (0, 14)
    assert markers_in(second[0]) > 0
    assert len(thinking_in(second[0])) < 14
    assert len(thinking_in(second[2])) == len(thinking_in(second[0])) + 2
    assert markers_in(third[0]) >= markers_in(second[0])
    assert model.refusals == 0


def test_eager_mode_also_waits_for_the_next_turn_with_bound_thinking(version, scratch_home):
    with BindingModel() as model, JevDouble() as jev:
        opencode = opencode_with_bound_thinking(version, scratch_home, model)
        opencode.copy_shim(**EAGER, **jev.env)
        first = opencode.run("Read.", thoughtful([*rereads(opencode, 2), Say("Done.")]))
        [second] = opencode.resume("Go on.", thoughtful([Say("Done.")]))
    assert markers_in(first[-1]) == model.refusals == 0 < markers_in(second)
