"""The library's entry points: one pass over a list of messages, or a conversation request after request."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

from jev_transform.conversation.markers import ID_LENGTH
from jev_transform.judges import Judge
from jev_transform.library.formats import PROVIDERS
from jev_transform.library.formats.chat import parsed
from jev_transform.library.formats.plain import plain
from jev_transform.library.overrides import Overrides, settings_with
from jev_transform.library.pruner import Outgoing, Program, Pruner, to_logger
from jev_transform.library.results import ChatMessage, Compaction, Decision, Stats
from jev_transform.library.state import as_json, from_json
from jev_transform.library.usage import read_usage
from jev_transform.outcome import Outcome
from jev_transform.policy.answers import CallVerdict
from jev_transform.provider.model import Model
from jev_transform.request import Trigger


def compact_messages(
    messages: Sequence[ChatMessage], *, model: str = "", judge: Judge | None = None, settings: Overrides | None = None
) -> Compaction[ChatMessage]:
    """One pass, now, whatever it costs the provider's cache. Nothing is stored, and `messages` is not changed."""
    with closing(Compactor(model=model, judge=judge, settings=settings)) as compactor:
        return compactor.compact(messages, force=True)


async def compact_messages_async(
    messages: Sequence[ChatMessage], *, model: str = "", judge: Judge | None = None, settings: Overrides | None = None
) -> Compaction[ChatMessage]:
    """`compact_messages` for async programs."""
    with closing(Compactor(model=model, judge=judge, settings=settings)) as compactor:
        return await compactor.compact_async(messages, force=True)


class Compactor:
    """One conversation. Give it the whole, uncut history before each request, one request at a time.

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
        session: str | None = None,
        recall: bool = False,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        program = Program("library", PROVIDERS, settings_with(settings or {}, to_logger), judge, recall, to_logger)
        self._pruner = Pruner(program, session or "")
        if state is not None:
            self._pruner.load(from_json(state))
        self._model = Model(id=model)

    def compact(
        self, messages: Sequence[ChatMessage], *, force: bool = False, usage: object = None
    ) -> Compaction[ChatMessage]:
        """Applies the cuts made so far, and makes new ones when that is worth it, or with `force`.

        `usage` is the `usage` field of the provider's response that is the newest reply in `messages`.
        """
        self._pruner.follow(messages, read_usage(usage))
        return self._result(messages, self._pruner.step(self._outgoing(force)))

    async def compact_async(
        self, messages: Sequence[ChatMessage], *, force: bool = False, usage: object = None
    ) -> Compaction[ChatMessage]:
        """`compact` for async programs."""
        self._pruner.follow(messages, read_usage(usage))
        return self._result(messages, await self._pruner.step_async(self._outgoing(force)))

    def recall(self, query: str) -> Any:
        """The content for a `jev_recall` result: an original by its id, or the cut results that have these words.

        It is a string, or the original's own blocks if it had images.
        """
        found = self._pruner.recall(query)
        return found if isinstance(found, str) else plain(found.block.content)

    def refusal(self, tool: str, arguments: object) -> str | None:
        """What to answer in place of running this call, if it would carry a cut into a file. None lets it run.

        `arguments` is an object, or its JSON text. The call is checked against the history that was last passed.
        """
        return self._pruner.refusal(tool, parsed(plain(arguments)))

    def restore(self, id: str | None = None) -> list[str]:
        """Takes back the cut with this marker id, or all cuts, for good. Returns the ids that are newly restored."""
        return self._pruner.restore(id)

    def export(self) -> dict[str, Any]:
        """The cuts so far, as a JSON value for `Compactor(state=...)`."""
        return as_json(self._pruner.export())

    def close(self) -> None:
        """Closes the ledger's file."""
        self._pruner.close()

    def _outgoing(self, force: bool) -> Outgoing:
        return Outgoing(self._model, trigger=Trigger.FORCED if force else Trigger.REQUEST)

    def _result(self, messages: Sequence[ChatMessage], outcome: Outcome) -> Compaction[ChatMessage]:
        reader = self._pruner.reader
        if outcome.freed and not self._model.id and any(each.signed for each in reader.transcript):
            to_logger("warn", "Pass model=: some models reject their signed thinking once older messages are cut.")
        stats = Stats(
            tokens_before=self._pruner.session.history.tokens + reader.aside_tokens,
            tokens_after=outcome.tokens + reader.aside_tokens,
            judge=self._pruner.judges.name,
            report=outcome.report,
            too_large=self._pruner.too_large,
        )
        decisions, steps, entries = [], reader.steps, self._pruner.session.history.by_message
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
