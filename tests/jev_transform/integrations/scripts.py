"""The project and the scripts that each framework's agent is given."""

import base64
import re
from itertools import pairwise

from jev_transform import Score
from tests.doubles.provider import history, results

WINDOW = 48_000
AT_ONCE = {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": 0, "JEV_PRESERVE_RECENT": 1}
PNG = b"\x89PNG\r\n" * 50
IMAGE = base64.b64encode(PNG).decode()
MODELS = {"anthropic": "claude-opus-4-6", "chat": "gpt-4.1", "responses": "gpt-5.5"}


class Always:
    def __init__(self, keep_call):
        self.answer = Score(keep_call, 0)

    async def score(self, messages, candidates):
        return {each.number: self.answer for each in candidates}


TRUNCATE = {"settings": AT_ONCE, "judge": Always(keep_call=1)}


def warnings(caplog):
    return [each.message for each in caplog.records if each.name == "jev_transform" and each.levelname == "WARNING"]


def text_of(path):
    return "".join(f"line {number} of {path} says nothing in particular\n" for number in range(200))


def reads(count, folder="src"):
    return [("read_file", {"path": f"{folder}/{number}.txt"}) for number in range(count)]


def marker_ids(body):
    return re.findall(r'jev_recall "([0-9a-f]{8})"', "\n".join(results(body)))


def recall_first(body):
    return "jev_recall", {"query": marker_ids(body)[0]}


def breaks(requests):
    """The requests that do not begin with all of the one before."""
    return [new for old, new in pairwise(requests) if history(new)[: len(history(old))] != history(old)]


class Project:
    def __init__(self):
        self.written = {}

    def tools(self):
        def read_file(path: str) -> str:
            """Reads a file."""
            return text_of(path)

        def write_file(path: str, content: str) -> str:
            """Writes a file."""
            self.written[path] = content
            return "Written."

        return [read_file, write_file]
