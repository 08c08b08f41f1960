import hashlib
import json
import re

import pytest
from msgspec.structs import replace

from jev_transform import compact_messages
from jev_transform.transcript.messages import Message, Status
from tests.doubles.jev import KEY, JevDouble
from tests.doubles.server import Response
from tests.jev_transform.judges.jev.asking import Asker, first, prompt, read, reads, run
from tests.paths import ROOT

ESSAY = "Opening words. " + "The middle goes on and on. " * 100 + "Closing words."


def bodies(messages, **settings):
    """What Jev received, in a pass that scored every call."""
    with JevDouble() as jev:
        asker = Asker(jev, **settings)
        scores = asker.ask(messages)
    assert (len(scores), asker.warnings) == (sum(len(message.calls) for message in messages), [])
    return [each.body for each in jev.received]


def test_manual_shows_a_real_request():
    manual = (ROOT / "docs" / "privacy.md").read_text(encoding="utf-8")
    messages, state = re.findall(r"```(?:json|text)\n(.*?)\n```", manual, re.DOTALL)
    at_once = {"JEV_MODE": "eager", "JEV_COMPACTION_THRESHOLD": 0, "JEV_PRESERVE_RECENT": 1}
    with JevDouble() as jev:
        compact_messages(json.loads(messages), settings=jev.env | at_once)

    [body] = [each.body for each in jev.received]
    assert body["state"] == state and len(body["questions"]) == 2 and not re.search("hunter2|acme", str(body))


def test_no_result_is_sent_but_its_status_and_length():
    messages = [prompt(), read("a.py", result="zebra " * 100), read("b.py", result="zebra!", status=Status.FAILED)]

    (body,) = bodies(messages)

    assert "zebra" not in str(body)
    assert "c0 read path=a.py -> ok 600 chars" in body["state"]
    assert "c1 read path=b.py -> failed 6 chars" in body["state"]


def test_goal_is_the_last_three_prompts():
    (body,) = bodies([*map(prompt, "ABCD"), read("a.py")])

    assert body["state"].startswith("GOAL\n- B\n- C\n- D\nCONVERSATION\n#0 user\n says: A\n")


def test_without_text_only_calls_and_file_names_are_sent():
    opening = Message(role="user", texts=("A zebra.",), files=("plan.pdf",))
    reply = replace(read("a.py", text="A zebra."), reasoning=("A zebra.",))

    (body,) = bodies([opening, reply], JEV_STATE_INCLUDE_TEXT=0)

    assert "zebra" not in str(body)
    assert body["state"] == "CONVERSATION\n#0 user\n file: plan.pdf\n#1 assistant\n c0 read path=a.py -> ok 8 chars"


@pytest.mark.parametrize(("count", "head", "tail"), [(5, 600, 300), (150, 120, 60)])
def test_long_text_keeps_its_two_ends_and_shrinks_further_when_the_state_is_too_large(count, head, tail):
    for body in bodies(reads(count, ESSAY)):
        assert body["state"].count(f" says: {ESSAY[:head]}…{ESSAY[-tail:]}\n") == count


def test_long_input_is_cut_in_the_state_and_in_the_questions():
    (body,) = bodies([prompt(), run(ESSAY)])

    assert f"{f'command={ESSAY}'[:200]}… -> ok" in body["state"]
    assert all(q["instructions"].endswith(f"{f'command={ESSAY}'[:300]}…") for q in body["questions"].values())


@pytest.mark.parametrize("text", ["", ESSAY], ids=["whole state", "a state for each batch"])
@pytest.mark.slow
def test_each_of_600_calls_is_in_its_requests_state_under_the_label_of_its_questions(text):
    asked = []
    for body in bodies(reads(600, text)):
        assert "#0 user" in body["state"]
        assert "#600 assistant" in body["state"]
        for name, question in body["questions"].items():
            number = name.rpartition("_")[2]
            assert question["instructions"].endswith(f"Call c{number}: read path=src/file_{number}.py")
            assert f"\n c{number} read path=src/file_{number}.py -> " in body["state"]
            asked.append(name)

    assert len(asked) == len(set(asked)) == 1200


