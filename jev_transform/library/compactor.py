"""The library's entry points: one pass over a list of messages, or a conversation request after request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Generic, Literal, TypeVar

from msgspec.structs import replace

from jev_transform.config.environment import Overrides, with_tools
from jev_transform.config.settings import Role
from jev_transform.formats.blocks import plain
from jev_transform.formats.chat import parsed
from jev_transform.formats.overflow import overflow_in
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.usage import read_usage
from jev_transform.judges import Judge
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.messages import Outgoing, front_end_for, open_session, prune, recall, refusal
from jev_transform.outcome import Outcome
from jev_transform.policy.answers import CallVerdict
from jev_transform.provider.model import Model
from jev_transform.request import Trigger
from jev_transform.service.state import as_json, from_json
from jev_transform.transcript.markers import ID_LENGTH

EXPORTED_USAGES = 12

ChatMessage = TypeVar("ChatMessage")


@dataclass(frozen=True, kw_only=True)
class Decision:
    message: int
    """The index of the message that makes the call, in the list that was passed in."""
    call_id: str
    id: str
    """The id that its marker shows if it is cut, and that `Compactor.restore` takes."""
    tool: str
    verdict: Literal["keep", "truncate", "remove"]
    reason: str
    tokens: int
    """The size of the result before this pass."""
    freed: int


@dataclass(frozen=True, kw_only=True)
class Stats:
    tokens_before: int
    tokens_after: int
    judge: str
    """`local`, a provider's name, or the class name of the caller's own judge."""
    report: str
    """What was cut, or why nothing was."""
    too_large: bool
    """Even with its cuts, the request is over a limit on tokens, images or bytes."""


@dataclass(frozen=True, kw_only=True)
class Compaction(Generic[ChatMessage]):
    messages: list[ChatMessage]
    decisions: list[Decision]
    """One for each call that this pass considered."""
    stats: Stats

    @property
    def reduction_ratio(self) -> float:
        """The share of the tokens that was left out, from 0 to 1."""
        return 1 - self.stats.tokens_after / self.stats.tokens_before if self.stats.tokens_before else 0.0


def compact_messages(
    messages: Sequence[ChatMessage],
    *,
    model: str = "",
    judge: Judge | None = None,
    settings: Overrides | None = None,
    tools: Mapping[str, Role] | None = None,
) -> Compaction[ChatMessage]:
    """Cuts now, whatever it costs the provider's cache. Nothing is stored, and `messages` is not changed."""
    return Compactor(model=model, judge=judge, settings=settings, tools=tools).compact(messages, force=True)


async def compact_messages_async(
    messages: Sequence[ChatMessage],
    *,
    model: str = "",
    judge: Judge | None = None,
    settings: Overrides | None = None,
    tools: Mapping[str, Role] | None = None,
) -> Compaction[ChatMessage]:
    """Does what `compact_messages` does, without blocking the event loop."""
    return await run_in_thread(
        partial(compact_messages, messages, model=model, judge=judge, settings=settings, tools=tools)
    )


