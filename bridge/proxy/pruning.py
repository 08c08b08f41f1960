"""Turns the bytes of a request into the bytes to send. No failure here may fail the request."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from bridge.proxy.bodies import Bodies
from bridge.proxy.tap import Tap
from bridge.proxy.upstream import Headers, Upstream
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.gateway import Gateway, Incoming, encoded
from jev_transform.outcome import Outcome
from jev_transform.provider.model import LOCAL, Model

ROUTES = (
    "/messages",
    "/messages/count_tokens",
    "/chat/completions",
    "/responses",
    "/responses/input_tokens",
    "/responses/compact",
)
ASK_AGAIN_S = 60
MOST_REMEMBERED = 1000


class Pruning:
    def __init__(self, gateway: Gateway, upstream: Upstream, model_named: Callable[[str], Model]) -> None:
        """`model_named` gives a model with the size at which the client would summarise, where that is known."""
        self.gateway, self._upstream, self._model_named = gateway, upstream, model_named
        self.callers: dict[str, str] = {}
        """The conversation of each call of `jev_recall`, by the call's id."""
        self.latest: dict[str, Outcome] = {}
        """Of each conversation, the outcome of its last turn without the edits."""
        self._holders: dict[str, tuple[str, set[str]]] = {}
        """Of each conversation, a hash of its last turn, and the tickets of those who have sent that."""
        self._taps: dict[str, tuple[int, Tap]] = {}
        self._bodies = Bodies()
        self._windows: dict[str, tuple[float, int]] = {}

    @property
    def tickets(self) -> dict[str, str]:
        """The conversation that each ticket opens. One lapses when another sender goes on with that conversation."""
        return {ticket: name for name, (_, tickets) in list(self._holders.items()) for ticket in tickets}

    def is_for(self, method: str, path: str) -> bool:
        return method == "POST" and path.endswith(ROUTES) and not self.gateway.front_end.settings.compaction_disabled

    async def read(self, path: str, headers: Mapping[str, str], text: bytes) -> Incoming | None:
        """Returns the request, if it is one that we prune."""
        kind = "aside" if path.endswith("_tokens") else "summary" if path.endswith("/compact") else ""
        try:
            return await run_in_thread(lambda: self.gateway.read(self._bodies.decode(text), headers, kind=kind))
        except Exception as error:
            self.gateway.front_end.warn_of(error, "The request goes on unchanged.")
            return None

    async def pruned(self, incoming: Incoming, headers: Headers, size: int) -> bytes | None:
        """Returns the body with its cuts, or None if it has none."""
        front_end, model = self.gateway.front_end, await self._model_of(incoming, headers)
        try:
            with anyio.move_on_after(self.gateway.deadline_s(size)):
                return await run_in_thread(self._prune, incoming, model, self._taps.pop(incoming.name, None))
            front_end.log("warn", "Pruning took too long, so a request went on with no new cuts.")
        except Exception as error:
            front_end.warn_of(error, "The request goes on with no new cuts.")
        return await run_in_thread(lambda: _encoded(incoming, self.gateway.with_stored_cuts(incoming)))

    async def retried(self, incoming: Incoming, error: bytes, status: int) -> bytes | None:
        """Learns from the provider's error. Returns a smaller body, if that is worth one more try."""
        try:
            retry = partial(self.gateway.retried, incoming.name, id(incoming.messages), error, status)
            return await run_in_thread(lambda: _encoded(incoming, retry()))
        except Exception as failure:
            self.gateway.front_end.warn_of(failure, "Nothing is learnt from the provider's error.")
            return None

    def tap(self, incoming: Incoming, headers: Mapping[str, str]) -> Tap:
        """Returns the reader for the response. Its usage is worked out with the conversation's next request."""
        tap = Tap(headers, partial(_remember, self.callers, value=incoming.name))  # It must not keep the body alive.
        if incoming.kind == "turn":
            _remember(self._taps, incoming.name, (len(incoming.messages), tap))
        return tap

    def _prune(self, incoming: Incoming, model: Model, last: tuple[int, Tap] | None) -> bytes | None:
        if incoming.place and incoming.kind == "turn":
            turn, (before, tickets) = incoming.place.trail.beginnings[0], self._holders.get(incoming.name, ("", set()))
            _remember(self._holders, incoming.name, (turn, {incoming.ticket, *(tickets if turn == before else ())}))
        if last and (usage := last[1].usage()):
            self.gateway.note_usage(incoming.name, last[0], usage)
        messages, outcome = self.gateway.prune(incoming, model)
        if incoming.kind == "turn":
            _remember(self.latest, incoming.name, replace(outcome, edits=[], verdicts=()))
        elif incoming.kind == "summary" and incoming.name in self.latest:  # The history is about to be short again.
            self.latest[incoming.name] = replace(self.latest[incoming.name], hidden=0)
        return _encoded(incoming, messages)

    async def _model_of(self, incoming: Incoming, headers: Headers) -> Model:
        name = str(incoming.body.get("model") or "")
        model = replace(self._model_named(name), on_loopback=self._upstream.is_on_loopback)
        if model.family is not LOCAL or not model.on_loopback:
            return model
        asked_at, window = self._windows.get(name, (-ASK_AGAIN_S, 0))
        if time.monotonic() > asked_at + ASK_AGAIN_S:
            _remember(self._windows, name, (time.monotonic(), window))
            window = await self._upstream.window_of(name, headers) or window
            self._windows[name] = (time.monotonic(), window)
        return replace(model, window=window, context_limit=0) if window else model


def _encoded(incoming: Incoming, messages: list[Any] | None) -> bytes | None:
    return None if messages is None else encoded({**incoming.body, incoming.field: messages})


def _remember(known: dict[str, Any], name: str, value: object) -> None:
    known.pop(name, None)
    known[name] = value
    if len(known) > MOST_REMEMBERED:
        known.pop(next(iter(known)), None)
