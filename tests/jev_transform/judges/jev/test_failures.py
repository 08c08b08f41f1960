import socket
import ssl
import threading
import time
from email.utils import formatdate

import anyio
import pytest
import trustme

from jev_transform.judges.jev.judge import BILLING_PAUSE_S, KEPT, UNLESS_FULL
from jev_transform.judges.jev.refusals import refusal
from tests.doubles.jev import BAD_KEY, KEY, TOO_MANY_TOKENS, JevDouble
from tests.doubles.server import Response
from tests.jev_transform.judges.jev.asking import Asker, first, prompt, read, reads, run

FAILURES_BEFORE_PAUSE, PAUSE_S = 3, 300
AT_ONCE = {"retry-after-ms": "0"}
BAD_REQUEST = Response(400, {"detail": "Unknown model."})
FIREWALL = Response(403, b"<html>Sorry, you have been blocked</html>", {"Content-Type": "text/html"})
ECHO = {"type": "string_too_long", "msg": "String should have at most 20000 characters", "input": "Fix the build."}


def always(response, messages=None, **settings):
    """The one warning, and the number of requests, when every request gets this response."""
    with JevDouble(interfere=lambda _: response) as jev:
        asker = Asker(jev, **settings)
        assert asker.ask(messages or reads(1)) == {}
    (warning,) = asker.warnings
    return warning, len(jev.received)


def asked_about(received, name):
    return name in str(received.body["questions"])


@pytest.mark.parametrize(
    "too_large",
    [
        TOO_MANY_TOKENS,
        Response(400, {"error": {"message": 'Provider returned {"error_type": "max_tokens_exceeded"}'}}),
        Response(413, b"Payload Too Large"),
        Response(422, {"detail": [ECHO]}),
    ],
)
def test_request_that_is_too_large_is_split_and_sent_again(too_large):
    with JevDouble(interfere=lambda each: too_large if len(each.body["questions"]) > 4 else None) as jev:
        asker = Asker(jev)
        assert len(asker.ask(reads(8))) == 8

    assert not asker.warnings


def test_splitting_ends_and_never_repeats_the_echoed_request():
    warning, requests = always(Response(422, {"detail": [ECHO]}), reads(100))

    assert "too large (422)" in warning
    assert "Fix the build" not in warning
    assert requests <= 31


def test_request_that_cannot_get_smaller_is_not_sent_again():
    assert always(TOO_MANY_TOKENS)[1] == 1


def test_invalid_request_with_no_size_named_fails_without_its_body_being_logged():
    problem = {"type": "missing", "msg": "Field required", "input": "Fix the build, at most."}

    assert always(Response(422, {"detail": [problem]})) == (
        f"custom refused the request (422). {KEPT} {UNLESS_FULL}",
        1,
    )


@pytest.mark.parametrize(
    "body",
    [
        {"detail": f"Unknown model for {KEY}."},
        {"detail": {"error_type": "api_usage_error", "message": f"Unknown model for {KEY}."}},
        {"error": {"message": f"Unknown model for {KEY}."}},
    ],
)
def test_bad_request_says_why_without_the_key(body):
    warning, requests = always(Response(400, body))

    assert ("(400): Unknown model for [masked]. The calls" in warning, requests) == (True, 1)


@pytest.mark.parametrize("status", [401, 403])
def test_rejected_key_is_named_and_never_sent_again(status):
    with JevDouble(interfere=lambda _: Response(status, BAD_KEY.body)) as jev:
        asker = Asker(jev, JEV_MAX_CONCURRENT=1, one_call_a_batch=True)
        asker.ask(reads(5))
        asker.now += 10**9
        asker.ask(reads(5))

    (warning,) = asker.warnings
    assert ("Check JEV_API_KEY" in warning, KEY in warning, len(jev.received)) == (True, False, 1)


def test_billing_problem_stops_the_asking_for_a_while():
    with JevDouble(interfere=first(Response(402, {"detail": {"error_type": "billing_error"}}))) as jev:
        asker = Asker(jev)
        asker.ask(reads(1))
        asker.now = BILLING_PAUSE_S - 1
        assert not asker.ask(reads(1))
        asker.now = BILLING_PAUSE_S
        assert asker.ask(reads(1))

    assert "billing" in asker.warnings[0]


