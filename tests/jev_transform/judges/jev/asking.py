"""Asks the real client about a conversation, as the engine would."""

import anyio
from msgspec.structs import replace

from jev_transform.config.settings import parse_settings
from jev_transform.judges import Candidate
from jev_transform.judges.jev.judge import JevJudge
from jev_transform.judges.jev.providers import choose_endpoint
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Message, Status


def prompt(text="Fix the build."):
    return Message(role="user", texts=(text,))


def read(path, text="", result="contents", status=Status.OK):
    call = make_call("read", Kind.READ, {"path": path}, status, result)
    return Message(role="assistant", texts=(text,) if text else (), calls=(call,))


def run(command):
    return Message(role="assistant", calls=(make_call("bash", Kind.COMMAND, {"command": command}, Status.OK, "out"),))


def reads(count, text=""):
    return [prompt(), *(read(f"src/file_{number}.py", text) for number in range(count))]


def first(response, times=1):
    """For `JevDouble(interfere=...)`: this response to the first requests, then the usual ones."""
    left = [response] * times
    return lambda _: left.pop() if left else None


class Asker:
    """One judge, on a clock that only the test moves."""

    def __init__(self, jev=None, one_call_a_batch=False, **variables):
        given = (jev.env if jev else {}) | {name: str(value) for name, value in variables.items()}
        settings, complaints = parse_settings(given)
        assert not complaints
        endpoint = choose_endpoint(settings)
        if one_call_a_batch:
            endpoint = replace(endpoint, provider=endpoint.provider._replace(most_questions=2))
        self.now, self.logged = 0, []
        self.judge = JevJudge(endpoint, settings, lambda *entry: self.logged.append(entry), lambda: self.now)

    @property
    def warnings(self):
        return [text for level, text in self.logged if level == "warn"]

    def ask(self, messages, passes=1):
        """The last pass's scores for every call."""
        calls = [(at, call) for at, message in enumerate(messages) for call in message.calls]
        candidates = [Candidate(number, at, call) for number, (at, call) in enumerate(calls)]

        async def score():
            scores = [await self.judge.score(messages, candidates) for _ in range(passes)]
            await self.judge.aclose()
            return scores[-1]

        return anyio.run(score)
