"""Who is asked, where, and with which key. A key only ever goes to its own URL, or to the one that the user set."""

from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from jev_transform.config.settings import NONE, Settings
from jev_transform.errors import SettingsError
from jev_transform.privacy.masking import masked
from jev_transform.provider.model import is_loopback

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


def provider_name(settings: Settings) -> str:
    """Returns the provider that the user has named, or else the one that their keys imply."""
    name = settings.provider.lower()
    if name not in ("", "auto"):
        return name
    keyed = (each for each in CHOSEN_BY_KEY if (settings.api_key_env or PROVIDERS[each].key_variable) in settings.keys)
    return next(keyed, "local")


def choose_endpoint(settings: Settings, *, local_by_default: bool = False) -> Endpoint | None:
    """Returns where Jev is asked, or None for the local judge. Raises `SettingsError` if there is no judge."""
    name = provider_name(settings)
    if name == "local":
        if not (settings.provider or local_by_default):
            raise SettingsError(NO_KEY)
        return None
    if name not in PROVIDERS:
        raise SettingsError(f"JEV_PROVIDER accepts auto, local, {', '.join(PROVIDERS)}. Nothing is pruned.")
    provider, keyless = PROVIDERS[name], settings.api_key_env == NONE
    if settings.api_key_env and not keyless:
        provider = provider._replace(key_variable=settings.api_key_env)
    key = "" if keyless else settings.keys.get(provider.key_variable, "")
    if provider.needs_key and not (key or keyless):
        variable = masked(provider.key_variable)  # People paste the key itself where its variable's name belongs.
        raise SettingsError(f"JEV_PROVIDER={name} has no key. Export {variable}, or use local.")
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{provider.key_variable} has a character that no key has. Copy it again.")
    return Endpoint(name, _url(name, settings), settings.model or provider.model, key, provider)


def _url(name: str, settings: Settings) -> str:
    if settings.base_url:
        return checked_url(settings.base_url)
    if name == "typesafe" and settings.typesafe_base_url:
        return checked_url(settings.typesafe_base_url.rstrip("/") + PATH, "TYPESAFE_BASE_URL")
    if not PROVIDERS[name].url:
        raise SettingsError("JEV_PROVIDER=custom needs JEV_BASE_URL. Nothing is pruned.")
    return PROVIDERS[name].url


def checked_url(text: str, variable: str = "JEV_BASE_URL") -> str:
    refusal = SettingsError(
        f"{variable} is refused: it must be https, or http on loopback, with no user name or password. "
        "To reach a sidecar, publish or forward its port to 127.0.0.1, or put https in front of it. Nothing is pruned."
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
