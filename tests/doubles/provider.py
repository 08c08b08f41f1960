"""A scripted model for the providers' own SDKs: Anthropic Messages, chat completions and Responses, streamed or not."""

import json
from collections import defaultdict
from functools import partial

from tests.doubles.server import Response, Server


class Provider(Server):
    """`scripts` has a list of steps for each conversation, under words that its first prompt holds.

    A step is a text to say, a call as (tool, arguments), or a function of the request's body that gives either.
    A `Response` is sent as it is.
    Every conversation numbers its calls from 1, as some local servers do. A token is `chars_per_token` characters.
    `thoughts` is the reasoning of each reply. On Anthropic's route it is sent only when not streaming.
    """

    def __init__(self, scripts, chars_per_token=4, thoughts=""):
        super().__init__()
        self.scripts = {name: list(steps) for name, steps in scripts.items()}
        self.requests = defaultdict(list)
        self._chars_per_token = chars_per_token
        self._routes = {
            "messages": partial(_anthropic, thoughts),
            "completions": _chat,
            "responses": partial(_responses, thoughts),
        }

    def tokens(self, body):
        return int(len(json.dumps(body)) / self._chars_per_token)

    def respond(self, received):
        body = received.body
        prompt = next((str(each) for each in history(body) if each.get("role") == "user"), "")
        name = next((name for name in self.scripts if name in prompt), next(iter(self.scripts)))
        self.requests[name].append(body)
        step = self.scripts[name].pop(0)
        step = step(body) if callable(step) else step
        if isinstance(step, Response):
            return step
        route = received.path.partition("?")[0].rpartition("/")[2]
        whole, events = self._routes[route](step, len(self.requests[name]), body["model"], self.tokens(body))
        if not body.get("stream"):
            return Response(200, whole)
        lines = [f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n" for each in events]
        return Response(200, "".join(lines).encode(), {"Content-Type": "text/event-stream"})


def history(body):
    return body.get("messages") or body["input"]


def results(body):
    """The text of every tool result in a request."""
    blocks = [block for each in history(body) if isinstance(each.get("content"), list) for block in each["content"]]
    contents = [block["content"] for block in blocks if block["type"] == "tool_result"]
    contents += [each["content"] for each in history(body) if each.get("role") == "tool"]
    contents += [each["output"] for each in history(body) if each.get("type", "").endswith("_call_output")]
    return [each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in contents]


def tool_names(body):
    return [tool.get("function", tool)["name"] for tool in body["tools"]]


def _anthropic(thoughts, step, number, model, tokens):
    if isinstance(step, str):
        block, empty, delta = {"type": "text", "text": step}, {"text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step[0], "input": step[1]}
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 20}
    stop = {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    thinking = [{"type": "thinking", "thinking": thoughts, "signature": "signed"}] if thoughts else []
    return message | stop | {"content": [*thinking, block]}, [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _chat(step, number, model, tokens):
    if isinstance(step, str):
        message, finish = {"role": "assistant", "content": step}, "stop"
    else:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
    common = {"id": f"chat_{number}", "created": 1, "model": model, "usage": usage}
    choice = {"index": 0, "finish_reason": finish}
    whole = common | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [common | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}]


def _responses(thoughts, step, number, model, tokens):
    """Like a reasoning model, it begins each reply with a reasoning item."""
    summary = [{"type": "summary_text", "text": thoughts}] if thoughts else []
    reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": "sealed"}
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step, "annotations": []}]
        item, empty = (
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content},
            {"content": []},
        )
        delta = {"type": "response.output_text.delta", "delta": step, "content_index": 0, "logprobs": []}
    else:
        arguments, empty = json.dumps(step[1]), {"arguments": ""}
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": step[0]}
        item |= {"arguments": arguments}
        delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
    item |= {"status": "completed"}
    usage = {"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20}
    usage |= {"input_tokens_details": {"cached_tokens": tokens - 10, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 5}}
    begun = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model, "output": [], "tools": []}
    whole = begun | {"status": "completed", "output": [reasoning, item], "usage": usage}
    events = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": reasoning},
        {"type": "response.output_item.done", "output_index": 0, "item": reasoning},
        {"type": "response.output_item.added", "output_index": 1, "item": item | empty},
        delta | {"output_index": 1, "item_id": item["id"]},
        {"type": "response.output_item.done", "output_index": 1, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": at} for at, event in enumerate(events)]
