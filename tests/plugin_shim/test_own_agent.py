"""The TypeScript in docs/serve.md, as part of a small agent behind the real `serve`."""

import json
import re
import socket
import subprocess
from urllib.parse import urlsplit

import httpx

from tests.bridge.proxy.serving import serve
from tests.doubles.provider import results
from tests.doubles.server import Response, Server
from tests.paths import BUN, ROOT

AGENT = """
const [base, key] = process.argv.slice(2)
const { complete, resultOf } = conversation(base, key)
const messages = [{ role: "user", content: "Read the files." }]
const lines = (path) => Array.from({ length: 300 }, (_, n) => `${key} sees line ${n} of ${path}, a plain one`)
for (;;) {
  const { message } = (await complete("gpt-5.5", messages, [])).choices[0]
  if (!message.tool_calls) break
  const [{ id, function: call }] = message.tool_calls
  const input = JSON.parse(call.arguments)
  const run = async () => (input.content ? "Written." : lines(input.path).join("\\n"))
  const content = await resultOf(call.name, input, run)
  messages.push(message, { role: "tool", tool_call_id: id, content })
}
"""
CALLS = [("read_file", {"path": f"file{number}.log"}) for number in range(12)]
CALLS += [("write_file", {"path": path, "content": "From memory."}) for path in ("new.log", "file0.log")]
CALLS += [("jev_recall", {"query": "file0.log 200"})]


class Provider(Server):
    def respond(self, received):
        message = {"role": "assistant", "content": "Done."}
        number = sum(each.headers["authorization"] == received.headers["authorization"] for each in self.received)
        for name, given in CALLS[number - 1 : number]:
            call = {
                "id": f"call_{number}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(given)},
            }
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        return Response(200, {"choices": [{"message": message}]})


def test_each_agent_recalls_and_is_guarded_in_its_own_conversation_only(tmp_path):
    [example] = re.findall(r"```ts\n(.*?)```", (ROOT / "docs" / "serve.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "agent.ts").write_text(example + AGENT)
    with Provider() as provider, serve(provider.url, JEV_CONTEXT_LIMIT="30000") as url:
        for key, other in (("first-key", "second-key"), ("second-key", "first-key")):
            subprocess.run([BUN, tmp_path / "agent.ts", url, key], env={"HOME": str(tmp_path)}, check=True)
            *_, written, refused, recalled = results(provider.received[-1].body)
            assert written == "Written." and "refused" in refused
            assert f"{key} sees line 200 of file0.log" in recalled and other not in recalled

        with httpx.Client(trust_env=False) as client:
            sent = provider.received[-1]
            response = client.post(f"{url}/chat/completions", json=sent.body, headers={"authorization": "Bearer x"})

            def status(route, token, body):
                return client.post(f"{url}.jev/{route}", content=body, headers={"authorization": token}).status_code

            own = f"Bearer {response.headers['x-jev-conversation']}"
            assert {status(route, "Bearer guess", '{"query": "a"}') for route in ("recall", "guard", "mcp")} == {403}
            assert {status("recall", own, body) for body in (b"\xff", "[]", '{"query": 1}')} == {400}


def test_a_port_keeps_its_url_for_as_long_as_the_upstream_is_the_same():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    urls = []
    with Provider() as provider:
        for path in ("/v1", "/v2", "/v1"):
            with serve(provider.url + path, "--port", str(port)) as url:
                assert httpx.post(f"{url}/other", json={}, headers={"authorization": "x"}, trust_env=False).is_success
                urls.append(url)
    assert urls[0] == urls[2] != urls[1] and urlsplit(urls[0]).port == port
