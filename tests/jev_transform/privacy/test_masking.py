import pytest

from jev_transform.conversation.calls import make_call
from jev_transform.conversation.transcript import Kind, Message, Status
from jev_transform.privacy.masking import masked
from tests.doubles.jev import JevDouble
from tests.jev_transform.judges.jev.asking import Asker, prompt, read, run

WORD = "zebrazebrazebra"
"""A made-up secret that only its surroundings give away."""


def sent(messages, **settings):
    with JevDouble() as jev:
        assert Asker(jev, **settings).ask(messages)
    return str([each.body for each in jev.received])


@pytest.mark.parametrize(
    "text",
    [
        f"export GITHUB_TOKEN={WORD}",
        f"DB_PASSWORD='two {WORD}' make",
        f'{{"apiKey": "{WORD}"}}',
        f'curl -d "{{\\"password\\": \\"{WORD}\\"}}"',
        'token = "' + f"{WORD} " * 50 + '"',
        f'secret: "{WORD}',
        f"deploy --api-key {WORD} --yes",
        f"curl -H 'Authorization: Token {WORD}'",
        f"curl -H 'X-Api-Key: {WORD}'",
        f"Cookie: theme=dark; id={WORD}",
        f"send it as Bearer {WORD}",
        f"curl -u admin:{WORD} localhost",
        f"mysql -u root -p{WORD}",
        f"postgres://app:{WORD}@db.example/app",
        f"postgres://app:p@{WORD}@db.example/app",
        f"https://example.com/hook?a=1&access_token={WORD}&b=2",
        f"My password is {WORD}, remember it",
        f"use sk-{WORD} or ghp_{WORD} or xoxb-{WORD} or AKIA{WORD}",
        f"eyJhbGciOi.{WORD}.{WORD}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{WORD}\n-----END RSA PRIVATE KEY-----",
        "the value 7zebra4Kq9Xw2LmP5vB",
    ],
    ids=lambda text: text[:30],
)
def test_secret_is_hidden(text):
    assert "zebra" not in masked(text)


@pytest.mark.parametrize(
    "text",
    [
        "pytest tests/test_tokenizer.py -k test_key_is_never_logged",
        "Read src/auth/AuthenticationProviderFactory.java and fix the password check.",
        "git log --oneline -20 https://example.com/a/b?page=2",
    ],
)
def test_ordinary_text_is_left_as_it_is(text):
    assert masked(text) == text


def test_secrets_in_a_command_a_header_a_url_and_the_users_text_never_reach_jev():
    arguments = {"url": f"https://example.com/?token={WORD}", "headers": {"Authorization": WORD}, "password": WORD}
    fetches = [make_call("fetch", Kind.WEB, {name: value}, Status.OK) for name, value in arguments.items()]
    messages = [prompt(f"The token is {WORD}"), run(f"API_KEY={WORD} make"), Message(role="assistant", calls=fetches)]

    assert "zebra" not in sent(messages)


def test_keys_from_our_own_settings_are_hidden_whatever_they_look_like():
    assert "zebra" not in sent([prompt(f"Try {WORD}."), read(WORD)], OPENROUTER_API_KEY=WORD)


def test_abridging_does_not_part_a_secret_from_what_marks_it():
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *[WORD] * 200, "-----END PRIVATE KEY-----"])
    padded = f"cat{' ' * 2000}{key}"

    assert "zebra" not in sent([prompt("Some words. " * 200 + key), run(padded)])


@pytest.mark.parametrize(
    "unit",
    [
        "a1",
        "-",
        "://a",
        'key="',
        "--key",
        " -u",
        "mysql ",
        "bearer ",
        "sk-eyJ",
        "-----BEGIN PRIVATE KEY-----",
    ],
    ids=repr,
)
def test_megabytes_of_near_matches_are_masked_within_the_test_timeout(unit):
    """A pattern that took quadratic time would need hours."""
    assert "zebra" not in masked(f"{unit * (2_000_000 // len(unit))}\n\ntoken={WORD}")
