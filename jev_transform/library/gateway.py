"""Prunes whole request bodies, for a program that stands between clients and a provider: the proxy, or LiteLLM.

The client keeps its own uncut history, and sends all of it every time.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from jev_transform.errors import InputError
from jev_transform.formats.blocks import MARKS
from jev_transform.formats.providers import PROVIDERS
from jev_transform.formats.reader import UNREADABLE, Reader
from jev_transform.formats.steps import Row
from jev_transform.formats.usage import cache_life_asked
from jev_transform.library.conversations import Conversations, Place, short_hash
from jev_transform.library.messages import Outgoing, prune, retried
from jev_transform.outcome import Outcome
from jev_transform.provider.catalogue import limit_within
from jev_transform.provider.model import Model
from jev_transform.request import Trigger
from jev_transform.service.front_end import FrontEnd
from jev_transform.service.sessions import OpenSession
from jev_transform.service.state import State
from jev_transform.sessions.cuts import LAUNCHED_CLIENT, Abilities
from jev_transform.transcript.markers import RECALL_TOOL
from jev_transform.transcript.messages import Usage, tokens_in

DEADLINE_S = 5
BYTES_A_SECOND = 4 * 2**20
"""A large body is allowed more time."""
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_KINDS = {"main": "turn", "subagent": "turn", "turn": "turn", "compaction": "summary", "auxiliary": "aside"}
"""What Claude Code and Codex say that a request is for."""
_OFFERS_RECALL = re.compile(rf'"name":"[\w.-]*{RECALL_TOOL}"')
_CODEX_KIND = re.compile(r'"request_kind": ?"(\w+)"')
_MARK = re.compile(rf',?"(?:{"|".join(MARKS)})":\{{[^{{}}]*\}}')


class Incoming(NamedTuple):
    """One request that may be pruned."""

    body: Mapping[str, Any]
    field: str
    """The body's field that has the history."""
    family: str
    """The client's id for the conversation, or else a hash of its opening."""
    is_named: bool
    parent: str
    kind: str
    """`turn`, `summary` or `aside`. Only a turn gets new cuts."""
    place: Place | None = None
    """Which of its family it is, where there can be several."""

    @property
    def name(self) -> str:
        return self.place.name if self.place else self.family

    @property
    def ticket(self) -> str:
        """Names the conversation together with its sender."""
        return f"{self.name} {self.place.trail.sender}" if self.place else self.name

    @property
    def messages(self) -> list[Any]:
        messages: list[Any] = self.body[self.field]
        return messages


class _Followed(Reader):
    def __init__(self) -> None:
        super().__init__(PROVIDERS)
        self.again: Callable[[Sequence[Any]], list[Any] | None] = self.same_edits()
        """Makes the edits of the last request that was answered."""
        self.turn: Incoming | None = None
        """That request."""


