"""A small agent in the OpenAI Agents SDK, with the provider's real SDK."""

import asyncio
import json

import agents
from openai import AsyncOpenAI

from jev_transform.integrations.openai_agents import JevRunner
from tests.jev_transform.integrations.scripts import MODELS, WINDOW, Project

agents.set_tracing_disabled(True)  # The SDK would send its traces to OpenAI.


class AgentsSdk(Project):
    """The SDK has no word for a model's window, so it is a setting here. Else it comes from the price list."""

    def __init__(self, url, route="chat", settings=None, judge=None, tools=(), **agent_options):
        super().__init__()
        kind = agents.OpenAIResponsesModel if route == "responses" else agents.OpenAIChatCompletionsModel
        self.client = AsyncOpenAI(base_url=url, api_key="none")
        self.model = kind(MODELS[route], self.client)
        tools = [
            each if isinstance(each, agents.FunctionTool) else agents.function_tool(each)
            for each in [*self.tools(), *tools]
        ]
        self.agent = agents.Agent("Coder", model=self.model, tools=tools, **agent_options)
        self.runner = JevRunner(settings={"JEV_CONTEXT_LIMIT": WINDOW} | (settings or {}), judge=judge)

    def run(self, prompt, mode="sync", name=None, earlier=()):
        session = agents.SQLiteSession(name) if name else None
        given = json.loads(json.dumps([*earlier, {"role": "user", "content": prompt}]))
        options = {"max_turns": 100, "session": session}

        async def streamed():
            result = self.runner.run_streamed(self.agent, given, **options)
            async for _ in result.stream_events():
                pass
            return result

        if mode == "sync":
            result = self.runner.run_sync(self.agent, given, **options)
        else:
            result = asyncio.run(streamed() if mode == "streamed" else self.runner.run(self.agent, given, **options))
        return asyncio.run(session.get_items()) if session else result.to_input_list()

    async def run_async(self, prompt, name=None):
        return await self.runner.run(self.agent, prompt, max_turns=100, run_config=agents.RunConfig(group_id=name))
