"""What each refusal from a provider means. A body can echo our request, so none is ever repeated whole."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import msgspec

from jev_transform.errors import JudgeError
from jev_transform.judges.jev.providers import Endpoint
from jev_transform.privacy.masking import masked

_NAMES_A_SIZE = re.compile(r"too[ _](?:long|large|many|big)|at most|max(?:imum)?|exceed|limit", re.IGNORECASE)


class TooLarge(JudgeError):
    pass


class Firewalled(JudgeError):
    pass


class KeyRejected(JudgeError):
    pass


class OutOfCredit(JudgeError):
    pass


class Busy(JudgeError):
    """Worth another try, after `wait_s` if the provider named a time."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


def refusal(status: int, headers: Mapping[str, str], body: bytes, endpoint: Endpoint) -> JudgeError:
    name, value = endpoint.name, _json(body)
    if status == 400 and b"max_tokens_exceeded" in body:
        return TooLarge(f"{name} counts more tokens than it allows. Lower JEV_MAX_STATE_TOKENS.")
    if status == 413 or (status == 422 and _NAMES_A_SIZE.search(_reason(value))):
        return TooLarge(f"{name} finds the request too large ({status}). Lower JEV_MAX_REQUEST_TOKENS.")
    if status == 403 and value is None:
        return Firewalled(f"A firewall in front of {name} blocked the request (403) for some text in it.")
    if status in (401, 403):
        return KeyRejected(f"{name} rejected the key ({status}). Check {endpoint.provider.key_variable}.")
    if status == 402:
        return OutOfCredit(f"{name} reports a billing problem (402). Add credit, or set JEV_PROVIDER=local.")
    if status in (408, 429) or status >= 500:
        return Busy(f"{name} is busy or down ({status}).", _retry_after(headers))
    if 300 <= status < 400:
        return JudgeError(f"{name} answered with a redirect ({status}), which is never followed. Check JEV_BASE_URL.")
    why = masked(_reason(value)[:1000], (endpoint.key,) if endpoint.key else ())[:200] if status == 400 else ""
    return JudgeError(f"{name} refused the request ({status}){': ' if why else ''}{' '.join(why.split()).rstrip('.')}.")


def _json(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return None


def _reason(value: object) -> str:
    match value:
        case {"detail": str(text)} | {"detail": {"message": str(text)}} | {"error": {"message": str(text)}}:
            return text
        case {"detail": {"error_type": str(text)}}:
            return text
        case {"detail": list(items)}:
            return " ".join(f"{item.get('type')} {item.get('msg')}" for item in items if isinstance(item, dict))
    return ""


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for header, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d{1,9})?", value := headers.get(header, "")):
            return float(value) / unit
    try:
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