class Compactor:
    """One conversation. Give it the whole, uncut history before each request, one request at a time.

    `tools` says what each tool is, by its name or a glob: "reads", "acts", "user" or "instructions".
    With a `session` name the cuts are kept on disk, and a later process sends the same bytes.
    With `state`, which `export()` returned, it carries on where that `Compactor` was.
    With `recall`, markers tell the model to call a `jev_recall` tool, which the program answers with `recall()`.
    """

    def __init__(
        self,
        *,
        model: str = "",
        judge: Judge | None = None,
        settings: Overrides | None = None,
        tools: Mapping[str, Role] | None = None,
        session: str | None = None,
        recall: bool = False,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self._opened = open_session(
            front_end_for("library", judge, with_tools(settings, tools)), PROVIDERS, session or ""
        )
        if state is not None:
            self._opened.load(from_json(state))
            self._opened.reader.usages = dict(self._opened.last.usages)
        self._model, self._offers_recall = Model(id=model), recall
        self._opened.session.abilities = replace(self._opened.session.abilities, recall=recall)

    def compact(
        self, messages: Sequence[ChatMessage], *, force: bool = False, usage: object = None
    ) -> Compaction[ChatMessage]:
        """Applies the cuts made so far, and makes new ones when that is worth it, or with `force`.

        `usage` is the `usage` field of the provider's response that is the newest reply in `messages`.
        """
        opened, reported = self._opened, read_usage(usage)
        if not opened.reader.steps and len(messages) <= max(opened.reader.usages, default=-1):
            opened.reader.usages = {}  # They came with the state, and are of a longer history.
        opened.reader.follow(messages, reported)
        opened.follow(opened.reader.transcript)
        trigger = Trigger.FORCED if force else Trigger.REQUEST
        outgoing = Outgoing(self._model, None, trigger, self._offers_recall, has_usage=reported is not None)
        return self._result(messages, prune(opened, outgoing))

    async def compact_async(
        self, messages: Sequence[ChatMessage], *, force: bool = False, usage: object = None
    ) -> Compaction[ChatMessage]:
        """Does what `compact` does, without blocking the event loop."""

        def in_turn() -> Compaction[ChatMessage]:
            with self._opened.lock:  # A request that was cancelled may still be running.
                return self.compact(messages, force=force, usage=usage)

        return await run_in_thread(in_turn)

    def refused(self, error: object) -> bool:
        """Takes the provider's error for the last request: an exception, or the body of the response.

        Returns whether it was a refusal for size. If so, `compact` now knows the real size and window, so try again.
        """
        if overflow := overflow_in(error):
            self._opened.note_overflow(*overflow)
        return overflow is not None

    def recall(self, query: str) -> Any:
        """Answers `jev_recall` with an original by its id, or a search of all that the model no longer sees.

        It is a string, or the original's own blocks if it had images.
        """
        found = recall(self._opened, query)
        return found if isinstance(found, str) else plain(found.block.content)

    def refusal(self, tool: str, arguments: object) -> str | None:
        """Returns what to answer in place of running this call, if it would carry a cut into a file. None lets it run.

        `arguments` is an object, or its JSON text. The call is checked against the history that was last passed.
        """
        return refusal(self._opened, tool, parsed(plain(arguments)))

    def restore(self, id: str | None = None) -> list[str]:
        """Takes back the cut with this marker id, or all cuts, for good. Returns the ids that are newly restored."""
        return self._opened.restore(id)

    def export(self) -> dict[str, Any]:
        """Returns the cuts so far, as a JSON value for `Compactor(state=...)`."""
        usages = dict(sorted(self._opened.reader.usages.items())[-EXPORTED_USAGES:])
        return as_json(replace(self._opened.export(), usages=usages))

    def close(self) -> None:
        """Closes the ledger's file, which opens again when any session needs it."""
        if self._opened.session.name:
            self._opened.front_end.service.ledger.close()

    def _result(self, messages: Sequence[ChatMessage], outcome: Outcome) -> Compaction[ChatMessage]:
        reader = self._opened.reader
        if outcome.freed and not self._model.id and any(each.signed for each in reader.transcript):
            self._opened.front_end.log(
                "warn", "Pass model=: some models reject their signed thinking once older messages are cut."
            )
        session = self._opened.session
        aside, stored_cuts = session.counted(reader.aside_tokens), session.counted(session.history.hidden)
        stats = Stats(
            tokens_before=outcome.tokens + outcome.hidden - stored_cuts + aside,
            tokens_after=outcome.tokens + aside,
            judge=self._opened.front_end.judge_name,
            report=outcome.report,
            too_large=self._opened.last.too_large,
        )
        decisions, steps, entries = [], reader.steps, self._opened.session.history.by_message
        for each in outcome.verdicts:
            use = steps[each.message].exchanges[each.call].use
            decisions.append(_decision(each, use.row, use.block.id, entries[each.message][each.call].digest))
        return Compaction(messages=reader.edited(messages, outcome.edits), decisions=decisions, stats=stats)


@lru_cache(maxsize=4096)
def _decision(verdict: CallVerdict, message: int, call_id: str, digest: str) -> Decision:
    """Most verdicts are the same in every request, and putting them into words would take much of its time."""
    return Decision(
        message=message,
        call_id=call_id,
        id=digest[:ID_LENGTH],
        tool=verdict.tool,
        verdict=verdict.verdict.value,
        reason=str(verdict.reason),
        tokens=verdict.tokens,
        freed=verdict.freed,
    )
