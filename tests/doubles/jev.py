"""A stand-in for the System One API, with its limits and error bodies. Its scores are whatever a test says."""

import json

from tests.doubles.server import Response, Server

KEY = "made-up-key-for-tests"
TOO_MANY_TOKENS = Response(400, {"detail": {"error_type": "max_tokens_exceeded", "message": "Too many tokens."}})
BAD_KEY = Response(401, {"detail": {"error_type": "authentication_error", "message": "Invalid API key."}})


def count_tokens(text):
    return sum(1 if char.isdigit() or not char.isascii() else 0.27 for char in text)


class JevDouble(Server):
    """`score(instructions)` gives (keep_call, keep_result) for the call that a question names.

    `rate_run(instructions)` gives (routine, hurts) for a run of lines. `interfere(received)` may return a
    `Response` to send instead.
    """

    def __init__(
        self,
        score=lambda instructions: (0.9, 0.1),
        interfere=lambda received: None,
        state_limit=32_000,
        rate_run=lambda instructions: (0.9, 0.1),
    ):
        super().__init__()
        self.score, self.interfere, self.state_limit = score, interfere, state_limit
        self.rate_run = rate_run
        self.replies = []

    @property
    def env(self):
        return {"JEV_PROVIDER": "custom", "JEV_BASE_URL": self.url, "JEV_API_KEY": KEY}

    def respond(self, received):
        response = self.interfere(received) or self._refusal(received)
        if response:
            return response
        answers = {
            name: {"type": "noul", "noul": self._answer(name, question["instructions"])}
            for name, question in received.body["questions"].items()
        }
        self.replies.append({"model": "double", "answers": answers, "usage": {"input_tokens": 1, "output_tokens": 1}})
        return Response(200, self.replies[-1])

    def _answer(self, name, instructions):
        pair = self.score(instructions) if name.startswith("keep_") else self.rate_run(instructions)
        return pair[name.startswith(("keep_result", "hurts"))]

    def use_tls(self, context):
        self._listener.socket = context.wrap_socket(self._listener.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self

    def _refusal(self, received):
        body = received.body
        if received.path != "/v1/systemone":
            return Response(404, {"detail": "Not Found"})
        if received.headers.get("authorization") != f"Bearer {KEY}":
            return BAD_KEY
        try:
            json.dumps(body, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return Response(400, {"detail": "There was an error parsing the body"})
        state = count_tokens(body["state"])
        questions = [7 + count_tokens(json.dumps(each, ensure_ascii=False)) for each in body["questions"].values()]
        too_many = state + max(questions) > self.state_limit or 259 + state + sum(questions) > 64_000
        return TOO_MANY_TOKENS if too_many else None
