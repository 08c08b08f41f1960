"""A small agent in pydantic-ai, with the provider's real SDK."""

import asyncio

import pydantic_ai
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from jev_transform.integrations.pydantic_ai import JevCapability
from tests.jev_transform.integrations.scripts import MODELS, WINDOW, Project


class PydanticAi(Project):
    def __init__(self, url, route="chat", settings=None, judge=None, tools=(), **agent_options):
        super().__init__()
        kind = {"anthropic": AnthropicModel, "chat": OpenAIChatModel, "responses": OpenAIResponsesModel}[route]
        provider = (AnthropicProvider if route == "anthropic" else OpenAIProvider)(base_url=url, api_key="none")
        model = kind(
            MODELS[route], provider=provider, profile={"context_window": WINDOW}, settings={"max_tokens": 1000}
        )
        capabilities = [JevCapability(settings=settings, judge=judge)]
        self.agent = pydantic_ai.Agent(model, tools=[*self.tools(), *tools], capabilities=capabilities, **agent_options)

    def run(self, prompt, mode="sync", name=None, earlier=()):
        earlier = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(list(earlier)))
        options = {"conversation_id": name, "message_history": earlier}

        async def streamed():
            async with self.agent.run_stream(prompt, **options) as result:
                await result.get_output()
            return result

        if mode == "sync":
            return self.agent.run_sync(prompt, **options).all_messages()
        return asyncio.run(streamed() if mode == "streamed" else self.agent.run(prompt, **options)).all_messages()

    async def run_async(self, prompt, name=None):
        return await self.agent.run(prompt, conversation_id=name)