def test_jeffs_own_limits_are_kept():
    for body in bodies(reads(200, ESSAY), JEV_PROVIDER="jeff", JEFF_API_KEY=KEY):
        assert len(body["questions"]) <= 64
        assert len(body["state"]) <= 20_000


@pytest.mark.parametrize(
    ("setting", "words"), [("JEV_MAX_STATE_TOKENS", "state is too large"), ("JEV_MAX_REQUEST_TOKENS", "no request")]
)
def test_pass_that_cannot_fit_is_skipped_with_a_debug_line(setting, words):
    with JevDouble() as jev:
        asker = Asker(jev, **{setting: 50})
        assert asker.ask(reads(10)) == {}

    ((level, text),) = asker.logged
    assert (level, words in text, jev.received) == ("debug", True, [])


@pytest.mark.parametrize(
    "filler",
    [" ".join(hashlib.sha1(bytes([n])).hexdigest()[:12] for n in range(30)), "构建失败了请修复它" * 40],
    ids=["hashes", "Chinese"],
)
def test_dense_inputs_fit_and_are_split_again_where_jev_counts_more_tokens(filler):
    messages = [prompt(), *(run(f"echo {filler}") for _ in range(120))]
    with JevDouble() as usual, JevDouble(state_limit=8000) as stricter:
        assert len(Asker(usual).ask(messages)) == len(Asker(stricter).ask(messages)) == 120

    assert len(usual.received) == len(usual.replies)
    assert len(stricter.received) > len(stricter.replies)


def test_half_a_surrogate_pair_never_reaches_jev():
    (body,) = bodies([prompt("a" * 10 + "\ud83d"), run("x " * 95 + "y🙂" + "\udc00" * 1000), read("\ud83d.py")])

    assert "y🙂…" in body["state"]
    assert "path=\ufffd.py" in body["state"]


WORDS = {"user": ["aardvark", "antelope"], "assistant": ["badger", "buffalo"], "inputs": ["cheetah", "cougar"]}
TALK = [
    Message(role="user", texts=("So far: aardvark, badger, cheetah.",), from_host=True),
    Message(role="user", texts=("An aardvark.",), files=("antelope.pdf",)),
    replace(read("cheetah.py", text="A badger."), reasoning=("A buffalo.",)),
    run("cougar --all"),
]


@pytest.mark.parametrize("firewall", [False, True])
@pytest.mark.parametrize("kind", WORDS)
def test_no_word_of_a_withheld_kind_is_in_any_request(kind, firewall):
    with JevDouble(interfere=first(Response(403, b"<html>"), times=firewall)) as jev:
        assert len(Asker(jev, JEV_WITHHOLD=kind).ask(TALK)) == 2

    sent = str([each.body for each in jev.received])
    assert {each: [word in sent for word in words] for each, words in WORDS.items()} == {
        each: [each != kind] * 2 for each in WORDS
    }


def test_a_fixed_goal_replaces_the_prompts_and_the_hosts_notes_are_never_the_goal():
    assert bodies(TALK)[0]["state"].startswith("GOAL\n- An aardvark.\nCONVERSATION")
    for withhold in ("none", "user"):
        (body,) = bodies(TALK, JEV_GOAL="Ship it, token=zebra", JEV_WITHHOLD=withhold)
        assert body["state"].startswith("GOAL\n- Ship it, token=[masked]\nCONVERSATION")
    assert "Ship" not in str(bodies(TALK, JEV_GOAL="Ship it", JEV_STATE_INCLUDE_TEXT=0))


def test_the_user_sets_how_much_of_a_text_is_sent():
    messages = [prompt(ESSAY), read("a.py")]

    assert bodies(messages, JEV_TEXT_CHARS=18)[0]["state"].count(" Opening word…words.\n") == 2
    assert "word" not in bodies(messages, JEV_TEXT_CHARS=0)[0]["state"]
