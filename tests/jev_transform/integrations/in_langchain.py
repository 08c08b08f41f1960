"""A small agent in LangChain, with the provider's real SDK."""

import asyncio

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from jev_transform.integrations.langchain import JevMiddleware
from tests.jev_transform.integrations.scripts import MODELS, WINDOW, Project


class LangChain(Project):
    """`run` returns the framework's own history. It takes one back as `earlier`, to go on from."""

    def __init__(
        self, url, route="chat", settings=None, judge=None, tools=(), model_options=None, before=None, **agent_options
    ):
        super().__init__()
        options = {"model": MODELS[route], "api_key": "none", "profile": {"max_input_tokens": WINDOW}}
        options |= model_options or {}
        if route == "anthropic":
            model = ChatAnthropic(base_url=url, max_tokens=1000, **options)
        else:
            model = ChatOpenAI(base_url=url, use_responses_api=route == "responses", **options)
        self.middleware = JevMiddleware(settings=settings, judge=judge)
        middleware = [before(self.middleware), self.middleware] if before else [self.middleware]
        self.agent = create_agent(model, [*self.tools(), *tools], middleware=middleware, **agent_options)

    def run(self, prompt, mode="sync", name=None, earlier=()):
        given = ({"messages": [*earlier, ("user", prompt)]}, {"configurable": {"thread_id": name}} if name else {})
        if mode == "async":
            return asyncio.run(self.agent.ainvoke(*given))["messages"]
        if mode == "streamed":
            events = self.agent.stream(*given, stream_mode=["messages", "values"])
            return [value for kind, value in events if kind == "values"][-1]["messages"]
        return self.agent.invoke(*given)["messages"]

    async def run_async(self, prompt, name=None):
        return await self.agent.ainvoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": name}})
