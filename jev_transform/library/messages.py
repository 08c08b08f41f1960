"""Translates between a program's list of messages and the core. `Compactor` and the frameworks both use it."""

import logging
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from jev_transform.config.environment import Overrides, settings_with
from jev_transform.engine import ONLY_FOR_ROOM
from jev_transform.errors import LedgerError
from jev_transform.formats.overflow import overflow_in
from jev_transform.formats.reader import Format, Reader
from jev_transform.formats.steps import Part
from jev_transform.judges import Judge
from jev_transform.log import Level
from jev_transform.outcome import Outcome
from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from jev_transform.service.redis_store import RedisStore
from jev_transform.service.sessions import OpenSession
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Pacing
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import Status

PATIENCE_MS = 5000
"""A program has no deadline to keep, so it waits this long for the ledger rather than send a request uncut."""
PAGE = PageSize(lines=PageSize().bytes)
"""No host limits the lines of a program's results."""
_redis_at = cache(RedisStore)
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}


class Outgoing(NamedTuple):
    """What is known about a request, apart from its messages."""

    model: Model
    outside_tokens: int | None = None
    """The size of the tools, and of a system prompt that is not among the messages. None means unknown."""
    trigger: Trigger = Trigger.REQUEST
    offers_recall: bool = True
    has_usage: bool = False
    """The caller has just reported the usage of the newest reply."""
    new_prefix: bool = False
    outside_growth: int = 0
    thinking_is_optional: bool = False
    parent: str = ""
    only_for_room: bool = False


def front_end_for(host: str, judge: Judge | None, overrides: Overrides | None) -> FrontEnd:
    """Returns a front end that tells the `jev_transform` logger. Raises `SettingsError`."""
    settings, complaints = settings_with(overrides or {})
    front_end = FrontEnd(service(PATIENCE_MS), host, settings, _to_logger, directory=_project())
    for complaint in complaints:
        front_end.log("warn", complaint)
    front_end.use_judge(judge)
    front_end.store = _redis_at(settings.store) if settings.store else None
    return front_end


def open_session(front_end: FrontEnd, message_format: Format, name: str = "", label: str = "") -> OpenSession[Reader]:
    return OpenSession(
        front_end,
        name,
        Abilities(recall=True, summarises=False, keeps_record=False),
        Reader(message_format),
        label=label,
    )


def prune(opened: OpenSession[Reader], outgoing: Outgoing) -> Outcome:
    """Returns the edits for the messages that were last followed."""
    session = opened.session
    session.abilities = replace(session.abilities, recall=outgoing.offers_recall)
    request = _request(opened, outgoing)
    try:
        return opened.prune(request, only_for_room=outgoing.only_for_room, parent=outgoing.parent)
    except LedgerError as error:
        opened.front_end.warn_of(error, ONLY_FOR_ROOM)
        return opened.with_known_cuts(request, outgoing.only_for_room)


def retried(opened: OpenSession[Reader], messages: Sequence[Any], error: object, status: int = 0) -> list[Any] | None:
    """Takes the provider's error for the last request, which had these messages before its cuts.

    Returns the messages for one more try, if they were refused for their size and more could be cut.
    """
    outcome = opened.retry(*overflow) if (overflow := overflow_in(error, status)) else None
    return opened.reader.edited(messages, outcome.edits) if outcome else None


def recall(opened: OpenSession[Reader], query: str, page: PageSize = PAGE) -> str | Part:
    """Returns the answer's text, or the original result itself if it has attachments."""
    text, message, call = opened.recall(query, page)
    if message is None or call is None or not opened.reader.transcript[message].calls[call].attachments:
        return text
    return opened.reader.steps[message].exchanges[call].result or text


def refusal(opened: OpenSession[Reader], tool: str, given: object) -> str | None:
    return opened.refusal(make_call(tool, opened.reader.dialect.kind_of(tool, given), given, Status.RUNNING))


def _request(opened: OpenSession[Reader], outgoing: Outgoing) -> Request:
    reader, model = opened.reader, with_list_prices(outgoing.model, wait=True)
    continues = opened.last.steps is not None and opened.last.steps <= len(reader.transcript)
    if not continues:
        opened.session.pacing = Pacing()
    return Request(
        now=int(time.time() * 1000),
        model=replace(model, cache_life_s=max(model.cache_life_s, reader.cache_life_s())),
        trigger=outgoing.trigger,
        outside_tokens=reader.aside_tokens + (outgoing.outside_tokens or 0),
        outside_media=reader.aside_media,
        sees_tools=outgoing.outside_tokens is not None,
        trusts_usage=continues or outgoing.has_usage,
        mid_turn=reader.ends_with_result,
        new_prefix=outgoing.new_prefix,
        outside_growth=outgoing.outside_growth,
        thinking_is_optional=outgoing.thinking_is_optional,
    )


def _project() -> str:
    try:
        return str(Path.cwd())
    except OSError:  # The folder has been deleted.
        return ""


def _to_logger(level: Level, text: str) -> None:
    logging.getLogger("jev_transform").log(_LEVELS[level], text)
