"""One conversation of a program, in any message format. `Compactor` and the integrations are built on it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from jev_transform.config.settings import Settings
from jev_transform.conversation.calls import make_call
from jev_transform.conversation.kinds import guessed_kind
from jev_transform.conversation.transcript import SYSTEM_TOKENS, Status, Usage, well_formed
from jev_transform.engine import Engine
from jev_transform.errors import InputError, LedgerError
from jev_transform.judges import Judge
from jev_transform.judges.blocking import finished
from jev_transform.library import upkeep
from jev_transform.library.judging import Judges
from jev_transform.library.reader import Format, Reader
from jev_transform.library.state import State
from jev_transform.library.steps import Part
from jev_transform.log import Level, Log
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.provider.catalogue import completed
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.sessions.abilities import Abilities
from jev_transform.sessions.cuts import Action
from jev_transform.sessions.pacing import Pacing
from jev_transform.sessions.session import Session
from jev_transform.store import bookkeeping, review
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.recall import recall
from jev_transform.timing.room import room_state

PATIENCE_MS = 5000
"""A program has no deadline to keep, so it waits this long for the ledger rather than send a request uncut."""

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}


def to_logger(level: Level, text: str) -> None:
    logging.getLogger("jev_transform").log(_LEVELS[level], text)


class Program(NamedTuple):
    """What all conversations of one program have in common."""

    host: str
    """Its name in `status`."""
    message_format: Format
    settings: Settings
    judge: Judge | None
    recall: bool
    log: Log


class Outgoing(NamedTuple):
    """What is known about a request, apart from its messages."""

    model: Model
    outside_tokens: int | None = None
    """The size of the tools, and of a system prompt that is not among the messages. None means unknown."""
    trigger: Trigger = Trigger.REQUEST
    offers_recall: bool = True
    """False if the program has `jev_recall`, but something has taken it out of this request's tools."""


