"""Compares us with the pruners that a user could run instead, on the same sessions and the same simulated provider.

python -m tests.fitting.peers SESSION...

Our row has each repository left out of the fit, since the peers were not fitted on these sessions either.
"""

import sys

from langchain.agents.middleware import ContextEditingMiddleware, ModelRequest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from bridge.replay.simulation import MODELS
from jev_transform.sessions.cuts import Action, Edit
from jev_transform.transcript.messages import Kind, Status, tokens_in
from tests.fitting.fit import fit_all
from tests.fitting.recordings import load, ours, replayed

SPARED_TURNS = 2
SPARED_TOKENS = 40_000
LEAST_TOKENS = 20_000
CLEARED = "[Old tool result content cleared]"


def opencode_pruner(session, messages, needs):
    """The rule of opencode's optional pruner. The real one runs inside the host, so it cannot replay a recording."""
    cleared = []

    def policy(history, now):
        prompts = [at for at, message in enumerate(history) if message.role == "user"]
        # It runs when a turn ends, so the newest prompt has not been written yet.
        if history[-1].role == "user" and len(prompts) > SPARED_TURNS:
            done = {(edit.message, edit.call) for edit in cleared}
            spared, due = 0, {}
            for at in reversed(range(prompts[-SPARED_TURNS - 1])):
                for place, call in reversed(list(enumerate(history[at].calls))):
                    if call.status is Status.OK and call.kind is not Kind.SKILL and (at, place) not in done:
                        spared += tokens_in(call.result)
                        due |= {(at, place): tokens_in(call.result)} if spared > SPARED_TOKENS else {}
            if sum(due.values()) > LEAST_TOKENS:
                cleared.extend(Edit(Action.TRUNCATE, at, place, CLEARED) for at, place in due)
        return cleared

    return policy


def langchain_middleware(session, messages, needs):
    """The real `ContextEditingMiddleware`, with its defaults."""
    middleware, converted = ContextEditingMiddleware(), [_for_langchain(*each) for each in enumerate(messages)]

    def policy(history, now):
        request = ModelRequest(model=None, messages=[each for step in converted[: len(history)] for each in step])
        sent = middleware.wrap_model_call(request, lambda edited: edited.messages)
        return [
            Edit(Action.TRUNCATE, *map(int, each.tool_call_id.split(":")), each.content)
            for each in sent
            if each.response_metadata.get("context_editing")
        ]

    return policy


def _for_langchain(at, message):
    text = "\n".join(message.reasoning + message.texts)
    if message.role == "user":
        return [HumanMessage(text)]
    calls = {f"{at}:{place}": call for place, call in enumerate(message.calls)}
    uses = [{"id": name, "name": call.tool, "args": dict(call.input)} for name, call in calls.items()]
    return [
        AIMessage(text, tool_calls=uses),
        *(ToolMessage(call.result, tool_call_id=name) for name, call in calls.items()),
    ]


def main():
    sessions = [load(path) for path in sys.argv[1:]]
    held_out = fit_all(sessions)[1]
    policies = {"jev-compaction": None, "opencode": opencode_pruner, "LangChain": langchain_middleware}
    for cache in ("breakpoint", "prefix"):
        for name, policy in policies.items():
            policy = policy or ours(MODELS[cache], lambda session: held_out[session.repository])
            print(cache, name, replayed(sessions, MODELS[cache], policy), flush=True)


if __name__ == "__main__":
    main()