class Gateway:
    """Thread-safe. Each method may wait for the ledger or the judge, so async code calls it through `run_in_thread`."""

    def __init__(self, front_end: FrontEnd, *, client_summarises: bool = False, has_many_callers: bool = False) -> None:
        self.front_end = front_end
        abilities = LAUNCHED_CLIENT if client_summarises else Abilities(keeps_record=False, summarises=False)
        self._abilities = replace(abilities, inherits=not has_many_callers)
        self._has_many_callers = has_many_callers
        self._conversations = None if client_summarises else Conversations(front_end)

    def deadline_s(self, size: int = 0) -> float:
        """How long `prune` may take for so many bytes, with Jev's time. After that, use `with_stored_cuts`."""
        for_jev = self.front_end.settings.total_timeout_ms / 1000 if self.front_end.judge else 0
        return DEADLINE_S + size / BYTES_A_SECOND + for_jev

    def read(self, body: Any, headers: Mapping[str, str], *, owner: str = "", kind: str = "") -> Incoming | None:
        """Tells which conversation a request belongs to, and what it is for. None means that it is to be left alone.

        `headers` are in lower case. Two conversations with different owners share nothing. With no owner, the key in
        the headers tells who sends it. `kind` is given where the route shows it.
        """
        incoming = _incoming_from(body, headers, owner, kind)
        if not (incoming and self._conversations):
            return incoming
        sender = "" if owner else repr([headers.get(name) for name in KEY_HEADERS])
        system, is_turn = _beside_the_history(body)[1], incoming.kind == "turn"
        place = self._conversations.place(
            incoming.family, sender, system, incoming.messages, is_named=incoming.is_named, is_turn=is_turn
        )
        return incoming._replace(place=place)

    def prune(self, incoming: Incoming, model: Model) -> tuple[list[Any] | None, Outcome]:
        """Returns the history with its cuts, or None if it has none. Raises `InputError` if it cannot be read."""
        opened = self.session(incoming.name)
        if incoming.kind != "turn":  # It has a prompt of its own, which must not become part of the history.
            main, opened = opened, self._open(incoming.name)
            opened.session.scale, opened.last = main.session.scale, replace(main.last, usages={})
        with opened.lock:
            outgoing = self._follow(opened, incoming, model)
            outcome = prune(opened, outgoing)
            if incoming.kind == "summary" and 0 < (room := limit_within(outcome.model.window)) < outcome.used:
                opened.session.abilities = replace(opened.session.abilities, summarises=False)
                outcome = prune(
                    opened, outgoing._replace(trigger=Trigger.REQUEST, model=replace(model, context_limit=room))
                )
            edited = opened.reader.edited(incoming.messages, outcome.edits)
            opened.reader.again, opened.reader.turn = opened.reader.same_edits(), incoming
        if self._conversations and incoming.place and incoming.kind == "turn":
            self._conversations.store(incoming.family, incoming.place)
        return edited if outcome.edits else None, outcome

    def with_stored_cuts(self, incoming: Incoming) -> list[Any] | None:
        """Returns the history with the cuts of the last request, where they still fit. It waits for nothing."""
        opened = self.front_end.service.sessions.find((self, incoming.name))
        with suppress(*UNREADABLE):
            return opened.reader.again(incoming.messages) if opened else None
        return None

    def note_usage(self, name: str, length: int, usage: Usage) -> None:
        """Takes the usage of the reply to a turn that had this many messages."""
        with (opened := self.session(name)).lock:
            opened.note_usage(usage, length)

    def retried(self, name: str, turn: int, error: object, status: int = 0) -> list[Any] | None:
        """Learns from the provider's error. Returns a smaller history, if that is worth one more try.

        `turn` is the `id` of the request's messages. The error says nothing of any request that has come since.
        """
        with (opened := self.session(name)).lock:
            if not (last := opened.reader.turn) or id(last.messages) != turn:
                return None
            smaller = retried(opened, last.messages, error, status)
            opened.reader.again = opened.reader.same_edits()
        return smaller

    def session(self, name: str) -> OpenSession[Any]:
        return self.front_end.service.sessions.use((self, name), lambda: self._open(name))

    def _open(self, name: str) -> OpenSession[Any]:
        return OpenSession(self.front_end, name, self._abilities, _Followed(), directory=self.front_end.directory)

    def _branched(self, opened: OpenSession[Any], incoming: Incoming) -> State | None:
        """Returns what a new branch begins with: the cuts that were made in the beginning that it shares."""
        place = incoming.place
        if not (place and place.branch_of and incoming.kind == "turn" and opened.last.steps is None):
            return None
        with (parent := self.session(place.branch_of)).lock:
            parent.catch_up()
            state, history = parent.export(), opened.session.history
        keys, lineage = set(history.keys()), {"", *history.lineage()}
        cuts = [cut for cut in state.cuts if cut.key in keys and cut.lineage in lineage]
        shared = State(cuts=cuts, has_bound_thinking=state.has_bound_thinking)
        return replace(shared, scale=replace(state.scale, usage=None)) if place.has_same_sender else shared

    def _follow(self, opened: OpenSession[Any], incoming: Incoming, model: Model) -> Outgoing:
        body, messages = incoming.body, incoming.messages
        opened.catch_up()
        opened.reader.follow(messages)
        if usage := _usage_of_newest_reply(opened):
            opened.reader.note_usage(usage)
        opened.follow(opened.reader.transcript, lambda: self._branched(opened, incoming))
        beside = encoded(_beside_the_history(body)).decode()
        leading = encoded(messages[: _first_row(opened.reader)]).decode()
        prefix, last = short_hash(_MARK.sub("", beside + leading)), opened.last
        size = last.prefix_tokens if prefix == last.prefix else tokens_in(beside)
        opened.last = replace(last, prefix=prefix, prefix_tokens=size, usages={})
        options = {name: value for name, value in body.items() if name not in (incoming.field, "tools")}
        # A request for a summary may have no tools, but what it drops is stored for the turns that have recall.
        summarises = self._abilities.summarises
        # A tool that the client has added in mid-session is listed as deferred, and so is not in `beside`.
        tools = encoded(body.get("tools")).decode()
        offers_recall = bool(_OFFERS_RECALL.search(tools + leading)) or (incoming.kind == "summary" and summarises)
        # A client of `serve` with no recall has no write guard either, and no way back to what is cut.
        is_for_good = not (offers_recall or summarises or self._has_many_callers)
        return Outgoing(
            replace(
                model,
                cache_life_s=cache_life_asked(options),
                drops_stale_thinking="drop_block" in str(body.get("thinking")),
            ),
            size,
            Trigger.REQUEST if incoming.kind == "turn" else Trigger.SUMMARY,
            offers_recall=offers_recall,
            has_usage=usage is not None,
            new_prefix=last.prefix not in ("", prefix),
            outside_growth=size - last.prefix_tokens if last.prefix else 0,
            thinking_is_optional="adaptive" in str(body.get("thinking")),
            parent=incoming.parent,
            only_for_room=is_for_good and self.front_end.settings.mode != "eager",
        )


