"""A provider that refuses what the real ones are documented to refuse. It shares no code with the product.

It also writes replies in each format, with signatures that bind them to the request where the model does that.
"""

import hashlib
import json
from itertools import count

BINDING = ("claude-opus-5-5", "claude-latest", "house-model")
NEEDS_REASONING = ("kimi-k3", "deepseek-v4", "google/gemini-3-pro")
MODELS = {
    "anthropic": ["claude-sonnet-4-6", *BINDING],
    "chat": ["gpt-5.4", *NEEDS_REASONING],
    "responses": ["gpt-5.4", "gpt-6.2"],
}
IDS = count()


def blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def prefixes(messages):
    """For each message and for the reply, a hash of all that precedes it apart from thinking."""
    digest = hashlib.sha256()
    for message in messages:
        yield digest.hexdigest()
        digest.update(json.dumps([each for each in blocks(message) if each["type"] != "thinking"]).encode())
    yield digest.hexdigest()


def reply(form, model, sent, text, calls, thought):
    """`calls` has an id, a tool and an input for each. `thought` is None for no reasoning."""
    number = next(IDS)
    if form == "anthropic":
        signature = f"bound {list(prefixes(sent))[-1]} {number}" if model in BINDING else f"free {number}"
        content = [{"type": "thinking", "thinking": thought, "signature": signature}] * (thought is not None)
        content += [{"type": "text", "text": text}] * bool(text)
        content += [{"type": "tool_use", "id": id, "name": tool, "input": given} for id, tool, given in calls]
        return [{"role": "assistant", "content": content}]
    calls = [(id, {"name": tool, "arguments": json.dumps(given)}) for id, tool, given in calls]
    if form == "chat":
        listed = [{"id": id, "type": "function", "function": function} for id, function in calls]
        if listed and "gemini" in model:
            listed[0]["extra_content"] = {"google": {"thought_signature": f"signed {number}"}}
        message = {"role": "assistant", "content": text or None} | ({"tool_calls": listed} if listed else {})
        needs = model in NEEDS_REASONING
        return [message | ({"reasoning_content": f"{thought or ''} {number}"} if needs or thought else {})]
    items = [{"type": "reasoning", "id": f"rs_{number}", "summary": [{"type": "summary_text", "text": thought}]}]
    items *= thought is not None
    named = (lambda kind: {"id": f"{kind}_{number}"}) if items else (lambda kind: {})
    items += [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **named("msg")}
    ] * bool(text)
    return items + [
        {"type": "function_call", "call_id": id, **call, **named(f"fc{at}")} for at, (id, call) in enumerate(calls)
    ]


def answers(form, results):
    if form == "anthropic":
        return [
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": id, "content": each} for id, each in results],
            }
        ]
    if form == "chat":
        return [{"role": "tool", "tool_call_id": id, "content": each} for id, each in results]
    return [{"type": "function_call_output", "call_id": id, "output": each} for id, each in results]


def calls_and_results(messages):
    """Each call as (id, input), and each result as (id, content), in order."""
    calls, results = [], []
    for message in messages:
        calls += [(each["id"], each["function"]["arguments"]) for each in message.get("tool_calls", ())]
        if message.get("type") == "function_call":
            calls.append((message["call_id"], message["arguments"]))
        elif message.get("type") == "function_call_output" or message.get("role") == "tool":
            results.append(
                (message.get("call_id") or message["tool_call_id"], message.get("output", message.get("content")))
            )
        else:
            calls += [(each["id"], json.dumps(each["input"])) for each in blocks(message) if each["type"] == "tool_use"]
            results += [
                (each["tool_use_id"], each["content"]) for each in blocks(message) if each["type"] == "tool_result"
            ]
    return calls, results


def refusals(form, model, sent, whole):
    """Every reason to refuse this request. `whole` is the history as the provider wrote it."""
    calls, results = calls_and_results(sent)
    all_calls, all_results = calls_and_results(whole)
    running = len(all_calls) - len(all_results)
    if len(calls) - len(results) != running or not {id for id, _ in results} <= {id for id, _ in calls}:
        yield "a call and its result are parted"
    if not set(calls) <= set(all_calls):
        yield "an input has changed"
    if json.dumps(sent).count("browser_state") != json.dumps(whole).count("browser_state"):
        yield "an unknown block has gone"
    alone = [each for _, each in all_results if isinstance(each, list) and each[0]["type"] == "browser_state"]
    if any(each not in [content for _, content in results] for each in alone):
        yield "a result that must be one block is something else"
    yield from {"anthropic": _anthropic, "chat": _chat, "responses": _responses}[form](model, sent, whole)


def _anthropic(model, sent, whole):
    roles = [each["role"] for each in sent]
    for at, (message, prefix) in enumerate(zip(sent, prefixes(sent), strict=False)):
        own = blocks(message)
        if not own or own[-1]["type"] == "thinking":
            yield "a message is empty, or ends with thinking"
        if roles[at] == "system" and (roles[at - 1] != "user" or roles[at + 1 : at + 2] not in ([], ["assistant"])):
            yield "a system message is out of place"
        signatures = [each["signature"].split() for each in own if each["type"] == "thinking"]
        if any(each[0] == "bound" and each[1] != prefix for each in signatures):
            yield "thinking is bound to another history"


def _chat(model, sent, whole):
    turn = max(at for at, each in enumerate(sent) if each["role"] == "user")
    for message in (each for each in sent[turn:] if each.get("tool_calls")):
        # Where ids repeat, several replies may have made this very call.
        originals = [each for each in whole if message["tool_calls"][0] in each.get("tool_calls", ())]
        had_reasoning = all("reasoning_content" in each for each in originals)
        if model in NEEDS_REASONING and had_reasoning and "reasoning_content" not in message:
            yield "a call of this turn has lost its reasoning"
        was_signed = all("extra_content" in each["tool_calls"][0] for each in originals)
        if was_signed and "extra_content" not in message["tool_calls"][0]:
            yield "the signed call has gone"


def _responses(model, sent, whole):
    reasoning = set()
    for item, after in zip(sent, [*sent[1:], {}], strict=True):
        kind, _, number = item.get("id", "_").partition("_")
        if kind == "rs":
            reasoning.add(number)
            if not after.get("id", "").endswith(f"_{number}"):
                yield "a reasoning item is without the item that it led to"
        elif kind and number not in reasoning:
            yield "an item is without its reasoning"
