import json
import re
import subprocess

import pytest
from typesafe_sdk._schemas.models import SystemOneRequest, SystemOneResponse

from jev_transform.judges import Score
from tests.doubles.jev import KEY, JevDouble
from tests.doubles.server import Response
from tests.jev_transform.judges.jev.asking import Asker, reads
from tests.paths import WORKER


def test_each_call_gets_the_answers_to_its_own_two_questions():
    with JevDouble(lambda question: (1, 0.25) if "file_1" in question else (0.5, 0)) as jev:
        scores = Asker(jev).ask(reads(2))

    assert scores == {0: Score(keep_call=0.5, keep_result=0), 1: Score(keep_call=1, keep_result=0.25)}


def test_request_and_the_doubles_reply_match_the_official_schema():
    with JevDouble() as jev:
        Asker(jev).ask(reads(2))

    for schema, body in ((SystemOneRequest, jev.received[0].body), (SystemOneResponse, jev.replies[0])):
        # The schema ignores unknown fields, so only the round trip shows that there are none.
        assert schema.model_validate(body, strict=True).model_dump(exclude_unset=True) == body


def test_client_works_against_an_independent_mock():
    command = [WORKER.with_name("jevcompat"), "mock", "--host", "127.0.0.1", "--port", "0", "--key", KEY]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as mock:
        try:
            url = re.search(r"http://\S+", mock.stderr.readline())[0]
            right, wrong = (Asker(JEV_PROVIDER="custom", JEV_BASE_URL=url, JEV_API_KEY=key) for key in (KEY, "wrong"))
            scores = [len(asker.ask(reads(30))) for asker in (right, wrong)]
        finally:
            mock.kill()

    assert (scores, right.warnings) == ([30, 0], [])
    assert "Check JEV_API_KEY" in wrong.warnings[0]


def test_only_the_chosen_providers_key_is_sent():
    with JevDouble() as jev:
        Asker(jev, JEV_PROVIDER="openjev", OPENJEV_API_KEY="chosen", TYPESAFE_API_KEY="other").ask(reads(1))
        Asker(jev, JEV_PROVIDER="jeff", TYPESAFE_API_KEY="other").ask(reads(1))

    assert [each.headers.get("authorization") for each in jev.received] == ["Bearer chosen", None]


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), 1.7, -0.1, True, "0.1", None, [0.1]])
def test_answer_that_is_no_probability_costs_only_its_own_call(bad):
    with JevDouble(lambda question: (0.1, bad if "file_0" in question else 0.1)) as jev:
        asker = Asker(jev)
        assert list(asker.ask(reads(2))) == [1]

    assert "not from 0 to 1" in asker.warnings[0]


def test_missing_answer_costs_its_call_and_unknown_fields_are_ignored():
    names = ["keep_call_0", "keep_call_1", "keep_result_1", "keep_result_7"]
    reply = {"answers": {name: {"noul": 0.2, "why": "new"} for name in names}, "trace": 1}
    with JevDouble(interfere=lambda _: Response(200, reply)) as jev:
        assert Asker(jev).ask(reads(2)) == {1: Score(0.2, 0.2)}


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>", b"\xff\xfe\xfd", b'{"answers": {', b"[" * 100_000, json.dumps({"answers": []}).encode()],
    ids=["empty", "html", "binary", "cut off", "nested", "wrong shape"],
)
def test_reply_that_is_not_system_one_keeps_every_call(body):
    with JevDouble(interfere=lambda _: Response(200, body)) as jev:
        asker = Asker(jev)
        assert asker.ask(reads(1)) == {}

    assert "not a System One reply" in asker.warnings[0]
