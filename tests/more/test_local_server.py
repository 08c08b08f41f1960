"""Long sessions in the small window of a real llama-server."""

import json

import pytest

from jev_transform import Compactor
from tests.doubles.model import Say, ScriptedModel
from tests.doubles.server import Response
from tests.e2e.pi import Pi
from tests.jev_transform.library import chats
from tests.more.servers import Llama
from tests.more.small_window import STEPS_A_TURN, code, made_up_result, made_up_session, play, table

pytestmark = pytest.mark.timeout(900)
STEPS = 200


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with Llama(tmp_path_factory.mktemp("llama"), 8192) as running:
        yield running


def test_two_hundred_steps_through_serve_fail_no_turn_with_no_settings(llama, tmp_path):
    played = play(tmp_path, llama, made_up_session(STEPS, 4000))
    print(f"{sum(played.read) // len(played.read):,} tokens read for each request")

    assert played.refusal == ""
    assert len(played.prompts) == STEPS + STEPS // STEPS_A_TURN
    assert "is not known" not in played.log and "truncating" not in played.log


def test_same_session_is_soon_refused_with_no_pruning(llama, tmp_path):
    played = play(tmp_path, llama, made_up_session(STEPS, 4000), pruned=False)

    assert "exceed_context_size_error" in played.refusal and len(played.prompts) < 12


def test_serve_tries_again_when_it_has_underestimated_a_request(llama, tmp_path):
    rare = "".join(chr(0xF0000 + at * 61) for at in range(1150))  # Each of these letters takes several tokens.
    messages = [chats.user(), *(each for at in range(3) for each in chats.openai(f"f{at}", result=code(at, 4000)))]
    messages += chats.openai("rare", result=rare)
    refused_before = llama.log.count("exceeds the available context size")
    played = play(tmp_path, llama, messages)

    assert played.refusal == "" and len(played.prompts) == 5
    assert llama.log.count("exceeds the available context size") > refused_before


def test_compactor_that_knows_no_window_learns_it_from_the_servers_refusal(llama):
    steps = (chats.openai(f"f{at}", result=table(at, 2000)) for at in range(8))
    messages, compactor = [chats.user(), *(each for step in steps for each in step)], Compactor(model="tiny.gguf")

    def send():
        return llama.client.post(
            "/v1/chat/completions", json={"messages": compactor.compact(messages).messages, "max_tokens": 1}
        )

    assert compactor.refused(send().text)
    assert send().json()["usage"]["prompt_tokens"] < 0.75 * 8192


class ReadByLlama(ScriptedModel):
    """The real server reads each request and counts it, or refuses it. Only the reply comes from the script."""

    def __init__(self, llama):
        super().__init__()
        self.llama, self.refusals, self.read = llama, [], []

    def respond(self, received):
        body = {name: received.body[name] for name in ("messages", "tools") if name in received.body}
        answer = self.llama.client.post("/v1/chat/completions", json=body | {"max_tokens": 1})
        if not answer.is_success:
            self.refusals.append(answer.text)
            return Response(answer.status_code, answer.content)
        self.read.append(answer.json()["timings"]["prompt_n"])
        if self.script:
            self.script[0].prompt_tokens = answer.json()["usage"]["prompt_tokens"]
        return super().respond(received)


def test_two_hundred_steps_in_pi_fail_no_turn(tmp_path, scratch_home):
    with Llama(tmp_path / "llama", 32_768) as llama, ReadByLlama(llama) as model:
        pi = Pi(scratch_home, model)
        record = {"id": "tiny", "contextWindow": 32_768, "maxTokens": 4096}
        provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "made-up", "models": [record]}
        (pi.folder / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
        pi.model_option = ["--model", "mock/tiny"]
        pi.cli("install", "pi")
        for first in range(0, STEPS, STEPS_A_TURN):
            script = []
            for number in range(first, first + STEPS_A_TURN):
                (pi.project / f"data{number}").write_text(made_up_result(number, 4000))
                script.append(Say("Reading on.", [("read", {"path": f"data{number}"})]))
            pi.run(f"Check part {first // STEPS_A_TURN} of the build.", [*script, Say("That part is done.")])
        [session] = json.loads(pi.cli("status", "--json"))["sessions"]
    print(f"{sum(model.read) // len(model.read):,} tokens read for each request")

    assert model.refusals == [] and model.asides == []
    assert len(model.requests) == STEPS + STEPS // STEPS_A_TURN
    assert session["summaries_averted"] and session["read_again"] and session["dollars"] is None
