"""What the frameworks share: one run of an agent, in which no failure of ours fails a request or a tool."""

import glob
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from jev_transform.config.settings import Role
from jev_transform.errors import CompactionError
from jev_transform.formats.dialects import ANY
from jev_transform.formats.reader import Format, Reader
from jev_transform.formats.steps import Part
from jev_transform.library.messages import Outgoing, open_session, prune, recall, refusal, retried
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.sessions import OpenSession
from jev_transform.service.state import State, as_json, from_json
from jev_transform.transcript.messages import ONLY_READS, Kind, Usage, tokens_in

SERVER_SIDE_HISTORY = "The provider keeps this conversation's history itself, so there is nothing to prune."


class Run:
    """No method raises. Each may wait for the ledger or the judge, so async code calls it through `run_in_thread`."""

    def __init__(
        self, front_end: FrontEnd, message_format: Format, label: str, carried: object = None, key: Hashable = None
    ) -> None:
        """Begins a run. `carried` is state that the framework has kept for us.

        With a `key`, the session stays in memory for the next run that has the same key and the state that it left.
        """
        self.state = carried
        """The exported state after the last request."""
        self.messages: Sequence[Any] | None = None
        """The history that was last followed."""
        self._front_end, self._is_readable = front_end, False
        sessions, new = front_end.service.sessions, partial(open_session, front_end, message_format, label=label)
        # Another process, or a step back in time, may have changed the state.
        if key and (warm := sessions.find((front_end, key))) and warm.exported != carried:
            sessions.drop((front_end, key))
        self._opened: OpenSession[Reader] = sessions.use((front_end, key), new) if key else new()

    def follow(self, messages: Sequence[Any]) -> None:
        """Takes the whole, uncut history that led to a call."""
        with self._opened.lock:
            self._follow(messages, None)

    def resume(self, messages: Sequence[Any]) -> None:
        """Follows this history if none has been yet. After an approval, tools are called before any request is made."""
        with self._opened.lock:
            if self.messages is None:
                self._follow(messages, None)

    def note_hints(self, read_only: Mapping[str, object]) -> None:
        """Takes each tool's own word on whether it only reads. That never lifts a guard."""
        hints: list[tuple[str, Role]] = [
            (glob.escape(tool), "reads" if hint else "acts")
            for tool, hint in sorted(read_only.items())
            if isinstance(hint, bool) and ANY.kind_of(tool, {}) in (Kind.OTHER, *ONLY_READS)
        ]
        with self._opened.lock:  # A tool that is no longer offered still has its calls in the history.
            self._opened.hints = tuple((dict(self._opened.hints) | dict(hints)).items())

    def pruned(self, messages: Sequence[Any], outgoing: Outgoing, usage: Usage | None = None) -> list[Any]:
        """Takes the whole, uncut history of the next request, and returns it with its cuts."""
        opened = self._opened
        with opened.lock:
            self._follow(messages, usage)
            if self._is_readable and not self._front_end.settings.compaction_disabled:
                with self._never_failing("No new cuts are made."):
                    prune(opened, outgoing._replace(has_usage=usage is not None))
                with self._never_failing("The request goes out uncut."):
                    self._remember(opened)
                    return opened.reader.edited(messages, opened.session.applied.edits)
        return list(messages)

    def retried(self, error: Exception) -> list[Any] | None:
        """Takes the provider's error for the last request. Returns smaller messages, if those are worth a try."""
        if self._is_readable and not self._front_end.settings.compaction_disabled:
            with self._opened.lock, self._never_failing("Nothing is learnt from the provider's error."):
                smaller = retried(self._opened, self.messages or (), error)
                self._remember(self._opened)
                return smaller
        return None

    def recall(self, query: str) -> str | Part:
        """Answers `jev_recall`."""
        if self._is_readable:
            with self._opened.lock, self._never_failing("A recall was not answered."):
                return recall(self._opened, query)
        return "Nothing can be recalled now. Run the tool again only if it changes nothing."

    def refusal(self, tool: str, given: object) -> str | None:
        """Returns what to tell the model in place of running this call, or None to let it run."""
        if self._is_readable:
            with self._opened.lock, self._never_failing("A call was not checked."):
                return refusal(self._opened, tool, given)
        return None

    def _follow(self, messages: Sequence[Any], usage: Usage | None) -> None:
        self.messages, self._is_readable = list(messages), False
        with self._never_failing("The request goes out uncut."):
            self._opened.reader.follow(self.messages, usage)
            self._opened.follow(self._opened.reader.transcript, partial(self._earlier_state, self._opened))
            self._is_readable = True

    def _earlier_state(self, opened: OpenSession[Reader]) -> State | None:
        """Returns the state for a session that has none yet: the framework's, or the one that this history left."""
        if opened.exported is not None:
            return None
        keys = ((self._front_end, each) for each in reversed(opened.session.history.lineage()))
        state = self._front_end.service.sessions.state_under(keys) if self.state is None else from_json(self.state)
        opened.exported = self.state or {}
        return state

    def _remember(self, opened: OpenSession[Reader]) -> None:
        state, history = opened.export(), opened.session.history
        self.state = opened.exported = as_json(state)
        # What follows the last call may be a passing note, which the next run's history will not have.
        if history.entries:
            key = (self._front_end, history.lineage()[history.entries[-1].message])
            self._front_end.service.sessions.remember(key, state, in_place_of=opened.remembered_as)
            opened.remembered_as = key

    @contextmanager
    def _never_failing(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The program's own judge may have raised it, so its words are worth showing. The log masks them.
            own = error if isinstance(error, CompactionError) else f"jev-compaction failed with {error!r}."
            self._front_end.log("warn", f"{own} {consequence}")


def tokens_beside(system_prompt: str, tools: object) -> int:
    """Returns the size of what a request sends apart from its messages. `tools` is their definitions, as JSON data."""
    return tokens_in(system_prompt) + tokens_in(json.dumps(tools, default=str))
