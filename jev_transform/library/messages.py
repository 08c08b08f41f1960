"""Translates between a program's list of messages and the core. `Compactor` and the frameworks both use it."""

import logging
import time
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from jev_transform.config.environment import Overrides, settings_with
from jev_transform.errors import LedgerError
from jev_transform.formats.overflow import overflow_in
from jev_transform.formats.reader import Format, Reader
from jev_transform.formats.steps import Part
from jev_transform.judges import Judge
from jev_transform.log import Level
from jev_transform.outcome import Outcome
from jev_transform.policy import reasons
from jev_transform.provider.catalogue import with_list_prices
from jev_transform.provider.model import Model
from jev_transform.request import Request, Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.process import service
from jev_transform.service.redis_store import RedisStore
from jev_transform.service.sessions import OpenSession
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Pacing
from jev_transform.timing.room import room_state
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import Status
from jev_transform.tuning import Tuning

PATIENCE_MS = 5000
"""A program has no deadline to keep, so it waits this long for the ledger rather than send a request uncut."""
PAGE = PageSize(lines=PageSize().bytes)
"""No host limits the lines of a program's results."""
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


def front_end_for(host: str, judge: Judge | None, overrides: Overrides | None) -> FrontEnd:
    """Returns a front end that tells the `jev_transform` logger. Raises `SettingsError`."""
    settings, complaints = settings_with(overrides or {})
    front_end = FrontEnd(service(PATIENCE_MS), host, settings, _to_logger, directory=_project())
    for complaint in complaints:
        front_end.log("warn", complaint)
    front_end.use_judge(judge)
    if url := settings.store:
        stores = front_end.service.stores
        front_end.store = stores.get(url) or stores.setdefault(url, RedisStore(url))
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
    """Returns the edits for the messages that were last followed, and warns if the request is still too large."""
    session = opened.session
    session.abilities = replace(session.abilities, recall=outgoing.offers_recall)
    request = _request(opened, outgoing)
    try:
        outcome = opened.prune(request, parent=outgoing.parent)
    except LedgerError as error:
        opened.front_end.warn_of(error, "No new cuts are made.")
        edits, hidden = session.applied.edits, session.hidden  # These are from a loaded state, if any.
        return Outcome(edits=edits, reason=reasons.LedgerUnreadable(), tokens=session.tokens, hidden=hidden)
    if not (opened.front_end.settings.compaction_disabled or session.abilities.summarises):
        _check_size(opened, request, outcome)
    return outcome


def note_overflow(opened: OpenSession[Reader], error: object) -> bool:
    """Learns from the provider's error for the last request. Returns whether that was a refusal for its size."""
    if overflow := overflow_in(error):
        opened.note_overflow(*overflow)
    return overflow is not None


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


def _check_size(opened: OpenSession[Reader], request: Request, outcome: Outcome) -> None:
    """Warns if the request is over the limit, counting only tokens that we can see."""
    known = replace(request, model=outcome.model, sees_tools=True)
    room = room_state(opened.session, known, Tuning(settings=opened.front_end.settings))
    if isinstance(outcome.reason, reasons.StillTooLarge):
        room = room._replace(used=max(outcome.used, outcome.reason.left), limit=outcome.reason.limit)
    over_limit = 0 < room.limit < room.used
    too_large = over_limit or room.load.share() > 1
    if too_large and not opened.last.too_large:
        tokens = f"about {room.used:,} tokens, against a limit of {room.limit:,}"
        size = tokens if over_limit else f"{room.load.images} images and {room.load.bytes // 10**6} MB"
        advice = "Nothing more can be cut now, so shorten or summarise the history."
        opened.front_end.log("warn", f"This request is still too large: {size}. {advice}", opened.session.name)
    opened.last = replace(opened.last, too_large=too_large)


def _project() -> str:
    try:
        return str(Path.cwd())
    except OSError:  # The folder has been deleted.
        return ""


def _to_logger(level: Level, text: str) -> None:
    logging.getLogger("jev_transform").log(_LEVELS[level], text)
