"""A real LiteLLM proxy with two workers and our callback, and a client that holds a conversation through it."""

import json
import secrets
import time
from itertools import count
from pathlib import Path

import httpx

from tests.doubles.provider import Provider, history
from tests.jev_transform.library import chats
from tests.more.servers import MORE, START_S, Program, free_port

WINDOW = 24_000
FORMATS = {
    "anthropic": ("/v1/messages", "anthropic/claude-sonnet-4-6", chats.anthropic),
    "chat": ("/v1/chat/completions", "openai/gpt-4.1", chats.openai),
    "responses": ("/v1/responses", "openai/gpt-5", chats.responses),
}


class Agreeable(Provider):
    """Answers every request with the same words, and keeps them by the name in their first prompt."""

    def __init__(self):
        super().__init__({})
        self.refusals = []
        """The answers to the next requests, in place of those words."""

    def respond(self, received):
        name = json.dumps(history(received.body)).partition("Task ")[2].partition(".")[0] + "."
        self.scripts.setdefault(name, []).append(self.refusals.pop(0) if self.refusals else "Fine.")
        return super().respond(received)


class LiteLLM(Program):
    def __init__(self, folder, provider, env, workers=2):
        port = free_port()
        options = ["--config", "config.json", "--host", "127.0.0.1", "--port", port, "--num_workers", workers]
        options += ["--keepalive_timeout", 600, "--timeout_worker_healthcheck", 60]
        own = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "JEV_PROVIDER": "local"}
        super().__init__(folder, [MORE / "litellm" / "bin" / "litellm", *options], own | env)
        self.url, self.provider, self.workers = f"http://127.0.0.1:{port}", provider, workers
        bases = {name: provider.url + "/v1" * (name != "anthropic") for name in FORMATS}
        models = [
            {
                "model_name": name,
                "litellm_params": {"model": model, "api_base": bases[name], "api_key": "made-up"},
                "model_info": {"max_input_tokens": WINDOW},
            }
            for name, (_, model, _) in FORMATS.items()
        ]
        callbacks = ["jev_transform.integrations.litellm.callback", "inside_gateway.witness"]
        config = {
            "model_list": models,
            "litellm_settings": {"callbacks": callbacks},
            "general_settings": {"custom_auth": "inside_gateway.any_key", "master_key": f"sk-{secrets.token_hex()}"},
        }
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "inside_gateway.py").write_text(Path(__file__).with_name("inside_gateway.py").read_text())

    def is_ready(self):
        return self.log.count("Application startup complete") >= self.workers

    def connections(self):
        """Returns an open connection to each worker, by its process id."""
        found, deadline = {}, time.monotonic() + START_S
        while len(found) < self.workers:
            assert time.monotonic() < deadline, self.log[-3000:]
            client = httpx.Client(
                base_url=self.url, trust_env=False, timeout=60, limits=httpx.Limits(keepalive_expiry=600)
            )
            if found.setdefault(Conversation(self, "chat").send(client).worker, client) is not client:
                client.close()
                time.sleep(0.1)
        return found

    def logged(self, call_id):
        """Returns what LiteLLM gave its loggers as this request's metadata for the spend logs."""
        file, deadline = self.folder / f"logged-{call_id}.json", time.monotonic() + 30
        while not file.exists():
            assert time.monotonic() < deadline, self.log[-3000:]
            time.sleep(0.02)
        return json.loads(file.read_text())


class Sent:
    """One request, as the provider got it."""

    def __init__(self, response, body):
        self.worker, self.call_id = int(response.headers["x-worker"]), response.headers["x-litellm-call-id"]
        self.body, self.history = body, history(body)

    def extends(self, earlier):
        return self.history[: len(earlier.history)] == earlier.history

    @property
    def markers(self):
        return json.dumps(self.history).count("[jev: this call ran")


class Conversation:
    _numbers = count()

    def __init__(self, gateway, form, key="sk-made-up", **more):
        self.gateway, self.form, self.key, self.more = gateway, form, key, more
        self.name, self.headers, self.steps = f"number{next(self._numbers)}.", {}, 0
        self.history = [chats.user(f"Task {self.name}")]

    def step(self):
        self.steps += 1
        lines = (f"Line {line} of part {self.steps} in {self.name} is as plain as any other\n" for line in range(90))
        self.history += FORMATS[self.form][2](f"part{self.steps}", result="".join(lines))
        return self

    def post(self, client, stream=False, *, fails=False):
        field = "input" if self.form == "responses" else "messages"
        limit = {"max_tokens": 100} if self.form == "anthropic" else {}
        body = {"model": self.form, field: self.history, "stream": stream, **limit, **self.more}
        headers = {"authorization": f"Bearer {self.key}", **self.headers}
        response = client.post(FORMATS[self.form][0], json=body, headers=headers)
        assert (response.status_code == 200 and "Fine." in response.text) is not fails, response.text
        return response

    def send(self, client, stream=False):
        return Sent(self.post(client, stream), self.gateway.provider.requests[self.name][-1])
