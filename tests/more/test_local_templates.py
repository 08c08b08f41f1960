"""Pruned and folded requests under the real chat templates of open models, as llama-server renders them."""

import json

import pytest

from jev_transform import Compactor
from tests.jev_transform.library import chats
from tests.more.servers import Llama

TEMPLATES = [
    "Qwen-Qwen3-0.6B",
    "Qwen3-Coder",
    "meta-llama-Llama-3.1-8B-Instruct",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "google-gemma-4-31B-it",
    "deepseek-ai-DeepSeek-V3.1",
    "GLM-4.6",
    "openai-gpt-oss-120b",
]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "read_file",
            "description": "Reads a file.",
            "parameters": {"type": "object", "properties": {"path": {"type": "string", "description": "Its path."}}},
        },
    }
]
SETTINGS = {
    "careful": {"JEV_MODE": "careful", "JEV_CONTEXT_LIMIT": 24_000},
    "room": {"JEV_MODE": "room", "JEV_CONTEXT_LIMIT": 24_000},
    "eager": {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": 0},
    "budget": {"JEV_BUDGET": 5000},
    "folded": {"JEV_CONTEXT_LIMIT": 5000},
    "folded to a count": {"JEV_CONTEXT_LIMIT": 1500},
}


def history():
    """Has steps with and without words, calls that may go or only be shortened, and several turns."""
    messages = [{"role": "system", "content": "You are a coding agent."}]
    for turn in range(4):
        messages.append(chats.user(f"Check part {turn}."))
        for number in range(10 * turn, 10 * turn + 10):
            path = f"{'remove' if number % 3 else 'truncate'}/{number % 20}"
            result = "".join(f"line {line} of file {number % 20} is plain\n" for line in range(100))
            text = f"Now for step {number}." if number % 4 < 2 else ""
            messages += chats.openai(path, text=text, result=result, call_id=f"call{number:05}")
        messages.append({"role": "assistant", "content": f"Part {turn} is done."})
    return messages[:-1]


@pytest.fixture(scope="module", params=TEMPLATES)
def rendered(request, tmp_path_factory):
    with Llama(tmp_path_factory.mktemp("llama"), 1024, request.param) as llama:

        def render(messages):
            response = llama.client.post("/apply-template", json={"messages": messages, "tools": TOOLS})
            assert response.is_success, response.text
            return response.json()["prompt"]

        yield render


def lost_lines(messages, prompt):
    """Some templates write a result as a JSON string."""
    lines = {line for message in messages for line in (message["content"] or "").splitlines()}
    return {line for line in lines if line not in prompt and json.dumps(line)[1:-1] not in prompt}


@pytest.mark.parametrize("mode", SETTINGS)
def test_pruned_request_renders_with_no_text_lost(rendered, mode):
    whole = history()
    compactor = Compactor(model="tiny.gguf", judge=chats.ByPath(), settings=SETTINGS[mode], recall=True)
    sent = compactor.compact(whole).messages
    prompt = rendered(sent)
    # gpt-oss drops what was said beside a call in an earlier turn, with or without us.
    dropped_anyway = lost_lines(whole, rendered(whole))

    assert "[jev: this call ran" in prompt
    assert ("are folded" in prompt) == mode.startswith(("folded", "budget"))
    assert lost_lines(sent, prompt) <= dropped_anyway
    assert all(line.startswith("Now for step") for line in dropped_anyway)