def encoded(value: object) -> bytes:
    """Returns a value's JSON. Only the standard library can write half a surrogate pair, as the client did."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def history_field(body: object) -> str:
    """Returns the name of the field in which a request lists its messages, or nothing."""
    fields = body if isinstance(body, dict) else {}
    return next((name for name in ("messages", "input") if isinstance(fields.get(name), list)), "")


def _incoming_from(body: Any, headers: Mapping[str, str], owner: str, kind: str) -> Incoming | None:
    if not (history := history_field(body)) or _continues_at_the_provider(body):
        return None
    session, agent = headers.get("x-claude-code-session-id", ""), headers.get("x-claude-code-agent-id")
    name = f"{session}:{agent}" if session and agent else session or headers.get("thread-id", "")
    parent = session if agent else headers.get("x-codex-parent-thread-id", "")
    codex_kind = _CODEX_KIND.search(headers.get("x-codex-turn-metadata", ""))
    said = headers.get("x-claude-code-request-class") or (codex_kind[1] if codex_kind else "")
    if said and said not in _KINDS and not agent:  # Only its body can tell whose history it has.
        name = ""
    is_named = bool(name)
    if not (is_named and _KINDS.get(said) == "turn"):
        if not (opening := _opening_of(body[history])):
            return None
        name = name or opening
    family = f"{short_hash(owner)}/{name}" if owner else name
    return Incoming(body, history, family, is_named, parent, kind or _KINDS.get(said, "turn"))


def _continues_at_the_provider(body: Mapping[str, Any]) -> bool:
    """Such a request has only the new messages."""
    is_thread = isinstance(thread := body.get("thread"), dict) and thread.get("type") == "continue"
    return is_thread or bool(body.get("previous_response_id") or body.get("conversation"))


def _opening_of(messages: list[Any]) -> str:
    """Returns a hash of the history up to its first result, which tells conversations apart. Empty if it has none."""
    said: list[object] = []
    try:
        for row in (PROVIDERS.read(*each) for each in enumerate(messages)):
            for block in row.blocks if isinstance(row, Row) else ():
                said += [block.text, block.id, block.input, *(each.text for each in block.result_blocks())]
                if block.type == "tool_result":
                    return short_hash(repr([each for each in said if each]))
    except UNREADABLE as error:
        raise InputError(f"A request has a message that we cannot read: {error}.") from None
    return ""


def _beside_the_history(body: Mapping[str, Any]) -> list[object]:
    """Returns the tools and the system prompt, without Claude Code's line for billing, which changes."""
    tools, system = body.get("tools") or [], body.get("system") or body.get("instructions") or []
    tools = [each for each in tools if not (isinstance(each, dict) and each.get("defer_loading"))]
    if isinstance(system, list):
        system = [each for each in system if "x-anthropic-billing-header" not in str(each)[:80]]
    return [tools, system]


def _usage_of_newest_reply(opened: OpenSession[Any]) -> Usage | None:
    """A gateway may report a usage so late that the history has had another reply since."""
    steps = zip(reversed(opened.reader.steps), reversed(opened.reader.transcript), strict=True)
    replies = (step.first.number for step, message in steps if message.role == "assistant")
    newest, before = next(replies, -1), next(replies, -1)
    return next((usage for row, usage in opened.last.usages.items() if before < row <= newest), None)


def _first_row(reader: Reader) -> int:
    return reader.steps[0].first.number if reader.steps else 0
