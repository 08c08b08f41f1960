"""One request to a provider, with its deadline and its retries."""

import json
import os
import random
import ssl

import anyio
import httpx
import msgspec
import truststore

from jev_transform.config.settings import Settings
from jev_transform.errors import JudgeError
from jev_transform.judges.jev.providers import Endpoint
from jev_transform.judges.jev.refusals import Busy, refusal
from jev_transform.judges.jev.wire import Body, Reply
from jev_transform.provider.model import is_loopback

FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 5
LARGEST_REPLY = 4 * 2**20
KEEP_ALIVE_S = 120


class Client:
    def __init__(self, endpoint: Endpoint, timeout_ms: int, retries: int = Settings().retries) -> None:
        self._endpoint, self._timeout_ms, self._retries = endpoint, timeout_ms, retries
        # An uncompressed reply cannot grow past the limit once it has been read.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if endpoint.key:
            headers["Authorization"] = f"Bearer {endpoint.key}"
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_S)
        try:
            verify = trusted_certificates()
            # Given a transport, httpx ignores the environment's proxies, which must not see loopback traffic.
            direct = httpx.AsyncHTTPTransport(verify, limits=limits) if is_loopback(endpoint.url) else None
            self._http = httpx.AsyncClient(
                headers=headers, timeout=None, limits=limits, verify=verify, transport=direct
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise JudgeError(f"The proxy or certificate settings cannot be used ({type(error).__name__}).") from None

    async def ask(self, body: Body) -> Reply:
        content = msgspec.json.encode(body)
        usual_wait = FIRST_WAIT_S
        for _ in range(self._retries):
            try:
                return await self._post(content)
            except Busy as busy:
                wait = usual_wait * random.uniform(1, 1.25) if busy.wait_s is None else busy.wait_s
                if anyio.current_time() + wait >= anyio.current_effective_deadline():
                    raise
                await anyio.sleep(wait)
                usual_wait = min(2 * usual_wait, LONGEST_WAIT_S)
        return await self._post(content)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _post(self, content: bytes) -> Reply:
        name = self._endpoint.name
        try:
            with anyio.fail_after(self._timeout_ms / 1000):
                response, body = await self._exchange(content)
        except TimeoutError:
            raise JudgeError(f"{name} did not answer within JEV_TIMEOUT_MS ({self._timeout_ms} ms).") from None
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            raise Busy(f"{name} dropped the connection.") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise _unreachable(name, error) from None
        if response.status_code != 200:
            raise refusal(response.status_code, response.headers, body, self._endpoint)
        try:
            return msgspec.convert(json.loads(body), Reply)  # json reads NaN, which then costs only its own call
        except (ValueError, RecursionError):
            raise JudgeError(f"{name} sent something that is not a System One reply. Check JEV_BASE_URL.") from None

    async def _exchange(self, content: bytes) -> tuple[httpx.Response, bytes]:
        body = bytearray()
        async with self._http.stream("POST", self._endpoint.url, content=content) as response:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > LARGEST_REPLY:
                    raise JudgeError(f"{self._endpoint.name} sent more than {LARGEST_REPLY // 2**20} MB.")
        return response, bytes(body)


def trusted_certificates() -> ssl.SSLContext | bool:
    """Returns the system's certificate store, where companies put their own authority, unless the user names one."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return True if named else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _unreachable(name: str, error: Exception) -> JudgeError:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        fix = "Add its authority to the system's certificate store, or set SSL_CERT_FILE."
        return JudgeError(f"The certificate of {name} is not trusted. {fix}")
    kind = Busy if isinstance(error, httpx.ConnectError) else JudgeError
    return kind(f"{name} cannot be reached ({type(error).__name__}). Check the network and JEV_BASE_URL.")
