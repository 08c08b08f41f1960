"""Nothing here connects to anything."""

import pytest

from jev_transform.config.settings import KEY_VARIABLES, parse_settings
from jev_transform.errors import SettingsError
from jev_transform.judges.jev.providers import checked_url, choose_endpoint

EVERY_KEY = {name: f"made-up-{name}" for name in KEY_VARIABLES}


def chosen(**variables):
    return choose_endpoint(parse_settings(variables)[0])


@pytest.mark.parametrize(
    ("name", "url", "model", "key"),
    [
        ("typesafe", "https://api.typesafe.ai/v1/systemone", "jev-latest", "TYPESAFE_API_KEY"),
        ("openjev", "https://api.openjev.sh/v1/systemone", "openjev", "OPENJEV_API_KEY"),
        (" OpenRouter ", "https://openrouter.ai/api/v1/systemone", "~typesafe/jev-latest", "OPENROUTER_API_KEY"),
        ("jeff", "http://localhost:8000/v1/systemone", "jev-latest", "JEFF_API_KEY"),
    ],
)
def test_each_provider_has_its_own_url_model_and_key(name, url, model, key):
    endpoint = chosen(JEV_PROVIDER=name, **EVERY_KEY)

    assert (endpoint.url, endpoint.model, endpoint.key) == (url, model, EVERY_KEY[key])


@pytest.mark.parametrize("provider", ["", "auto"])
def test_typesafe_is_chosen_by_its_key_before_openjev(provider):
    assert chosen(JEV_PROVIDER=provider, **EVERY_KEY).name == "typesafe"
    assert chosen(JEV_PROVIDER=provider, **EVERY_KEY | {"TYPESAFE_API_KEY": " "}).name == "openjev"


def test_local_judge_is_used_when_named_or_by_default_where_there_is_no_key():
    assert chosen(JEV_PROVIDER="local", **EVERY_KEY) is None
    assert chosen(JEV_PROVIDER="auto", OPENROUTER_API_KEY="for-another-program") is None
    assert choose_endpoint(parse_settings({})[0], local_by_default=True) is None


def test_custom_provider_borrows_no_other_key():
    endpoint = chosen(JEV_PROVIDER="custom", JEV_BASE_URL="jev.example", JEV_MODEL="m", TYPESAFE_API_KEY="made-up")

    assert (endpoint.url, endpoint.model, endpoint.key) == ("https://jev.example/v1/systemone", "m", "")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "TYPESAFE_API_KEY.*JEV_PROVIDER=local"),
        ({"JEV_PROVIDER": "typesfe", **EVERY_KEY}, "JEV_PROVIDER accepts"),
        ({"JEV_PROVIDER": "openjev", "TYPESAFE_API_KEY": "made-up"}, "Export OPENJEV_API_KEY"),
        ({"JEV_PROVIDER": "custom"}, "needs JEV_BASE_URL"),
        ({"TYPESAFE_API_KEY": "made-up\nkey"}, "TYPESAFE_API_KEY has a character"),
        ({"TYPESAFE_API_KEY": "“made-up”"}, "TYPESAFE_API_KEY has a character"),
        ({"JEV_BASE_URL": "http://made-up@jev.example", **EVERY_KEY}, "JEV_BASE_URL is refused"),
    ],
)
def test_settings_that_leave_no_judge_name_the_fix_and_never_the_key(variables, words):
    with pytest.raises(SettingsError, match=words) as refusal:
        chosen(**variables)

    assert "made-up" not in str(refusal.value)


def test_key_is_in_no_repr():
    assert "made-up" not in f"{chosen(**EVERY_KEY)!r} {parse_settings(EVERY_KEY)!r}"


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("https://jev.example/", "https://jev.example/v1/systemone"),
        ("jev.example:8443", "https://jev.example:8443/v1/systemone"),
        ("https://jev.example/own/path?v=1#top", "https://jev.example/own/path?v=1"),
        ("http://localhost:9", "http://localhost:9/v1/systemone"),
        ("HTTP://127.0.0.2:9", "http://127.0.0.2:9/v1/systemone"),
        ("http://[::1]:9", "http://[::1]:9/v1/systemone"),
    ],
)
def test_https_and_loopback_urls_are_accepted(given, url):
    assert checked_url(given) == url


@pytest.mark.parametrize(
    "url",
    [
        "http://example.com",
        "http://localhost.example.com",
        "http://127.0.0.1.example.com",
        "http://127.0.0.1@example.com",
        "http://example.com#@localhost",
        "http://localhost\\.example.com",
        "http://local\thost",
        "http://0.0.0.0",
        "http://192.0.2.1",
        "https://user:password@example.com",
        "https://example.com:99999",
        "https://exa mple.com",
        "https://[::1",
        "https://",
        "ftp://localhost",
    ],
)
def test_every_other_url_is_refused(url):
    with pytest.raises(SettingsError, match="JEV_BASE_URL is refused"):
        checked_url(url)


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({"TYPESAFE_BASE_URL": "https://gateway.example/jev/"}, "https://gateway.example/jev/v1/systemone"),
        ({"TYPESAFE_BASE_URL": "https://a.example", "JEV_BASE_URL": "b.example"}, "https://b.example/v1/systemone"),
        ({"TYPESAFE_BASE_URL": "https://a.example", "JEV_PROVIDER": "jeff"}, "http://localhost:8000/v1/systemone"),
    ],
)
def test_the_official_sdks_variable_moves_typesafe_alone(variables, url):
    assert choose_endpoint(parse_settings({"TYPESAFE_API_KEY": "made-up", **variables})[0]).url == url


def test_the_official_sdks_variable_obeys_the_https_rule():
    settings, _ = parse_settings({"TYPESAFE_API_KEY": "made-up", "TYPESAFE_BASE_URL": "http://gateway.example"})
    with pytest.raises(SettingsError, match="TYPESAFE_BASE_URL is refused"):
        choose_endpoint(settings)


@pytest.mark.parametrize(("variable", "key"), [("Work_Key", "theirs"), ("none", "")])
def test_the_user_names_the_keys_variable_or_sends_none(variable, key):
    values = {"JEV_PROVIDER": "typesafe", "TYPESAFE_API_KEY": "usual", "Work_Key": "theirs"}

    assert choose_endpoint(parse_settings({**values, "JEV_API_KEY_ENV": variable})[0]).key == key
