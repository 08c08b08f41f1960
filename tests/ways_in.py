"""One small agent for every way in. Each runs a prompt against a scripted provider, and returns its own history."""

import asyncio
import json
import logging

import httpx

from bridge.proxy.serving import proxy_to
from jev_transform import Compactor
from jev_transform.config.environment import load_settings
from tests.jev_transform.integrations.in_agents_sdk import AgentsSdk
from tests.jev_transform.integrations.in_langchain import LangChain
from tests.jev_transform.integrations.in_pydantic_ai import PydanticAi
from tests.jev_transform.integrations.scripts import MODELS, WINDOW, Project
from tests.plugin_shim import messages as opencode
from tests.plugin_shim.driver import Host


class _Loop(Project):
    """Subclasses give `prompt`, `step`, `pruned`, `recall` and `refusal`."""

    def __init__(self, url, settings):
        super().__init__()
        self.url, self.settings = url, {"JEV_CONTEXT_LIMIT": WINDOW} | settings

    def run(self, prompt, name, earlier=()):
        self.name, history = name, [*earlier, self.prompt(prompt)]
        tools = {tool.__name__: tool for tool in self.tools()} | {"jev_recall": self.recall}
        while True:
            body = {"model": MODELS["chat"], "messages": self.pruned(history)}
            reply = self.ask(body).json()["choices"][0]["message"]
            if not reply.get("tool_calls"):
                return history + self.step(reply, None)
            function = reply["tool_calls"][0]["function"]
            tool, arguments = function["name"], json.loads(function["arguments"])
            history += self.step(reply, self.refusal(tool, arguments) or tools[tool](**arguments))

    def ask(self, body):
        return httpx.post(f"{self.url}/completions", json=body)


class _Chat(_Loop):
    def prompt(self, text):
        return {"role": "user", "content": text}

    def step(self, reply, result):
        calls = reply.get("tool_calls", ())
        return [reply, *({"role": "tool", "tool_call_id": call["id"], "content": result} for call in calls)]


class Library(_Chat):
    compactor = None

    def pruned(self, history):
        self.compactor = self.compactor or Compactor(
            model=MODELS["chat"], settings=self.settings, session=self.name, recall=True
        )
        return self.compact(history).messages

    def compact(self, history):
        return self.compactor.compact(history)

    def recall(self, query):
        return self.compactor.recall(query)

    def refusal(self, tool, arguments):
        return self.compactor.refusal(tool, arguments)


class AsyncLibrary(Library):
    def compact(self, history):
        return asyncio.run(self.compactor.compact_async(history))


class Proxy(_Chat):
    """The real proxy on loopback, with recall and the guard as a client of `serve` reaches them."""

    def run(self, prompt, name, earlier=()):
        settings, _ = load_settings({name: str(value) for name, value in self.settings.items()})
        with proxy_to(self.url, "serve", settings, _to_logger) as self.proxy:
            return super().run(prompt, name, earlier)

    def pruned(self, history):
        return history

    def ask(self, body):
        tools = [{"type": "function", "function": {"name": "jev_recall"}}]
        headers = {"thread-id": self.name, "x-codex-turn-metadata": json.dumps({"request_kind": "turn"})}
        answer = httpx.post(f"{self.proxy.url}/chat/completions", json=body | {"tools": tools}, headers=headers)
        self.key = answer.headers["x-jev-conversation"]
        return answer

    def recall(self, query):
        return self._own("recall", query=query)["content"][0]["text"]

    def refusal(self, tool, arguments):
        return self._own("guard", tool=tool, input=arguments)["refusal"]

    def _own(self, route, **call):
        return httpx.post(f"{self.proxy.url}.jev/{route}", json=call, headers={"authorization": self.key}).json()


def _to_logger(level, text):
    if level == "warn":
        logging.getLogger("jev_transform").warning(text)


class Shim(_Loop):
    """The real opencode shim and the real worker."""

    def start(self, folder):
        self.host = Host(folder, {name: str(value) for name, value in self.settings.items()})
        (self.host.project / "src").mkdir()
        (self.host.project / "src" / "1.txt").write_text("The guard lets a file that is gone be written.")

    def prompt(self, text):
        return opencode.prompt(text)

    def step(self, reply, result):
        if result is None:
            return [opencode.reply(opencode.part("text", text=reply["content"]))]
        function = reply["tool_calls"][0]["function"]
        return [opencode.reply(opencode.tool(function["name"], json.loads(function["arguments"]), result))]

    def pruned(self, history):
        messages = [{**each, "info": {**each["info"], "sessionID": self.name}} for each in history]
        return [
            {"role": "tool", "content": part["state"]["output"]}
            if part["type"] == "tool"
            else {"role": message["info"]["role"], "content": part["text"]}
            for message in self.host.call("request", session=self.name, messages=messages)
            for part in message["parts"]
            if part["type"] in ("text", "tool")
        ]

    def recall(self, query):
        return self.host.recall(query, self.name)

    def refusal(self, tool, arguments):
        return self.host.guard(tool, arguments, self.name)


WAYS_IN = [Shim, Proxy, Library, AsyncLibrary, LangChain, PydanticAi, AgentsSdk]
