"""Who is asked, where, and with which key. A key only ever goes to its own URL, or to `JEV_BASE_URL`."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from jev_transform.config.settings import Settings
from jev_transform.errors import SettingsError

PATH = "/v1/systemone"
NO_LIMIT = 10**9
NO_KEY = (
    "No judge is set, so nothing is pruned. Export TYPESAFE_API_KEY (or OPENJEV_API_KEY) to ask Jev, "
    "or set JEV_PROVIDER=local to use the built-in judge, which needs no key."
)


class Provider(NamedTuple):
    url: str
    model: str
    key_variable: str
    needs_key: bool = True
    most_questions: int = NO_LIMIT
    most_state_chars: int = NO_LIMIT


PROVIDERS = {
    "typesafe": Provider(f"https://api.typesafe.ai{PATH}", "jev-latest", "TYPESAFE_API_KEY"),
    "openjev": Provider(f"https://api.openjev.sh{PATH}", "openjev", "OPENJEV_API_KEY"),
    "openrouter": Provider(f"https://openrouter.ai/api{PATH}", "~typesafe/jev-latest", "OPENROUTER_API_KEY"),
    "jeff": Provider(f"http://localhost:8000{PATH}", "jev-latest", "JEFF_API_KEY", False, 64, 20_000),
    "custom": Provider("", "jev-latest", "JEV_API_KEY", needs_key=False),
}
CHOSEN_BY_KEY = ("typesafe", "openjev")


class Endpoint(Struct, frozen=True):
    name: str
    url: str
    model: str
    key: str
    provider: Provider

    def __repr__(self) -> str:
        return f"Endpoint({self.name}, {self.url})"


def choose_endpoint(settings: Settings, *, local_by_default: bool = False) -> Endpoint | None:
    """None means the local judge. Raises `SettingsError` where there is to be no judge at all."""
    name = settings.provider.lower()
    if name in ("", "auto"):
        keyed = [each for each in CHOSEN_BY_KEY if PROVIDERS[each].key_variable in settings.keys]
        if not (keyed or name or local_by_default):
            raise SettingsError(NO_KEY)
        name = keyed[0] if keyed else "local"
    if name == "local":
        return None
    if name not in PROVIDERS:
        raise SettingsError(f"JEV_PROVIDER accepts auto, local, {', '.join(PROVIDERS)}. Nothing is pruned.")
    provider = PROVIDERS[name]
    key = settings.keys.get(provider.key_variable, "")
    if provider.needs_key and not key:
        raise SettingsError(f"JEV_PROVIDER={name} has no key. Export {provider.key_variable}, or use local.")
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{provider.key_variable} has a character that no key has. Copy it again.")
    if not (settings.base_url or provider.url):
        raise SettingsError("JEV_PROVIDER=custom needs JEV_BASE_URL. Nothing is pruned.")
    url = checked_url(settings.base_url or provider.url)
    return Endpoint(name, url, settings.model or provider.model, key, provider)


def checked_url(text: str) -> str:
    refusal = SettingsError(
        "JEV_BASE_URL is refused: it must be https, or http on loopback, with no user name or password. "
        "Nothing is pruned."
    )
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        sound = url.hostname and url.port != 0 and "@" not in url.netloc and text.isprintable()
    except ValueError:
        raise refusal from None
    if not sound or " " in text or "\\" in text:
        raise refusal
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.geturl())):
        raise refusal
    return url._replace(path=url.path if url.path.strip("/") else PATH, fragment="").geturl()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
