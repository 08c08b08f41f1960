"""The library's entry points: one pass over a list of messages, or a conversation request after request."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from anyio.from_thread import start_blocking_portal

from jev_transform.engine import Engine
from jev_transform.errors import LedgerError
from jev_transform.judges import Judge
from jev_transform.judges.choice import choose_judge, name_of
from jev_transform.library.chat import Chat
from jev_transform.library.overrides import Overrides, settings_with
from jev_transform.library.results import ChatMessage, Compaction, Decision, Stats
from jev_transform.log import Level
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.policy.answers import CallVerdict
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.recall import recall

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}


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
    ) -> None:
        self._settings = settings_with(settings or {}, _log)
        self._jev = None if judge else choose_judge(self._settings, _log)
        self._judge_name = type(judge).__name__ if judge else name_of(self._jev)
        self._ledger = Ledger(ledger_path() if session else None)
        self._engine = Engine(self._settings, judge or self._jev, self._ledger, _log)
        self._session = Session(session or "", Abilities(recall=recall))
        self._model = Model(id=model)
        self._chat = Chat([])
        self._last_sent: int | None = None

    def compact(self, messages: Sequence[ChatMessage], *, force: bool = False) -> Compaction[ChatMessage]:
        """Applies the cuts made so far, and makes new ones when that is worth it, or with `force`."""
        # On a thread of its own, so that it also works where an event loop is running, as in a notebook.
        with start_blocking_portal() as portal:
            return portal.call(lambda: self.compact_async(messages, force=force))

    async def compact_async(self, messages: Sequence[ChatMessage], *, force: bool = False) -> Compaction[ChatMessage]:
        """`compact` for async programs."""
        chat = self._chat = Chat(messages)
        session = self._session
        session.update(chat.transcript)
        outcome = await self._step(Trigger.FORCED if force else Trigger.REQUEST)
        if outcome.freed and not self._model.id and any(each.signed for each in chat.transcript):
            _log("warn", "Pass model=: some models reject their signed thinking once older messages are cut.")
        stats = Stats(
            tokens_before=session.history.tokens + chat.other_tokens,
            tokens_after=outcome.tokens + chat.other_tokens,
            judge=self._judge_name,
            report=outcome.report,
        )
        decisions = [_decision(each, chat) for each in outcome.verdicts]
        return Compaction(messages=chat.edited(outcome.edits), decisions=decisions, stats=stats)

    def recall(self, query: str) -> Any:
        """The content for a `jev_recall` result: an original by its id, or the cut results that have these words.

        It is a string, or the original's own blocks if it had images.
        """
        history = self._session.history
        text, message, call = recall(query, self._session.name, history.messages, self._ledger, page=None)
        if message is None or call is None or not history.messages[message].calls[call].attachments:
            return text
        result = self._chat.steps[message].exchanges[call].result
        return result.block.content if result else text

    def close(self) -> None:
        """Closes the ledger's file."""
        self._ledger.close()

    async def _step(self, trigger: Trigger) -> Outcome:
        now = int(time.time() * 1000)
        request = Request(
            now=now, last_sent=self._last_sent, model=self._model, trigger=trigger, mid_turn=self._chat.ends_with_result
        )
        self._last_sent = now
        if self._settings.compaction_disabled:
            return self._left_alone(reasons.OnHold("JEV_COMPACTION_DISABLED is set"))
        try:
            return await self._engine.step(self._session, request)
        except LedgerError as error:
            _log("warn", f"{error} Nothing is cut.")
            return self._left_alone(reasons.LedgerUnreadable())
        finally:
            if self._jev:  # Its connections belong to this event loop, and the next request may come on another.
                await self._jev.aclose()

    def _left_alone(self, reason: reasons.Reason) -> Outcome:
        return Outcome(edits=[], reason=reason, tokens=self._session.history.tokens, hidden=0)


def _decision(decision: CallVerdict, chat: Chat) -> Decision:
    use = chat.steps[decision.message].exchanges[decision.call].use
    return Decision(
        message=use.row,
        call_id=use.block.id,
        tool=decision.tool,
        verdict=decision.verdict.value,
        reason=str(decision.reason),
        tokens=decision.tokens,
        freed=decision.freed,
    )


def _log(level: Level, text: str) -> None:
    logging.getLogger("jev_transform").log(_LEVELS[level], text)