def test_firewall_gets_a_second_request_with_names_and_paths_only():
    messages = [prompt("Run DROP TABLE users."), run("psql -c 'DROP TABLE users'"), read("schema.sql")]
    with JevDouble(interfere=lambda each: FIREWALL if "DROP" in str(each.body) else None) as jev:
        asker = Asker(jev)
        assert len(asker.ask(messages)) == 2

    assert "c1 read schema.sql" in jev.received[1].body["state"]
    assert not asker.warnings


def test_firewall_that_blocks_both_requests_is_not_blamed_on_the_key():
    warning, requests = always(FIREWALL)

    assert ("firewall" in warning, "key" in warning.lower(), requests) == (True, False, 2)


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_busy_service_is_tried_twice_more(status):
    busy = Response(status, {"error": {"message": "Busy."}}, AT_ONCE)
    with JevDouble(interfere=first(busy, times=2)) as jev:
        assert Asker(jev).ask(reads(1))

    assert always(busy) == (f"custom is busy or down ({status}). {KEPT} {UNLESS_FULL}", 3)


@pytest.mark.parametrize(
    ("headers", "wait_s"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 1970 01:01:00 +0100"}, 20),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after-ms": "-1", "retry-after": "nan"}, None),
        ({"retry-after": f"Thu, 01 Jan 1970 {'9' * 400}:00:00 GMT"}, None),
        ({}, None),
    ],
)
def test_wait_is_the_one_that_the_provider_names(headers, wait_s, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 40)

    assert refusal(429, headers, b"", Asker(JEV_PROVIDER="jeff").judge.endpoint).wait_s == wait_s


def test_wait_that_would_pass_the_deadline_is_not_begun():
    warning, requests = always(Response(429, {}, {"Retry-After": "3600"}))

    assert ("busy" in warning, requests) == (True, 1)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirect_is_never_followed(status):
    with JevDouble() as elsewhere:
        warning, _ = always(Response(status, b"", {"Location": f"{elsewhere.url}/v1/systemone"}))

    assert "redirect" in warning
    assert not elsewhere.received


def test_loopback_request_goes_past_the_proxy(monkeypatch):
    with JevDouble() as proxy, JevDouble() as jev:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert Asker(jev).ask(reads(1))

    assert not proxy.received


def test_broken_certificate_setting_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with JevDouble() as jev:
        asker = Asker(jev, JEV_BASE_URL=jev.url.replace("http", "https"))
        assert asker.ask(reads(1)) == {}

    assert "certificate settings" in asker.warnings[0]


def test_service_that_is_down_keeps_every_call():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        asker = Asker(JEV_PROVIDER="jeff", JEV_BASE_URL=f"http://127.0.0.1:{unheard.getsockname()[1]}", JEV_RETRIES=0)
        assert asker.ask(reads(1)) == {}

    assert "cannot be reached" in asker.warnings[0]


@pytest.mark.slow
def test_dropped_connection_is_tried_twice_more():
    assert always(Response(0)) == (f"custom dropped the connection. {KEPT} {UNLESS_FULL}", 3)


def test_reply_that_breaks_off_is_tried_again():
    with JevDouble(interfere=first(Response(200, iter([b'{"answers"']), {"Content-Length": 99}))) as jev:
        assert Asker(jev).ask(reads(1))


def test_reply_of_100_mb_is_abandoned():
    chunks = iter([b" " * 2**20] * 100)

    assert "more than 4 MB" in always(Response(200, chunks))[0]
    assert list(chunks)


def trickle(jev):
    while not jev.closing.wait(0.01):
        yield b" "


def test_reply_that_trickles_for_ever_ends_at_the_requests_deadline():
    with JevDouble(interfere=lambda _: Response(200, trickle(jev))) as jev:
        asker = Asker(jev, JEV_TIMEOUT_MS=300, JEV_TOTAL_TIMEOUT_MS=10**9)
        assert asker.ask(reads(1)) == {}

    assert "within JEV_TIMEOUT_MS (300 ms)" in asker.warnings[0]


