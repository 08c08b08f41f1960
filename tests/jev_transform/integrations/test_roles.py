"""What a program, or a tool's own annotations, say that a tool is."""

import pydantic_ai
import pytest
from agents.mcp import MCPServer
from langchain_core.tools import StructuredTool
from mcp import types

from tests.doubles.provider import Provider, results
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import TRUNCATE, reads


def count_words(text: str) -> str:
    """Counts words."""
    return "Counted."


class Counter(MCPServer):
    name = "counter"
    connect = cleanup = list_prompts = get_prompt = None

    def __init__(self, read_only):
        super().__init__()
        hints = types.ToolAnnotations(read_only_hint=read_only)
        self._tools = [types.Tool(name="count_words", input_schema={"type": "object"}, annotations=hints)]

    @property
    def cached_tools(self):
        return self._tools

    async def list_tools(self, run_context=None, agent=None):
        return self._tools

    async def call_tool(self, tool_name, arguments, meta=None):
        return types.CallToolResult(content=[types.TextContent(type="text", text="Counted.")])


ANNOTATED = {
    LangChain: lambda hint: {
        "tools": [
            StructuredTool.from_function(
                count_words, metadata={"mcp": {"tool": {"annotations": {"read_only_hint": hint}}}}
            )
        ]
    },
    PydanticAi: lambda hint: {
        "tools": [pydantic_ai.Tool(count_words, annotations=pydantic_ai.tools.ToolAnnotations(read_only=hint))]
    },
    AgentsSdk: lambda hint: {"mcp_servers": [Counter(hint)]},
}


@pytest.mark.parametrize("framework", ANNOTATED)
@pytest.mark.parametrize(
    ("hint", "said", "runs"), [(True, "", True), (False, "", False), (True, "count_*=acts", False)]
)
def test_tool_that_says_that_it_only_reads_may_be_given_a_marker(framework, hint, said, runs):
    steps = [*reads(3), lambda body: ("count_words", {"text": results(body)[0]}), "Done."]
    options = TRUNCATE | {"settings": TRUNCATE["settings"] | {"JEV_TOOLS": said}}
    with Provider({"Count": steps}) as provider:
        framework(provider.url, **options, **ANNOTATED[framework](hint)).run("Count.")

    assert ("Counted." in results(provider.requests["Count"][-1])[-1]) == runs
