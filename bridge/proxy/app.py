"""The proxy's HTTP side. It relays every request under its token, and the response as it comes."""

import json
import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from functools import partial
from typing import Any

import anyio
import httpx

from bridge.proxy import packing
from bridge.proxy.pruning import LARGEST_BODY, Pruning
from bridge.proxy.services import answer_hook, answer_mcp
from bridge.proxy.upstream import Headers, Upstream, end_to_end
from jev_transform.formats import overflow
from jev_transform.judges.waiting import off_the_loop
from jev_transform.library.gateway import Incoming

OWN = ".jev"
"""With this after the token, a path is for the proxy itself."""
LARGEST_ERROR = 2**16
_Event = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Event]]
_Send = Callable[[_Event], Awaitable[None]]


class Proxy:
    """An ASGI application."""

    def __init__(self, upstream: Upstream, pruning: Pruning) -> None:
        self.token = secrets.token_urlsafe(18)
        self._upstream, self._pruning = upstream, pruning

    async def __call__(self, scope: _Event, receive: _Receive, send: _Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        first, slash, rest = scope["raw_path"].decode("latin-1")[1:].partition("/")
        if not secrets.compare_digest(first.removesuffix(OWN).encode(), self.token.encode()):
            return await _refuse(send, 404, "This is not the proxy's base URL.")
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return await _refuse(send, 403, "The proxy serves no web page.")
        if "upgrade" in headers.get("connection", "").lower() and headers.get("upgrade", "").lower() == "websocket":
            return await _refuse(send, 426, "The proxy cannot prune a websocket. Use HTTP.")
        try:
            if (body := await _body_of(headers, receive)) is None:
                return None
            if first.endswith(OWN):
                return await self._answer(scope["method"], rest, body, send)
            incoming = await self._pruning.read(slash + rest, headers, body) if scope["method"] == "POST" else None
        except packing.TooLarge:
            return await _refuse(send, 413, f"The proxy takes no body of more than {LARGEST_BODY // 2**20} MB.")
        async with anyio.create_task_group() as tasks:  # A client that gives up must end the upstream's work too.
            tasks.start_soon(_cancel_at_disconnect, receive, tasks.cancel_scope)
            await self._relay(scope, slash + rest, body, incoming, send)
            tasks.cancel_scope.cancel()
        return None

    async def _relay(self, scope: _Event, path: str, body: bytes, incoming: Incoming | None, send: _Send) -> None:
        ask = partial(self._ask, scope, path, body, incoming)
        pruned = await self._pruning.pruned(incoming, scope["headers"]) if incoming else None
        try:
            response, start = await ask(pruned)
            if incoming and response.status_code in overflow.STATUSES:
                encoding = response.headers.get("content-encoding", "").lower()
                error = packing.unpacked(start[:LARGEST_ERROR], encoding, 2**62) or b""
                if smaller := await self._pruning.retried(incoming, error, response.status_code):
                    response, start = await ask(smaller)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as failure:
            return await _refuse(send, 502, f"{self._upstream.name} cannot be reached ({type(failure).__name__}).")
        tap = self._pruning.tap(incoming, response.headers) if incoming and response.is_success else None
        try:
            await send(
                {
                    "type": "http.response.start",
                    "status": response.status_code,
                    "headers": end_to_end(response.headers.raw),
                }
            )
            if not response.is_stream_consumed:
                async for chunk in response.aiter_raw():
                    if incoming and tap and (error := tap.take(chunk)):  # The client's own next try will fit.
                        await self._pruning.retried(incoming, error, response.status_code)
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body", "body": start})
        except httpx.HTTPError:
            pass  # The server then breaks the connection, as the upstream did.
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()
        return None

    async def _ask(
        self, scope: _Event, path: str, body: bytes, incoming: Incoming | None, pruned: bytes | None
    ) -> tuple[httpx.Response, bytes]:
        """Returns the upstream's response, and all of its body if that may be a refusal for size."""
        headers: Headers = []
        for name, value in scope["headers"]:
            if incoming and name == b"accept-encoding":
                headers.append((name, packing.readable_only(value.decode("latin-1")).encode("latin-1")))
            elif not (pruned and name == b"content-encoding"):
                headers.append((name, value))
        query = scope["query_string"].decode("latin-1")
        response = await self._upstream.send(scope["method"], path, query, headers, pruned or body)
        is_refusal = incoming and response.status_code in overflow.STATUSES
        return response, b"".join([chunk async for chunk in response.aiter_raw()]) if is_refusal else b""

    async def _answer(self, method: str, path: str, body: bytes, send: _Send) -> None:
        if method != "POST" or path not in ("mcp", "guard"):
            return await _refuse(send, 405, "Only recall and the guard are served here.")
        try:
            answer = await off_the_loop(
                lambda: (answer_mcp if path == "mcp" else answer_hook)(json.loads(body), self._pruning)
            )
        except Exception as error:
            return await _refuse(send, 500, self._pruning.gateway.front_end.warn_of(error, "A call went unanswered."))
        return await _respond(send, 202 if answer is None else 200, answer)


async def _body_of(headers: dict[str, str], receive: _Receive) -> bytes | None:
    """Returns the request's body, or None if the client has gone. Raises `packing.TooLarge`."""
    pieces, size = [], 0
    while max(size, int(headers.get("content-length", 0))) <= LARGEST_BODY:
        if (event := await receive())["type"] == "http.disconnect":
            return None
        pieces.append(event["body"])
        size += len(event["body"])
        if not event.get("more_body") and size <= LARGEST_BODY:
            return b"".join(pieces)
    raise packing.TooLarge


async def _cancel_at_disconnect(receive: _Receive, scope: anyio.CancelScope) -> None:
    await receive()
    scope.cancel()


async def _refuse(send: _Send, status: int, text: str) -> None:
    """Answers with an error in a form that both Anthropic's and OpenAI's clients show."""
    await _respond(
        send, status, {"type": "error", "error": {"type": "proxy_error", "message": f"jev-compaction: {text}"}}
    )


async def _respond(send: _Send, status: int, value: object) -> None:
    body = b"" if value is None else json.dumps(value).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", str(len(body)).encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
