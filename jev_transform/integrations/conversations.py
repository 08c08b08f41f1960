"""What the integrations share: many conversations at once, in bounded memory, and no failure that fails a request."""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from jev_transform.conversation.transcript import Usage, tokens_in
from jev_transform.errors import CompactionError, LedgerError
from jev_transform.judges import Judge
from jev_transform.judges.choice import choose_judge
from jev_transform.library.overrides import Overrides, settings_with
from jev_transform.library.pruner import PATIENCE_MS, Outgoing, Program, Pruner, to_logger
from jev_transform.library.reader import Format
from jev_transform.library.state import State, as_json, from_json
from jev_transform.library.steps import Part
from jev_transform.log import Level
from jev_transform.store.ledger import Ledger, ledger_path

RECALL_DESCRIPTION = (
    "Returns a tool result that was cut from this conversation. Give the id in its [jev: ...] marker, "
    "or a few words to search the cut results for."
)
SERVER_SIDE_HISTORY = "The provider keeps this conversation's history itself, so there is nothing to prune."

MOST_REMEMBERED_BYTES = 32 * 2**20
RECORD_BYTES = 600
"""What a remembered conversation, and each of its cuts, takes apart from the cuts' text."""
MOST_WARNINGS = 1000


class Conversations:
    """Remembers each conversation's cuts between its runs, under a hash of its history so far.

    It keeps no messages. A run reads its own, so it can never be given another conversation's results.
    """

    def __init__(self, host: str, message_format: Format, judge: Judge | None, settings: Overrides | None) -> None:
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._states: OrderedDict[str, State] = OrderedDict()
        self._bytes = 0
        self.program = Program(host, message_format, settings_with(settings or {}, self.log), judge, True, self.log)
        if not judge:
            choose_judge(self.program.settings, self.log)  # Bad settings raise here, and not in the first request.

    def log(self, level: Level, text: str) -> None:
        """Each warning is given once."""
        with self._lock:
            if level == "warn" and text in self._warned:
                return
            if level == "warn":
                self._warned = {text} | (self._warned if len(self._warned) < MOST_WARNINGS else set())
        to_logger(level, text)

    def latest(self, keys: Iterable[str]) -> State | None:
        with self._lock:
            return next((self._states[key] for key in keys if key in self._states), None)

    def remember(self, key: str, state: State, in_place_of: str | None) -> None:
        """When memory is full, the conversations that have been idle for longest are forgotten."""
        with self._lock:
            for old in {key, in_place_of or key} & self._states.keys():
                self._bytes -= _bytes_of(self._states.pop(old))
            self._states[key] = state
            self._bytes += _bytes_of(state)
            while self._bytes > MOST_REMEMBERED_BYTES:
                self._bytes -= _bytes_of(self._states.popitem(last=False)[1])


class Conversation:
    """One run of an agent. No method raises: a failure is a warning, and the request or the call goes ahead."""

    def __init__(self, conversations: Conversations, name: str, carried: object = None) -> None:
        """`carried` is exported state that the framework has kept for us."""
        self.state = carried
        """The exported state after the last request."""
        self.messages: Sequence[Any] | None = None
        """The history that was last followed."""
        self._all, self._name = conversations, name
        self._pruner: Pruner | None = None
        self._is_readable = False
        self._key: str | None = None

    def follow(self, messages: Sequence[Any], usage: Usage | None = None) -> None:
        """Takes the whole, uncut history of the next request."""
        self.messages, self._is_readable = list(messages), False
        with self._never_failing("The request goes out uncut."):
            pruner = self._pruner or Pruner(self._all.program, self._stored_name())
            pruner.follow(self.messages, usage)
            if not self._pruner and (state := self._earlier_state(pruner)):
                pruner.load(state)
            self._pruner, self._is_readable = pruner, True

    def pruned(self, outgoing: Outgoing) -> list[Any]:
        """The messages that were last followed, with their cuts."""
        if pruner := self._readable():
            with self._never_failing("No new cuts are made."):
                pruner.step(outgoing)
        return self._edited()

    async def pruned_async(self, outgoing: Outgoing) -> list[Any]:
        if pruner := self._readable():
            with self._never_failing("No new cuts are made."):
                await pruner.step_async(outgoing)
        return self._edited()

    def recall(self, query: str) -> str | Part:
        if pruner := self._readable():
            with self._never_failing("A recall was not answered."):
                return pruner.recall(query)
        return "Nothing can be recalled now. Run the tool again only if it changes nothing."

    def refusal(self, tool: str, given: object) -> str | None:
        if pruner := self._readable():
            with self._never_failing("A call was not checked."):
                return pruner.refusal(tool, given)
        return None

    def _readable(self) -> Pruner | None:
        return self._pruner if self._is_readable else None

    def _stored_name(self) -> str:
        """Servers often have no folder to write to. The conversation then goes on as one with no name."""
        try:
            if self._name:
                with closing(Ledger(ledger_path(), patience_ms=PATIENCE_MS)) as ledger:
                    ledger.outside_changes()
        except LedgerError as error:
            self._all.log("warn", f"{error} Cuts are made, but not kept on disk.")
            return ""
        return self._name

    def _earlier_state(self, pruner: Pruner) -> State | None:
        if self.state is not None:
            return from_json(self.state)
        return self._all.latest(reversed(pruner.session.history.lineage()))

    def _edited(self) -> list[Any]:
        messages = list(self.messages or ())
        if (pruner := self._readable()) and not self._all.program.settings.compaction_disabled:
            with self._never_failing("The request goes out uncut."):
                self._remember(pruner)
                return pruner.reader.edited(messages, pruner.session.applied.edits)
        return messages

    def _remember(self, pruner: Pruner) -> None:
        state, history = pruner.export(), pruner.session.history
        self.state = as_json(state)
        # What follows the last call may be a passing note, which the next run's history will not have.
        if history.entries:
            key = history.lineage()[history.entries[-1].message]
            self._all.remember(key, state, in_place_of=self._key)
            self._key = key

    @contextmanager
    def _never_failing(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except CompactionError as error:
            self._all.log("warn", f"{error} {consequence}")
        except Exception as error:
            self._all.log("warn", f"jev-compaction failed with {error!r}. {consequence}")
        finally:
            if self._pruner and self._pruner.session.name:
                self._pruner.close()  # An idle conversation holds no file open. The ledger opens again when needed.


def tokens_beside(system_prompt: str, tools: object) -> int:
    """The size of what a request sends apart from its messages. `tools` is their definitions, as JSON data."""
    return tokens_in(system_prompt) + tokens_in(json.dumps(tools, default=str))


def _bytes_of(state: State) -> int:
    records = 1 + len(state.cuts) + len(state.opinions) + len(state.pacing.carried)
    return RECORD_BYTES * records + sum(len(cut.text) for cut in state.cuts)
