import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_transform.privacy.masking import masked, printable, shareable
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Message, Status
from tests.doubles.jev import JevDouble
from tests.jev_transform.judges.jev.asking import Asker, prompt, read, run

WORD = "zebrazebrazebra"
"""A made-up secret that only its surroundings give away."""
UUID = "00c0ffee-face-4bad-8bad-0000deadbeef"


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
        "the value zebra/K7mDe/Nb3PxR+fi9/CyQw2E/aT5uV0h",
        f"SECRET_KEY_BASE_2={WORD} rails s",
        f"env PGPASSWORD=a,b;c&{WORD} psql",
        f"TOKEN=$'{WORD}' make",
        f"TOKEN='a'\"{WORD}\" make",
        f"TOKEN=two\\ {WORD} make",
        f"$env:STRIPE_KEY_LIVE = '{WORD}'",
        f"set -gx NPM_TOKEN {WORD}",
        f"ENV API_KEY {WORD}",
        f"aws configure set aws_secret_access_key {WORD}",
        f"git config --global github.token {WORD}",
        f"npm config set //example.com/:_authToken {WORD}",
        f"deploy --token-for-staging={WORD}",
        f"deploy --client-secret \\\n  {WORD}",
        f"keytool -storepass {WORD}",
        f"run(['deploy', '--password', '{WORD}'])",
        f'os.environ["API_TOKEN"] = "{WORD}"',
        f'headers.set("X-Auth-Token", "{WORD}")',
        f"const apiKeyProd: string = `{WORD}`",
        f"'secret' => '{WORD}',",
        f'token := "{WORD}"',
        f'private_key = """\n{WORD}\n"""',
        f'"api_keys": ["first", "{WORD}"]',
        f"db:\n  password: correct horse {WORD}\n  port: 1",
        f"token: |\n  {WORD}",
        f"- name: DB_PASSWORD\n  value: {WORD}",
        f'<add key="ApiKey" value="{WORD}"/>',
        f"<password>two {WORD}</password>",
        f"**Password:** {WORD}",
        f"Server=db;Pwd={WORD};Database=app",
        f"machine example.com login me password {WORD}",
        f"ALTER USER app WITH PASSWORD '{WORD}'",
        f"CREATE USER app IDENTIFIED BY '{WORD}'",
        f"curl -sSu me:{WORD} localhost",
        f"curl --proxy-user 'me:two {WORD}' localhost",
        f"curl -ume:{WORD} localhost",
        f"redis-cli -h db -a {WORD} ping",
        f"echo {WORD} | docker login -u me --password-stdin",
        f"gh secret set DEPLOY --body {WORD}",
        f"pnpm config set token {WORD}",
        f"curl -u {WORD}x: localhost",
        f"my API key is {WORD}",
        f"gh auth login --with-token <<< {WORD}",
        f"ssh-keygen -t ed25519 -N {WORD}",
        f"https://example.com/?jwt={WORD}",
        f"https://me:a/{WORD}@example.com/",
        f"https://example.com/maps?key={WORD}",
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
        "max_tokens=4096 author=Ada monkey=banana token_count=twelve --key-file ~/.ssh/deploy",
        "token = read_token(path)\npassword: str\nrows.sort(key=len)",
        'curl -H "X-Api-Key: $API_KEY" --token "${TOKEN}" http://localhost:3000/@vite/client',
        "docker run -u 1000:1000 -p 8080:80 app && mkdir -p out && git push -u origin main",
        f"The session {UUID} keeps its auth token in a cookie, and the token is refreshed daily.",
    ],
)
def test_ordinary_text_is_left_as_it_is(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (f"API_KEY_PROD={UUID} make", "API_KEY_PROD=[masked] make"),
        (f"npm config set _authToken {UUID}", "npm config set _authToken [masked]"),
        (f"curl --user=me:{WORD} localhost", "curl --user=me:[masked] localhost"),
    ],
)
def test_jev_sees_a_command_with_only_its_secret_hidden(command, shown):
    body = sent([prompt(), run(command)])

    assert body.count(f"command={shown}") == 3


def test_control_and_direction_characters_are_spelt_out():
    text = "a\x1b[2J\u202eb\x9b\r\n\t\ud800é"

    assert printable(text) == r"a\x1b[2J\u202eb\x9b\r\n\t\ud800é"
    assert shareable(f"{text} token={WORD}", lines=True) == "a\\x1b[2J\\u202eb\\x9b\\r\n\t\\ud800é token=[masked]"


def test_secrets_in_a_command_a_header_a_url_and_the_users_text_never_reach_jev():
    arguments = {
        "url": f"https://example.com/?token={WORD}",
        "headers": {"Authorization": WORD},
        "pin_secret": f"a {WORD}",
    }
    fetches = [make_call("fetch", Kind.WEB, {name: value}, Status.OK) for name, value in arguments.items()]
    messages = [prompt(f"The token is {WORD}"), run(f"API_KEY={WORD} make"), Message(role="assistant", calls=fetches)]

    assert "zebra" not in sent(messages)


def test_keys_from_our_own_settings_are_hidden_whatever_they_look_like():
    assert "zebra" not in sent([prompt(f"Try {WORD}."), read(WORD)], OPENROUTER_API_KEY=WORD)


def test_abridging_does_not_part_a_secret_from_what_marks_it():
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *[WORD] * 200, "-----END PRIVATE KEY-----"])
    padded = f"cat{' ' * 2000}{key}"

    assert "zebra" not in sent([prompt("Some words. " * 200 + key), run(padded)])


PIECES = [
    *("a1", "Aa", "-", "://a", "://a:", "key", "key=", 'key="', "--key", "--key ", "token", "tokens=1,", "password"),
    *(" -u", " -ua:1", "mysql ", "bearer ", "sk-eyJ", "_sk-", "BEGIN PRIVATE KEY", "echo ", "set ", "value", "cookie"),
    *("\\", '"', "'", '"""', "`", "[", "<", ">", ":", "=", ",", " ", "\n", "$", "(", "|", "\ud800", "é"),
]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_masked_without_a_crash_and_hides_a_known_secret(text):
    assert "zebra" not in masked(f"{text}{WORD}{text}", (WORD,))
    assert printable(shareable(text)) == shareable(text)


@pytest.mark.parametrize("form", ["DB_PASSWORD='{}' make", '{{"apiToken": "{}"}}', "deploy --client-secret '{}'"])
def test_a_quoted_secret_is_hidden_whatever_it_begins_with(form):
    for first in " !#$%&()*+,-./:;<=>?@[]^`{|}~":
        assert "zebra" not in masked(form.format(f"{first}{WORD}"))


FOUND_BY_FUZZING = ["cookie\\'BEGIN PRIVATE KEYtoken ", "\\'login auth [", "key=\\'=auth "]


@pytest.mark.parametrize("unit", [*(each for each in PIECES if len(each) > 1), *FOUND_BY_FUZZING], ids=ascii)
@pytest.mark.slow
def test_a_long_run_of_near_matches_is_masked_within_the_test_timeout(unit):
    """A pattern that took quadratic time would need many minutes."""
    size = 600_000 if unit in FOUND_BY_FUZZING else 200_000
    assert "zebra" not in masked(f"{unit * (size // len(unit))}\n\n token={WORD}")


def test_a_word_that_only_ends_like_a_program_does_not_take_the_real_program_for_its_password():
    assert masked("autologin -p mysql -p hunter2") == "autologin -p mysql -p [masked]"
