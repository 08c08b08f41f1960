"""The proxy's HTTP side. It relays every request under its token, and the response as it comes."""

import io
import json
import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from functools import partial
from typing import Any

import anyio
import httpx

from bridge.proxy import packing
from bridge.proxy.hook import OWN
from bridge.proxy.pruning import Pruning
from bridge.proxy.services import Services, refused
from bridge.proxy.upstream import Headers, Upstream, end_to_end
from jev_transform.formats import overflow
from jev_transform.judges.waiting import run_in_thread
from jev_transform.library.gateway import Incoming

LARGE_BODY = 64 * 2**20
"""Requests over this size take turns, which bounds the memory that they need."""
LARGEST_BODY = 512 * 2**20
"""A client that is written in JavaScript cannot hold a longer string."""
LARGEST_ERROR = 2**16
_Event = MutableMapping[str, Any]
_Receive = Callable[[], Awaitable[_Event]]
_Ask = Callable[[bytes | None], Awaitable[tuple[httpx.Response, bytes]]]
_Send = Callable[[_Event], Awaitable[None]]


class Proxy:
    """An ASGI application."""

    def __init__(self, upstream: Upstream, pruning: Pruning, services: Services) -> None:
        self._upstream, self._pruning, self._services = upstream, pruning, services
        self._large_body = anyio.Lock()

    async def __call__(self, scope: _Event, receive: _Receive, send: _Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        first, slash, rest = scope["raw_path"].decode("latin-1")[1:].partition("/")
        if not secrets.compare_digest(first.removesuffix(OWN).encode(), self._services.token.encode()):
            return await _refuse(send, 404, "This is not the proxy's base URL.")
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return await _refuse(send, 403, "The proxy serves no web page.")
        if "upgrade" in headers.get("connection", "").lower() and headers.get("upgrade", "").lower() == "websocket":
            return await _refuse(send, 426, "The proxy cannot prune a websocket. Use HTTP.")
        has_turn = False

        async def admit(size: int) -> None:
            nonlocal has_turn
            if size > LARGEST_BODY:
                raise packing.TooLarge
            if size > LARGE_BODY and not has_turn:
                await self._large_body.acquire()
                has_turn = True

        try:
            await admit(int(headers.get("content-length", 0)))
            if (body := await _body_of(receive, admit)) is None:
                return None
            if first.endswith(OWN):
                answer = partial(self._services.answer, scope["method"], rest, headers, body)
                return await _respond(send, *await run_in_thread(answer))
            incoming, size = None, 0
            if self._pruning.is_for(scope["method"], slash + rest):
                text = await packing.unpacked(body, headers.get("content-encoding", ""), admit)
                incoming, size = await self._pruning.read(slash + rest, headers, text), len(text)
                del text
            async with anyio.create_task_group() as tasks:  # A client that gives up must end the upstream's work too.
                tasks.start_soon(_cancel_at_disconnect, receive, tasks.cancel_scope)
                pruned = await self._pruning.pruned(incoming, scope["headers"], size) if incoming else None
                await self._relay(partial(self._ask, scope, slash + rest, body, incoming), incoming, pruned, send)
                tasks.cancel_scope.cancel()
        except packing.TooLarge:
            return await _refuse(send, 413, f"The proxy takes no body of more than {LARGEST_BODY // 2**20} MB.")
        finally:
            if has_turn:
                self._large_body.release()
        return None

    async def _relay(self, ask: _Ask, incoming: Incoming | None, pruned: bytes | None, send: _Send) -> None:
        try:
            response, start = await ask(pruned)
            if incoming and response.status_code in overflow.STATUSES:
                error = await packing.unpacked(start[:LARGEST_ERROR], response.headers.get("content-encoding", ""))
                if smaller := await self._pruning.retried(incoming, error, response.status_code):
                    response, start = await ask(smaller)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as failure:
            return await _refuse(send, 502, f"{self._upstream.name} cannot be reached ({type(failure).__name__}).")
        tap = self._pruning.tap(incoming, response.headers) if incoming and response.is_success else None
        headers = end_to_end(response.headers.raw) + (self._services.headers_for(incoming.ticket) if incoming else [])
        try:
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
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


async def _body_of(receive: _Receive, admit: packing.Admit) -> bytes | None:
    """Returns the request's body, or None if the client has gone."""
    body = io.BytesIO()
    while (event := await receive())["type"] != "http.disconnect":
        body.write(event["body"])
        await admit(body.tell())
        if not event.get("more_body"):
            return body.getvalue()
    return None


async def _cancel_at_disconnect(receive: _Receive, scope: anyio.CancelScope) -> None:
    await receive()
    scope.cancel()


async def _refuse(send: _Send, status: int, text: str) -> None:
    await _respond(send, *refused(status, text))


async def _respond(send: _Send, status: int, value: object) -> None:
    body = b"" if value is None else json.dumps(value).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", str(len(body)).encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