@pytest.mark.slow
def test_answers_that_came_before_the_passes_deadline_stand():
    with JevDouble(interfere=lambda each: asked_about(each, "file_1") and Response(200, trickle(jev))) as jev:
        asker = Asker(jev, JEV_TIMEOUT_MS=10**9, JEV_TOTAL_TIMEOUT_MS=5000, one_call_a_batch=True)
        assert set(asker.ask(reads(3))) == {0, 2}

    assert "within JEV_TOTAL_TIMEOUT_MS" in asker.warnings[0]
    assert not asker.judge.paused


def test_service_that_answers_nothing_in_a_whole_pass_costs_one_wait():
    with JevDouble(interfere=lambda _: Response(200, trickle(jev))) as jev:
        asker = Asker(jev, JEV_TOTAL_TIMEOUT_MS=300)
        asker.ask(reads(1), passes=3)

    assert len(asker.warnings) == 1


def test_failed_batch_leaves_the_others_standing():
    with JevDouble(interfere=lambda each: asked_about(each, "file_1") and BAD_REQUEST) as jev:
        asker = Asker(jev, one_call_a_batch=True)
        assert set(asker.ask(reads(4), passes=FAILURES_BEFORE_PAUSE + 1)) == {0, 2, 3}


def test_repeated_failures_pause_the_asking_until_the_time_is_up():
    with JevDouble(interfere=first(BAD_REQUEST, times=FAILURES_BEFORE_PAUSE)) as jev:
        asker = Asker(jev)
        assert not asker.ask(reads(1), passes=10)
        assert len(jev.received) == FAILURES_BEFORE_PAUSE
        asker.now = PAUSE_S
        assert asker.ask(reads(1), passes=2)


def test_batches_run_together_up_to_the_cap_on_connections_that_are_reused():
    three_at_once = threading.Barrier(3, timeout=20)

    def wait_for_two_more(_):
        three_at_once.wait()

    with JevDouble(interfere=wait_for_two_more) as jev:
        assert len(Asker(jev, JEV_MAX_CONCURRENT=3, one_call_a_batch=True).ask(reads(9), passes=2)) == 9

    assert len(jev.received) == 18
    assert len({each.port for each in jev.received}) == 3


@pytest.mark.slow
def test_connection_that_is_refused_at_first_is_tried_again(monkeypatch):
    connect, refusals = anyio.connect_tcp, [ConnectionRefusedError()] * 2

    async def coming_up(*arguments, **options):
        if refusals:
            raise refusals.pop()
        return await connect(*arguments, **options)

    monkeypatch.setattr(anyio, "connect_tcp", coming_up)
    with JevDouble() as jev:
        asker = Asker(jev)
        assert asker.ask(reads(1)) and not refusals and not asker.warnings


def test_the_user_sets_the_retries_the_wait_after_a_failure_and_the_pause():
    assert always(Response(503, {}, AT_ONCE), JEV_RETRIES=4)[1] == 5
    with JevDouble(interfere=lambda _: BAD_REQUEST) as jev:
        asker = Asker(jev, JEV_RETRY_DELAY_MS=2000, JEV_PAUSE_AFTER_FAILURES=2, JEV_PAUSE_MS=60_000)
        counts = []
        for asker.now in (0, 1, 2, 61, 62):
            asker.ask(reads(1))
            counts.append(len(jev.received))

    assert counts == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("trusted_by", ["the system", "SSL_CERT_FILE", "nobody"])
def test_a_companys_own_authority_is_trusted_only_if_the_system_or_the_user_trusts_it(
    trusted_by, monkeypatch, tmp_path
):
    authority, context, bundle = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), tmp_path / "authority.pem"
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(bundle)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    if trusted_by == "SSL_CERT_FILE":
        monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    if trusted_by == "the system":  # A test may not write to the real store, so the call that loads it loads ours.
        monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda self: self.load_verify_locations(bundle))
    with JevDouble().use_tls(context) as jev:
        asker = Asker(jev)
        scores = asker.ask(reads(1))

    assert bool(scores) == bool(jev.received) == (trusted_by != "nobody")
    assert ["is not trusted" in warning for warning in asker.warnings] == ([] if scores else [True])
