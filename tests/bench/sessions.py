"""Large opencode sessions made of real code: the standard library's. Every byte is one that the model sees."""

import json
import sysconfig
from itertools import cycle
from pathlib import Path

CALLS_A_TURN = 25
RESULT_CHARS = 7200
STEP_MS = 10_000


def excerpts():
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    for path in cycle(paths):
        lines, first, size = path.read_bytes().decode("ascii", "ignore").split("\n"), 0, 0
        for index, line in enumerate(lines):
            if (size := size + len(line) + 6) >= RESULT_CHARS:
                text = "\n".join(f"{number + 1}: {lines[number]}" for number in range(first, index))
                yield str(path.relative_to(library)), first + 1, index - first, text
                first, size = index, 0


def _message(role, index, parts):
    model = {"providerID": "anthropic", "modelID": "claude-sonnet-4-6"}
    info = {"id": f"msg_{index}", "sessionID": "ses", "role": role, "time": {"created": index * STEP_MS}}
    parts = [{"id": f"prt_{index}_{at}", **part} for at, part in enumerate(parts)]
    return {"info": info | ({"model": model} if role == "user" else model), "parts": parts}


def session(calls):
    """Four reads to every command."""
    messages = []
    for number, (path, offset, limit, text) in zip(range(calls), excerpts(), strict=False):
        if number % CALLS_A_TURN == 0:
            messages.append(_message("user", len(messages), [{"type": "text", "text": f"Now look at {path}."}]))
        tool, arguments = "read", {"filePath": path, "offset": offset, "limit": limit}
        if number % 5 == 4:
            tool, arguments = "bash", {"command": f"python -m trace --listfuncs {path} {offset}"}
        state = {"status": "completed", "input": arguments, "output": text, "time": {"start": number}}
        call = {"type": "tool", "tool": tool, "callID": f"call_{number}", "state": state}
        parts = [{"type": "step-start"}, {"type": "text", "text": "Reading on."}, call, {"type": "step-finish"}]
        messages.append(_message("assistant", len(messages), parts))
    return messages


def as_chat(messages):
    """The same conversation as OpenAI chat messages."""
    chat = []
    for number, message in enumerate(messages):
        text = "\n".join(part["text"] for part in message["parts"] if part["type"] == "text")
        calls, results = [], []
        for part in (part for part in message["parts"] if part["type"] == "tool"):
            name, state = f"call_{number}_{len(calls)}", part["state"]
            function = {"name": part["tool"], "arguments": json.dumps(state.get("input", {}))}
            calls.append({"id": name, "type": "function", "function": function})
            results.append(
                {"role": "tool", "tool_call_id": name, "content": state.get("output", state.get("error", ""))}
            )
        chat += [
            {"role": message["info"]["role"], "content": text} | ({"tool_calls": calls} if calls else {}),
            *results,
        ]
    return chat
