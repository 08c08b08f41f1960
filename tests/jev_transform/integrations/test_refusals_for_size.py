import agents
import pytest

from tests.doubles.provider import Provider, history
from tests.doubles.server import Response
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import marker_ids, reads

ROOM = {"JEV_MODE": "room"}
WINDOW = 16_000
WORDS = {
    "anthropic": f"prompt is too long: 21000 tokens > {WINDOW} maximum",
    "chat": f"This model's maximum context length is {WINDOW} tokens. However, your messages resulted in 21000 tokens.",
}


def refusal(words):
    return Response(400, {"type": "error", "error": {"type": "invalid_request_error", "message": words}})


@pytest.mark.parametrize("framework", [LangChain, PydanticAi, AgentsSdk])
@pytest.mark.parametrize(("words", "mode"), [("anthropic", "sync"), ("chat", "async"), ("chat", "streamed")])
def test_request_that_is_refused_for_its_size_is_cut_and_tried_again(framework, words, mode):
    route = "responses" if (framework, words) == (AgentsSdk, "anthropic") else words
    with Provider({"Go": [*reads(8), refusal(WORDS[words]), *reads(5, "more"), "Done."]}) as provider:
        framework(provider.url, route, ROOM).run("Go", mode)
    refused, *later = provider.requests["Go"][8:]

    assert not marker_ids(refused) and len(later) == 6
    assert max(map(provider.tokens, later)) < WINDOW < provider.tokens(refused)


@pytest.mark.parametrize("framework", [LangChain, PydanticAi, AgentsSdk])
@pytest.mark.parametrize(("words", "tries"), [(WORDS["chat"], 2), ("No such model.", 1)])
def test_second_refusal_and_any_other_error_reach_the_program(framework, words, tries):
    with Provider({"Go": [*reads(8), *[refusal(words)] * 3]}) as provider, pytest.raises(Exception, match=words[-12:]):
        framework(provider.url, "chat", ROOM).run("Go")

    assert len(provider.requests["Go"]) == 8 + tries


def retrying(policy):
    return agents.ModelSettings(retry=agents.ModelRetrySettings(2, {"initial_delay": 0}, policy))


@pytest.mark.parametrize("as_tool", [False, True])
def test_agents_sdk_follows_the_retry_settings_of_an_agent_that_has_its_own(as_tool):
    script = {"Go": [refusal("Busy."), refusal("Busy."), "Done."], "Ask": [("coder", {"input": "Go"}), "Asked."]}
    with Provider(script) as provider:
        coder = AgentsSdk(provider.url, "chat", ROOM, model_settings=retrying(lambda _: True))
        outer = AgentsSdk(provider.url, "chat", ROOM, tools=[coder.agent.as_tool("coder", "Writes code.")])
        stored = outer.run("Ask") if as_tool else coder.run("Go")

    assert len(provider.requests["Go"]) == 3 and "Done." in str(stored)


def test_agent_with_its_own_retry_settings_is_cut_in_the_run_after_a_refusal():
    with Provider({"Go": [*reads(8), "Done.", refusal(WORDS["chat"]), "Done."]}) as provider:
        agent = AgentsSdk(provider.url, "chat", ROOM, model_settings=retrying(lambda _: False))
        stored = agent.run("Go")
        with pytest.raises(Exception, match="maximum context length"):
            agent.run("On.", earlier=stored)
        agent.run("On.", earlier=stored)
    *_, refused, last = provider.requests["Go"]

    assert provider.tokens(last) < WINDOW < provider.tokens(refused) and history(last)[-1] == history(refused)[-1]


def test_exception_of_a_tool_is_not_taken_for_the_providers_refusal():
    @agents.function_tool(failure_error_function=None)
    def summarise() -> str:
        raise RuntimeError(WORDS["chat"])

    with Provider({"Go": [*reads(8), "Done.", ("summarise", {}), "Done."]}) as provider:
        agent = AgentsSdk(provider.url, "chat", ROOM, tools=[summarise])
        stored = agent.run("Go")
        with pytest.raises(Exception, match="maximum context length"):
            agent.run("On.", earlier=stored)
        agent.run("On.", earlier=stored)

    assert provider.tokens(provider.requests["Go"][-1]) > WINDOW
