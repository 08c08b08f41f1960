from pydantic_ai import BinaryContent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.capabilities import PrepareTools
from pydantic_ai.messages import ModelRequest, TextPart, UserPromptPart

from jev_transform.integrations.pydantic_ai.messages import MESSAGES
from jev_transform.integrations.runs import Run
from jev_transform.library.messages import Outgoing, front_end_for
from jev_transform.provider.model import Model
from tests.doubles.provider import Provider, results
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import (
    IMAGE,
    MODELS,
    PNG,
    TRUNCATE,
    WINDOW,
    reads,
    recall_first,
    text_of,
    warnings,
)


def test_server_side_history_is_said_once(caplog):
    with Provider({"Go": [*reads(3), "Done."]}) as provider:
        PydanticAi(provider.url, "responses", model_settings={"openai_previous_response_id": "auto"}, **TRUNCATE).run(
            "Go"
        )

    [warning] = warnings(caplog)
    assert "nothing to prune" in warning and results(provider.requests["Go"][-1]) == [text_of("src/2.txt")]


def test_malformed_message_costs_one_warning_and_goes_out_uncut(caplog):
    """The framework mends or refuses a bad history before we see it, so only another capability could pass one."""
    messages = [ModelRequest([UserPromptPart("Go")]), TextPart("A part is not a message.")]
    run = Run(front_end_for("pydantic-ai", None, None), MESSAGES, "")

    for _ in range(2):
        assert run.pruned(messages, Outgoing(Model())) == messages

    [warning] = warnings(caplog)
    assert "messages[1]" in warning


def test_image_and_structured_results_are_cut_and_recalled():
    def screenshot() -> BinaryContent:
        return BinaryContent(PNG, media_type="image/png")

    def rows() -> list[dict]:
        return [{"row": number} for number in range(500)]

    with Provider({"Go": [("screenshot", {}), ("rows", {}), recall_first, "Done."]}) as provider:
        PydanticAi(provider.url, "anthropic", tools=[screenshot, rows], **TRUNCATE).run("Go")

    assert [IMAGE in str(each) for each in provider.requests["Go"]] == [False, True, False, True]
    assert "[jev:" in results(provider.requests["Go"][-1])[1]


def test_write_that_waited_for_approval_is_still_guarded():
    def create_file(path: str, content: str) -> None:
        agent.written[path] = content

    with Provider({"Go": [*reads(2), ("create_file", {"path": "src/0.txt", "content": "Less."}), "Done."]}) as provider:
        options = {"tools": [Tool(create_file, requires_approval=True)], "output_type": [str, DeferredToolRequests]}
        agent = PydanticAi(provider.url, **options, **TRUNCATE)
        paused = agent.agent.run_sync("Go")
        approved = DeferredToolResults(approvals={call.tool_call_id: True for call in paused.output.approvals})
        agent.agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=approved)

    assert not agent.written and "refused" in results(provider.requests["Go"][-1])[-1]


def test_long_turn_with_bound_thinking_is_cut_since_the_framework_asks_again(monkeypatch):
    monkeypatch.setitem(MODELS, "anthropic", "claude-opus-5-5")
    with Provider({"Go": [*reads(24), "Done."]}, thoughts="Hm.") as provider:
        PydanticAi(provider.url, "anthropic").run("Go")

    assert max(map(provider.tokens, provider.requests["Go"])) < WINDOW


def test_markers_do_not_name_a_recall_tool_that_was_filtered_out():
    only_reading = PrepareTools(lambda ctx, tools: [tool for tool in tools if tool.name == "read_file"])
    with Provider({"Go": [*reads(2), "Done."]}) as provider:
        PydanticAi(provider.url, **TRUNCATE).agent.run_sync("Go", capabilities=[only_reading])

    last = provider.requests["Go"][-1]
    assert "[jev:" in results(last)[0] and "jev_recall" not in str(last)