class Pruner:
    def __init__(self, program: Program, name: str) -> None:
        """With a name, the cuts are kept in the ledger on disk. Raises `LedgerError` if it has no folder."""
        self.reader = Reader(program.message_format)
        self.judges = Judges(program.judge, program.settings, program.log)
        self.session = Session(well_formed(name), Abilities(recall=program.recall, summarises=False))
        self.too_large = False
        """The last request was over a limit on tokens, images or bytes, even with its cuts."""
        self._program = program
        self._ledger = Ledger(ledger_path() if name else None, patience_ms=PATIENCE_MS)
        self._engine = Engine(program.settings, None, self._ledger, program.log)
        self._last_sent: int | None = None
        self._last_steps: int | None = None
        self._was_given_usage = False
        self._ledger_knows_more = True
        """It has cuts, or wishes to restore them, that no step has read yet."""

    def follow(self, messages: Sequence[Any], usage: Usage | None = None) -> None:
        """Takes the whole, uncut history. Raises `InputError` if it cannot be read."""
        self.reader.follow(messages, usage)
        self._was_given_usage = usage is not None
        if self._program.settings.mode == "eager" and self.reader.has_reasoning_items:
            # OpenAI refuses a reasoning item without its call. The other modes never part the two.
            self.session.abilities = replace(self.session.abilities, actions=frozenset(Action) - {Action.REMOVE})
        self.session.update(self.reader.transcript)

    def step(self, outgoing: Outgoing) -> Outcome:
        return finished(self._step(outgoing, self.judges.blocking))

    async def step_async(self, outgoing: Outgoing) -> Outcome:
        return await self._step(outgoing, self.judges.awaiting)

    def recall(self, query: str) -> str | Part:
        """The answer's text, or the original result itself if it has attachments."""
        messages = self.session.history.messages
        text, message, call = recall(query, self.session.name, messages, self._ledger, page=None)
        if message is None or call is None or not messages[message].calls[call].attachments:
            return text
        return self.reader.steps[message].exchanges[call].result or text

    def refusal(self, tool: str, given: object) -> str | None:
        if self._program.settings.compaction_disabled:
            return None
        return self._engine.refusal(self.session, make_call(tool, guessed_kind(tool, given), given, Status.RUNNING))

    def restore(self, marker_id: str | None) -> list[str]:
        if marker_id is None and not self._ledger.knows(self.session.name):
            return []
        self._ledger_knows_more = True
        return list(dict.fromkeys(cut.id for cut in review.restore(self._ledger, marker_id, self.session.name).cuts))

    def export(self) -> State:
        session, records = self.session, self.session.records
        if self._ledger_knows_more:
            with suppress(LedgerError):
                records = records | self._ledger.records(session.name)
        return State(
            cuts=[cut for key, cut in records.items() if key not in session.withdrawn],
            opinions=dict(session.opinions),
            pacing=session.pacing,
            last_sent=self._last_sent,
            steps=self._last_steps,
        )

    def load(self, state: State) -> None:
        """Adds to what the ledger has. It must come before the first step."""
        self.session.pacing, self._last_sent, self._last_steps = state.pacing, state.last_sent, state.steps
        self.session.opinions = dict(state.opinions)
        self.session.set_records({cut.key: cut for cut in state.cuts})
        try:
            if state.cuts:
                self._ledger.commit(self.session.name, state.cuts)
            if state.opinions:
                self._ledger.note_opinions(self.session.name, state.opinions)
        except LedgerError as error:
            self._program.log("warn", f"{error} The state's cuts are not stored there.")
        except OverflowError:
            raise InputError("This state is damaged: one of its numbers is too large.") from None

    def close(self) -> None:
        self._ledger.close()

    async def _step(self, outgoing: Outgoing, judge: Judge | None) -> Outcome:
        session, settings = self.session, self._program.settings
        if settings.compaction_disabled:
            reason = reasons.OnHold("JEV_COMPACTION_DISABLED is set")
            return Outcome(edits=[], reason=reason, tokens=session.history.tokens, hidden=0)
        self._engine.judge = judge
        session.abilities = replace(session.abilities, recall=self._program.recall and outgoing.offers_recall)
        try:
            request = self._request(outgoing)
            outcome = await self._engine.step(session, request)
        except LedgerError as error:
            self._program.log("warn", f"{error} No new cuts are made.")
            edits, hidden = session.applied.edits, session.applied.hidden  # These are from a loaded state, if any.
            return Outcome(edits=edits, reason=reasons.LedgerUnreadable(), tokens=session.tokens, hidden=hidden)
        self._ledger_knows_more = False
        self._check_size(outgoing, request, outcome)
        if session.name:
            upkeep.note_request(session.name, self._program.host, outcome, settings)
        return outcome

    def _request(self, outgoing: Outgoing) -> Request:
        session, steps = self.session, len(self.session.history.messages)
        limit = completed(outgoing.model, wait=True).context_limit
        limit = self._program.settings.context_limit or limit
        assumed = min(SYSTEM_TOKENS, limit // 4) if limit else SYSTEM_TOKENS
        outside = self.reader.aside_tokens + (assumed if outgoing.outside_tokens is None else outgoing.outside_tokens)
        continues = self._last_steps is not None and self._last_steps <= steps
        if not continues:
            session.pacing = Pacing()
        used = None
        if session.history.last_report is not None and not (continues or self._was_given_usage):
            # The usage on the replies may be of a history that had other cuts, or that has since been shortened.
            bookkeeping.read(self._ledger, session)
            used = outside + session.tokens
        request = Request(
            now=int(time.time() * 1000),
            last_sent=self._last_sent,
            model=outgoing.model,
            trigger=outgoing.trigger,
            used=used,
            outside_tokens=outside,
            mid_turn=self.reader.ends_with_result,
        )
        self._last_sent, self._last_steps = request.now, steps
        return request

    def _check_size(self, outgoing: Outgoing, request: Request, outcome: Outcome) -> None:
        """We cut to leave room for tools that we cannot see, but that guess is no reason to alarm the caller."""
        outside = self.reader.aside_tokens + (outgoing.outside_tokens or 0)
        used = outside + outcome.tokens if request.used else None
        known = replace(request, model=outcome.model, used=used, outside_tokens=outside)
        room = room_state(self.session, known, self._engine.tuning)
        over_limit = 0 < room.limit < room.used
        was_too_large, self.too_large = self.too_large, over_limit or room.load.share(self._engine.tuning) > 1
        if self.too_large and not was_too_large:
            tokens = f"about {room.used:,} tokens, against a limit of {room.limit:,}"
            size = tokens if over_limit else f"{room.load.images} images and {room.load.bytes // 10**6} MB"
            advice = "Nothing more can be cut now, so shorten or summarise the history."
            self._program.log("warn", f"This request is still too large: {size}. {advice}")
