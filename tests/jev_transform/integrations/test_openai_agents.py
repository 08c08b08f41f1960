import asyncio
import sys

import agents
import pytest
from agents.mcp import MCPServerStdio

from jev_transform.integrations.openai_agents import JevRunner
from jev_transform.service.activity import Activity
from tests.doubles.provider import Provider, results, tool_names
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.scripts import IMAGE, TRUNCATE, marker_ids, reads, recall_first, text_of, warnings

OVERWRITE = {"path": "src/0.txt", "content": "Less."}
MCP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("files")
@server.tool()
def create_file(path: str, content: str) -> str:
    return "Written."
server.run()
"""


def test_server_side_history_is_said_once(caplog):
    with Provider({"Go": [*reads(2), "Done."] * 2}) as provider:
        sdk = AgentsSdk(provider.url, "responses", **TRUNCATE)
        for _ in range(2):
            sdk.runner.run_sync(sdk.agent, "Go", auto_previous_response_id=True)

    [warning] = warnings(caplog)
    assert "nothing to prune" in warning and results(provider.requests["Go"][-1]) == [text_of("src/1.txt")]


def test_malformed_item_costs_one_warning_and_goes_out_uncut(caplog):
    with Provider({"Go": [*reads(3), "Done."]}) as provider:
        AgentsSdk(provider.url, "responses", **TRUNCATE).run("Go", earlier=[{"role": "critic", "content": "No."}])

    [warning] = warnings(caplog)
    assert "messages[0]" in warning and not marker_ids(provider.requests["Go"][-1])


def test_window_of_the_runs_own_model_comes_from_the_price_list():
    with Provider({"Go": ["Done."]}) as provider:
        sdk = AgentsSdk(provider.url)
        config = agents.RunConfig(model=agents.OpenAIChatCompletionsModel("gpt-4o", sdk.client), group_id="chat-1")
        JevRunner().run_sync(sdk.agent, "Go", run_config=config)

    [session] = Activity().sessions()
    assert (session.id, session.model, session.context_limit) == ("chat-1", "gpt-4o", 128_000 - 32_000)


def test_callers_hooks_and_filter_still_run_and_a_plain_run_is_as_before():
    seen = []

    class Hooks(agents.RunHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("reply")

        async def on_tool_start(self, context, agent, tool):
            seen.append("tool")

    def instruct(data):
        return agents.run_config.ModelInputData(data.model_data.input, "Be brief.")

    with Provider({"Go": [*reads(2), "Done."], "Plain": [*reads(2), "Done."]}) as provider:
        sdk = AgentsSdk(provider.url, "responses", **TRUNCATE)
        result = sdk.runner.run_sync(sdk.agent, "Go", hooks=Hooks(), run_config={"call_model_input_filter": instruct})
        agents.Runner.run_sync(sdk.agent, "Plain")
    ours, plain = provider.requests["Go"][-1], provider.requests["Plain"][-1]

    assert seen == ["reply", "tool", "reply", "tool", "reply"] and result.last_agent is sdk.agent
    assert ours["instructions"] == "Be brief." and marker_ids(ours)
    assert tool_names(plain) == ["read_file", "write_file"] and not marker_ids(plain)


def test_agent_that_takes_over_can_recall_and_is_guarded():
    with Provider(
        {"Go": [*reads(2), ("transfer_to_writer", {}), ("write_file", OVERWRITE), recall_first, "Done."]}
    ) as provider:
        sdk = AgentsSdk(provider.url, **TRUNCATE)
        tools = list(map(agents.function_tool, sdk.tools()))
        sdk.agent.handoffs = [agents.handoff(agents.Agent("writer", model=sdk.model, tools=tools))]
        sdk.run("Go")

    assert not sdk.written and results(provider.requests["Go"][-1])[-1] == text_of("src/0.txt")


def test_agent_that_is_called_as_a_tool_is_kept_apart():
    scripts = {"Go": [*reads(2), ("helper", {"input": "Help"}), recall_first, "Done."], "Help": [*reads(2, "x"), "So."]}
    with Provider(scripts) as provider:
        sdk = AgentsSdk(provider.url, **TRUNCATE)
        sdk.agent.tools.append(sdk.agent.as_tool("helper", "Helps."))
        sdk.run("Go")

    inner = provider.requests["Help"][-1]
    assert "jev_recall" not in tool_names(inner) and not marker_ids(inner)
    assert results(provider.requests["Go"][-1])[-1] == text_of("src/0.txt")


def test_tool_of_an_mcp_server_is_guarded():
    async def run():
        parameters = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
        async with MCPServerStdio(parameters, client_session_timeout_seconds=60) as server:
            await AgentsSdk(provider.url, mcp_servers=[server], **TRUNCATE).run_async("Go")

    script = [*reads(2), ("create_file", OVERWRITE), ("create_file", {"path": "new.txt", "content": "New."}), "Done."]
    with Provider({"Go": script}) as provider:
        asyncio.run(run())

    assert "refused" in results(provider.requests["Go"][3])[-1]
    assert "Written." in results(provider.requests["Go"][4])[-1]


@pytest.mark.anyio
async def test_write_that_waited_for_approval_is_still_guarded():
    @agents.function_tool(needs_approval=True)
    def create_file(path: str, content: str) -> None:
        sdk.written[path] = content

    with Provider({"Go": [*reads(2), ("create_file", OVERWRITE), "Done."]}) as provider:
        sdk = AgentsSdk(provider.url, "responses", tools=[create_file], **TRUNCATE)
        paused = await sdk.run_async("Go")
        state = await agents.RunState.from_json(sdk.agent, paused.to_state().to_json())
        state.approve(*state.get_interruptions())
        await sdk.runner.run(sdk.agent, state)

    assert not sdk.written and "refused" in results(provider.requests["Go"][-1])[-1]


def test_image_is_cut_and_recalled():
    def screenshot() -> agents.ToolOutputImage:
        return agents.ToolOutputImage(image_url=f"data:image/png;base64,{IMAGE}")

    with Provider({"Go": [("screenshot", {}), *reads(1), recall_first, "Done."]}) as provider:
        AgentsSdk(provider.url, "responses", tools=[screenshot], **TRUNCATE).run("Go")

    assert [IMAGE in str(each) for each in provider.requests["Go"]] == [False, True, False, True]
    assert provider.requests["Go"][-1]["input"][-1]["output"][0]["type"] == "input_image"


@pytest.mark.parametrize("mode", ["async", "streamed"])
def test_input_that_is_cut_in_the_first_request_is_stored_whole(mode):
    with Provider({"Go": [*reads(3), "Done.", "Yes."]}) as provider:
        earlier = AgentsSdk(provider.url, "responses", settings={"JEV_COMPACTION_DISABLED": 1}).run("Go")
        stored = AgentsSdk(provider.url, "responses", **TRUNCATE).run("Sure?", mode, name="chat-1", earlier=earlier)

    assert marker_ids(provider.requests["Go"][-1]) and stored[: len(earlier)] == earlier
