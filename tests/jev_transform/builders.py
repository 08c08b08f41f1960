"""Builds transcripts, and drives the real engine over them."""

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.engine import Engine
from jev_transform.judges import Score
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.sessions.cuts import Abilities, Action
from jev_transform.sessions.session import Session
from jev_transform.store import recall as recalling
from jev_transform.store.ledger import Ledger
from jev_transform.store.memory import Memory
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.history import digest_of
from jev_transform.transcript.messages import Kind, Message, Status, input_tokens, prose_tokens, result_tokens

CLAUDE = Model(
    id="anthropic/claude-sonnet-4-6", token_rate=1, input_price=3, cache_read_price=0.3, cache_write_price=3.75
)
GPT = Model(id="openai/gpt-5.4", token_rate=1, input_price=2.5, cache_read_price=0.25)
STEP_MS = 5000
HOUR_MS = 3_600_000


def filler(tokens, word="plain"):
    """About this many tokens of lines that hold no distinctive name."""
    line = f"{word} output that goes on and on".ljust(33) + " {:05}\n"
    return "".join(line.format(number) for number in range(tokens * 4 // len(line.format(0))))


def read(path, text=None, **arguments):
    return make_call("read", Kind.READ, {"filePath": path, **arguments}, Status.OK, text or filler(3000))


def run(command, text=None, status=Status.OK, **arguments):
    return make_call("bash", Kind.COMMAND, {"command": command, **arguments}, status, text or filler(3000))


def edit(path, old="old"):
    return make_call("edit", Kind.EDIT, {"filePath": path, "oldString": old, "newString": "new"}, Status.OK, "Done.")


def write(path, content):
    return make_call("write", Kind.EDIT, {"filePath": path, "content": content}, Status.OK, "Done.")


def recall(query, text):
    return make_call("jev_recall", Kind.OTHER, {"query": query}, Status.OK, text)


def source(name="module", functions=200):
    """A source file of about 100 bytes for each function."""
    return "".join(
        f"def {name}_step_{number}(value):\n    total = value * {number} + len('{name}')\n"
        f"    return total - {number}\n\n"
        for number in range(functions)
    )


def numbered(text, first=1):
    return "\n".join(f"{number}: {line}" for number, line in enumerate(text.split("\n"), first))


def tool(name, kind, text=None, **arguments):
    return make_call(name, kind, arguments, Status.OK, text or filler(3000))


class FixedJudge:
    """`score` is a pair, or a function of the call that gives one."""

    def __init__(self, score):
        self._score = score if callable(score) else lambda call: score
        self.asked = []

    async def score(self, messages, candidates):
        self.asked.append([candidate.call for candidate in candidates])
        return {candidate.number: Score(*self._score(candidate.call)) for candidate in candidates}


class Talk:
    """A conversation that starts with one prompt. `step` and `user` return the new message's index."""

    def __init__(
        self,
        prompt="Do the work.",
        *,
        model=CLAUDE,
        judge=None,
        abilities=None,
        directory="",
        ledger=None,
        name="test",
        **settings,
    ):
        self.messages, self.logged, self.model = [], [], model
        log = lambda level, text: self.logged.append((level, text))  # noqa: E731
        self.engine = Engine(Settings(**settings), judge, ledger or Ledger(), log)
        self.session = Session(name, abilities or Abilities(recall=True), directory)
        self.user(prompt)

    def user(self, text="Go on."):
        return self._add(Message(role="user", texts=(text,)))

    def step(self, *calls, text="", **fields):
        texts = (text,) if text else ()
        return self._add(Message(role="assistant", calls=calls, texts=texts, model=self.model.id, **fields))

    def idle(self, count=6):
        for _ in range(count):
            self.step(text="Thinking it over.")

    def request(self, idle_ms=STEP_MS, **fields):
        self.session.update(self.messages, self.engine.tuning.settings.roles)
        request = Request(now=self.messages[-1].time + idle_ms, **{"model": self.model} | fields)
        self.outcome = self.engine.step(self.session, request)
        return self.outcome

    def force(self):
        return self.request(trigger=Trigger.FORCED)

    def later(self):
        """A dozen searches, an edit elsewhere, and a new prompt after the cache has expired. The searches are cut."""
        logs = [self.step(tool("grep", Kind.SEARCH, filler(1500), pattern=str(len(self.messages)))) for _ in range(12)]
        self.step(edit("/elsewhere/other.py"))
        self.user()
        self.request(HOUR_MS)
        assert not self.is_whole(logs[0])

    def much_later(self):
        """So many turns on that whatever no guard protects is cut."""
        for _ in range(12):
            self.idle(10)
            self.user()
        self.later()

    def id_of(self, message, call=0):
        return digest_of(self.messages[message].calls[call])[:8]

    def refusal(self, call):
        found = self.engine.refusal(self.session, call)
        return found and found.text

    def recall(self, query):
        return recalling.recall(
            query, self.session, Memory(), self.engine.ledger, recalling.Space(recalling.PageSize())
        ).text

    def sent(self, message, call=0):
        """The result as the last request sent it, or None if the call has gone."""
        for each in self.outcome.edits:
            if each.message == message and (each.call == call or each.action is Action.DROP_MESSAGE):
                return each.text
        return self.messages[message].calls[call].result

    def is_whole(self, message, call=0):
        return self.sent(message, call) == self.messages[message].calls[call].result

    def is_truncated(self, message, call=0):
        return "[jev: this call ran" in (self.sent(message, call) or "")

    def _add(self, message):
        self.messages.append(replace(message, time=len(self.messages) * STEP_MS))
        return len(self.messages) - 1


def message_tokens(message):
    return prose_tokens(message) + sum(input_tokens(call) + result_tokens(call) for call in message.calls)
