"""A scripted model that streams Anthropic messages, and OpenAI's chat completions and responses."""

import json
from dataclasses import dataclass, field
from itertools import count

from tests.doubles.server import Response, Server


@dataclass
class Say:
    """One reply. `calls` is a list of (tool, arguments). Chat completions have no `thinking`."""

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    signature: str = "signature"
    prompt_tokens: int | None = None


class ScriptedModel(Server):
    """Each request with tools takes the script's next step: a `Say`, or a function of the request's body.

    A function may also return a `Response`. Requests without tools are the host's titles and summaries.
    """

    def __init__(self, script=()):
        super().__init__()
        self.script = list(script)
        self.requests, self.asides = [], []
        self._ids = count(1)

    def is_aside(self, body):
        return not body.get("tools")

    def respond(self, received):
        body = received.body
        if "count_tokens" in received.path:
            return Response(200, {"input_tokens": _size(body)})
        if self.is_aside(body):
            self.asides.append(body)
            step = Say("A summary written by the model.")
        else:
            self.requests.append(body)
            step = self.script.pop(0) if self.script else Say("The script has ended.")
        say = step(body) if callable(step) else step
        if isinstance(say, Response):
            return say
        events = self._anthropic if "/messages" in received.path else self._openai
        events = self._responses if received.path.endswith("/responses") else events
        stream = "".join(events(say, body["model"], say.prompt_tokens or _size(body)))
        return Response(200, stream.encode(), {"Content-Type": "text/event-stream"})

    def _openai(self, say, model, tokens):
        def chunk(delta, finish=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            data = {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices}
            return f"data: {json.dumps(data | more)}\n\n"

        yield chunk({"role": "assistant", **({"content": say.text} if say.text else {})})
        for index, (tool, arguments) in enumerate(say.calls):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": function}
            yield chunk({"tool_calls": [call]})
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
        yield chunk({}, "tool_calls" if say.calls else "stop", usage=usage)
        yield "data: [DONE]\n\n"

    def _anthropic(self, say, model, tokens):
        def event(kind, **data):
            return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"

        usage = {"input_tokens": tokens, "output_tokens": 20}
        message = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant", "model": model}
        yield event("message_start", message=message | {"content": [], "usage": usage})
        for index, (block, deltas) in enumerate(self._blocks(say)):
            yield event("content_block_start", index=index, content_block=block)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield event("content_block_stop", index=index)
        yield event("message_delta", delta={"stop_reason": "tool_use" if say.calls else "end_turn"}, usage=usage)
        yield event("message_stop")

    def _responses(self, say, model, tokens):
        def event(kind, **data):
            return f"event: response.{kind}\ndata: {json.dumps({'type': f'response.{kind}', **data})}\n\n"

        response = {"id": f"resp_{next(self._ids)}", "created_at": 1, "model": model}
        yield event("created", response=response)
        for index, (item, empty, kind, delta) in enumerate(self._items(say)):
            yield event("output_item.added", output_index=index, item=item | empty)
            yield event(f"{kind}.delta", output_index=index, item_id=item["id"], summary_index=0, delta=delta)
            yield event("output_item.done", output_index=index, item=item | {"status": "completed"})
        yield event("completed", response=response | {"usage": {"input_tokens": tokens, "output_tokens": 20}})

    def _items(self, say):
        if say.thinking:
            summary = [{"type": "summary_text", "text": say.thinking}]
            item = {"type": "reasoning", "id": f"rs_{next(self._ids)}", "encrypted_content": say.signature}
            yield item | {"summary": summary}, {"summary": []}, "reasoning_summary_text", say.thinking
        if say.text:
            item = {"type": "message", "id": f"msg_{next(self._ids)}", "role": "assistant"}
            yield (
                item | {"content": [{"type": "output_text", "text": say.text}]},
                {"content": []},
                "output_text",
                say.text,
            )
        for tool, arguments in say.calls:
            number, text = next(self._ids), json.dumps(arguments)
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": tool}
            yield item | {"arguments": text}, {"arguments": ""}, "function_call_arguments", text

    def _blocks(self, say):
        if say.thinking:
            signature = {"type": "signature_delta", "signature": say.signature}
            yield (
                {"type": "thinking", "thinking": ""},
                [{"type": "thinking_delta", "thinking": say.thinking}, signature],
            )
        if say.text:
            yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": say.text}]
        for tool, arguments in say.calls:
            block = {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": tool, "input": {}}
            yield block, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]


def _size(body):
    return len(json.dumps(body.get("messages") or body["input"])) // 4
