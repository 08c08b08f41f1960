"""Builds opencode 1.x messages. Each has an id and a time of its own, and the cache is always warm."""

import itertools
import time

from tests.plugin_shim.rules import MARKER, results

SECRET = "only-in-a-result"
_numbers = itertools.count(1)
_TOMORROW = int(time.time() + 86_400) * 1000


def part(kind, **fields):
    return {"id": f"part{next(_numbers)}", "type": kind, **fields}


def tool(name, arguments, output, status="completed", **state):
    result = {"completed": {"output": output}, "error": {"error": output}}.get(status, {})
    state = {"status": status, "input": arguments, "time": {"start": _TOMORROW + next(_numbers)}, **result, **state}
    return part("tool", callID="bash:0", tool=name, state=state)


def _message(parts, **info):
    number = next(_numbers)
    return {"info": {"id": f"message{number}", "time": {"created": _TOMORROW + number}, **info}, "parts": parts}


def prompt(text="Fix the build."):
    return _message([part("text", text=text)], role="user", model={"providerID": "p", "modelID": "m"})


def reply(*parts):
    return _message([part("step-start"), *parts, part("step-finish")], role="assistant", providerID="p", modelID="m")


def output(name, lines=200):
    return "".join(f"{name} prints line {number}, which is {SECRET}\n" for number in range(lines))


def command(name, result=None, **state):
    return reply(tool("bash", {"command": f"./{name}"}, output(name) if result is None else result, **state))


def commands(count, name="job"):
    return [command(f"{name}{number}") for number in range(count)]


def chat(count=6):
    """Enough talk to unpin what precedes it."""
    return [reply(part("text", text=f"Step {number}.")) for number in range(count)]


def conversation(*old):
    """Over the threshold, with `old` and eight large results outside the pinned messages."""
    return [prompt(), *old, *commands(8), *chat()]


def forked(history):
    """A fork gives every message and part a new id."""

    def renamed(each):
        return {**each, "id": f"fork{next(_numbers)}"}

    return [{"info": renamed(message["info"]), "parts": [*map(renamed, message["parts"])]} for message in history]


def texts(messages):
    return list(results(messages).values())


def cut_ids(messages):
    """The recall id of each result that ends in a marker."""
    return [match["id"] for text in texts(messages) if (match := MARKER.search(text or ""))]
