"""Plays a conversation of OpenAI chat messages to a real llama-server, through `serve`."""

import hashlib
from functools import cache
from itertools import islice
from typing import NamedTuple

import httpx

from tests.bench.sessions import excerpts
from tests.jev_transform.library import chats
from tests.more.servers import Serve

STEPS_A_TURN = 25


class Played(NamedTuple):
    prompts: list[int]
    read: list[int]
    """For each request that was served, the server's count of its tokens, and of those that were not in its cache."""
    refusal: str
    log: str


@cache
def _pieces_of_code():
    return [text for *_, text in islice(excerpts(), 200)]


def code(number, chars):
    return _pieces_of_code()[number][:chars]


def table(number, chars):
    rows = (f"{row},2026-{row % 12 + 1:02}-{row % 28 + 1:02},{row * 7717 % 65521 / 100}" for row in range(number, 9999))
    return "\n".join(["id,day,amount", *rows])[:chars]


def hashes(number, chars):
    names = (f"build/{number}/part{at}.o" for at in range(chars // 60))
    return "\n".join(f"{hashlib.sha256(name.encode()).hexdigest()}  {name}" for name in names)[:chars]


def made_up_result(number, largest):
    """Three in five are code, and the others a table or hashes. Their sizes go up and down."""
    return (code, table, code, hashes, code)[number % 5](number, largest * (1 + number * 3 % 8) // 8)


def made_up_session(steps, largest):
    messages = [{"role": "system", "content": "You are a coding agent."}]
    for number in range(steps):
        if number % STEPS_A_TURN == 0:
            messages += [{"role": "assistant", "content": "That part is done."}] if number else []
            messages.append(chats.user(f"Check part {number // STEPS_A_TURN} of the build."))
        messages += chats.openai(f"data/{number}", text="Reading on.", result=made_up_result(number, largest))
    return messages


def play(folder, llama, messages, most=None, *, pruned=True):
    """Makes the request before each reply, and the one after the last, until one is refused."""
    ends = [at for at, each in enumerate(messages) if each["role"] == "assistant" != messages[at - 1]["role"]]
    ends += [len(messages)] if messages[-1]["role"] != "assistant" else []
    prompts, read = [], []
    with Serve(folder, llama.url) as proxy, httpx.Client(trust_env=False, timeout=120) as client:
        for end in ends[:most]:
            body = {"model": "coder", "messages": messages[:end], "max_tokens": 1}
            response = client.post(f"{proxy.url if pruned else llama.url}/v1/chat/completions", json=body)
            if not response.is_success:
                return Played(prompts, read, response.text, proxy.log)
            prompts.append(response.json()["usage"]["prompt_tokens"])
            read.append(response.json()["timings"]["prompt_n"])
        return Played(prompts, read, "", proxy.log)
