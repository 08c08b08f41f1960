"""The one server that the proxy relays to."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import httpx

from jev_transform.errors import InputError, SettingsError
from jev_transform.judges.jev.client import trusted_certificates
from jev_transform.judges.jev.providers import checked_url
from jev_transform.provider.model import is_loopback

CONNECT_S = 30
SILENCE_S = 1800
"""A reply may take as long as it likes. Only connecting and silence are timed."""
ASKING_S = 2
HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade".split()
)
Headers = list[tuple[bytes, bytes]]


class Upstream:
    def __init__(self, url: str) -> None:
        """Raises `InputError` unless the URL is HTTPS or on loopback."""
        try:
            checked_url(url if "://" in url else "unknown://")
        except SettingsError:
            raise InputError(
                "The upstream must be an https URL, or http on loopback, with no password in it."
            ) from None
        self._parts, self.is_on_loopback = urlsplit(url), is_loopback(url)
        self.name = self._parts.netloc
        limits, verify = httpx.Limits(max_connections=None, max_keepalive_connections=100), trusted_certificates()
        # Given a transport, httpx ignores the environment's proxies, which must not see loopback traffic.
        direct = httpx.AsyncHTTPTransport(verify, limits=limits) if self.is_on_loopback else None
        self._client = httpx.AsyncClient(limits=limits, verify=verify, transport=direct)

    async def send(self, method: str, path: str, query: str, headers: Headers, body: bytes) -> httpx.Response:
        """Returns the response once its headers have come. The caller closes it. Raises `httpx.HTTPError`."""
        parts = self._parts
        url = parts._replace(path=parts.path.rstrip("/") + path, query="&".join(filter(None, [parts.query, query])))
        own = [each for each in end_to_end(headers) if each[0].lower() not in (b"host", b"content-length", b"expect")]
        waits = httpx.Timeout(SILENCE_S, connect=CONNECT_S).as_dict()
        request = httpx.Request(method, url.geturl(), headers=own, content=body, extensions={"timeout": waits})
        return await self._client.send(request, stream=True)

    async def window_of(self, model: str, headers: Headers) -> int:
        """Asks a local server for its window, as llama.cpp, vLLM, LM Studio and Ollama tell it, or returns 0."""
        own = [(name, value) for name, value in headers if name in (b"authorization", b"x-api-key")]
        for path in ("/props", "/v1/models", "/api/v0/models", "/api/ps"):
            with suppress(httpx.HTTPError, ValueError):
                url = self._parts._replace(path=path, query="").geturl()
                if window := _window_in((await self._client.get(url, headers=own, timeout=ASKING_S)).json(), model):
                    return window
        return 0


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Returns the headers that are meant for the far end, and not for this connection."""
    listed = [
        each.strip() for name, value in headers if name.lower() == b"connection" for each in value.lower().split(b",")
    ]
    return [(name, value) for name, value in headers if name.lower() not in HOP_BY_HOP and name.lower() not in listed]


def _window_in(answer: object, model: str) -> int:
    match answer:
        case {"default_generation_settings": {"n_ctx": int(window)}} | {"meta": {"n_ctx": int(window)}}:
            return window
        case {"max_model_len": int(window)} | {"loaded_context_length": int(window)}:
            return window
        case {"size_vram": _, "context_length": int(window)}:
            return window
        case {"data": list(models)} | {"models": list(models)}:
            own = [each for each in models if isinstance(each, dict) and model in (each.get("id"), each.get("name"))]
            return _window_in((own or models)[0], model) if own or len(models) == 1 else 0
    return 0
