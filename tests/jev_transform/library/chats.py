"""Builds the same conversation in each message format."""

import json

from jev_transform import Score, compact_messages

LONG = "a line of output\n" * 400
AT_ONCE = {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": 0, "JEV_PRESERVE_RECENT": 1}
CAREFUL = {"JEV_COMPACTION_THRESHOLD": 0, "JEV_PRESERVE_RECENT": 1}
SCORES = {"keep": Score(1, 1), "truncate": Score(1, 0), "remove": Score(0, 0)}


class ByPath:
    """Gives each call the verdict that its path starts with."""

    async def score(self, messages, candidates):
        return {each.number: SCORES[each.call.input.get("path", "keep").partition("/")[0]] for each in candidates}


def judged(messages, settings=AT_ONCE, **more):
    return compact_messages(messages, judge=ByPath(), settings=settings, **more)


def rereads(step, **more):
    """Large reads of one file: the last makes the others useless, however the local judge is tuned."""
    return [each for _ in range(12) for each in step("remove/a", result=LONG * 5, **more)]


def user(text="Go on."):
    return {"role": "user", "content": text}


def anthropic(*paths, text="", thinking="", result=LONG, call_id=None):
    """A reply that reads these paths, and its results."""
    blocks = [{"type": "thinking", "thinking": thinking, "signature": "signed"}] if thinking else []
    blocks += [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": call_id or p, "name": "read_file", "input": {"path": p}} for p in paths]
    results = [{"type": "tool_result", "tool_use_id": call_id or path, "content": result} for path in paths]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def openai(*paths, text="", thinking="", result=LONG, call_id=None):
    calls = [
        {
            "id": call_id or p,
            "type": "function",
            "function": {"name": "read_file", "arguments": json.dumps({"path": p})},
        }
        for p in paths
    ]
    reply = {"role": "assistant", "content": text or None, "tool_calls": calls}
    results = [{"role": "tool", "tool_call_id": call_id or path, "content": result} for path in paths]
    return [reply | ({"reasoning_content": thinking} if thinking else {}), *results]


def blocks_in(messages, kind):
    contents = (message["content"] for message in messages if isinstance(message.get("content"), list))
    return [block for content in contents for block in content if block["type"] == kind]


def calls_in(messages):
    """The id of every call."""
    listed = [call for message in messages for call in message.get("tool_calls", ())]
    return [call["id"] for call in listed + blocks_in(messages, "tool_use")]


def results_in(messages):
    """The id and content of every result."""
    own = [(message["tool_call_id"], message["content"]) for message in messages if message["role"] == "tool"]
    return own + [(block["tool_use_id"], block["content"]) for block in blocks_in(messages, "tool_result")]


def responses(*paths, text="", thinking="", result=LONG, call_id=None):
    """The same as items of the Responses API. A reasoning model gives each of its items an id."""

    def named(name):
        return {"id": f"{name}_{paths[0]}"} if thinking else {}

    summary = [{"type": "summary_text", "text": thinking}]
    items = [{"type": "reasoning", **named("rs"), "summary": summary}] if thinking else []
    if text:
        items.append(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **named("msg")}
        )
    for path in paths:
        call = {"call_id": call_id or path, "name": "read_file", "arguments": json.dumps({"path": path})}
        items.append({"type": "function_call", **named(f"fc_{path}"), **call})
    return items + [{"type": "function_call_output", "call_id": call_id or path, "output": result} for path in paths]
