import re

import pytest

from jev_transform import Compactor
from jev_transform.sessions.cuts import Abilities
from jev_transform.sessions.session import Session
from jev_transform.store.ledger import Ledger, ledger_path
from jev_transform.store.memory import Memory
from jev_transform.store.recall import MOST_HITS, Space, recall
from jev_transform.transcript.history import digest_of
from jev_transform.transcript.markers import PageSize
from jev_transform.transcript.messages import Message
from tests.jev_transform.builders import filler, run
from tests.jev_transform.library.chats import anthropic, user

SUMMARY = [user("A summary of the work so far.")]


def after_a_summary(*texts, session=None, **options):
    compactor = Compactor(model="gpt-5.4", recall=True, session=session, **options)
    compactor.compact(
        [user("Go."), *(each for at, text in enumerate(texts) for each in anthropic(f"f{at}", result=text))]
    )
    compactor.compact(SUMMARY)
    return compactor


def ids_in(answer):
    return re.findall(r"^(\w{8}): ", answer, re.MULTILINE)


@pytest.mark.parametrize("session", [None, "chat"])
def test_results_inputs_and_what_was_said_are_found_behind_a_summary(session):
    reply, results = anthropic("a", text="I will try the harbour route.", result="locker code 7001")
    reply["content"][-1] |= {"name": "write_file", "input": {"path": "a", "content": "the gravel recipe"}}
    compactor = Compactor(model="gpt-5.4", recall=True, session=session)
    compactor.compact([user("My cat is called Bramble."), reply, results])
    assert ids_in(compactor.recall("Bramble")) == []

    compactor = Compactor(model="gpt-5.4", recall=True, session=session) if session else compactor
    compactor.compact(SUMMARY)

    for words, text in [("bramble", "My cat"), ("harbour", "I will try"), ("locker", "7001"), ("gravel", "recipe")]:
        [name] = ids_in(compactor.recall(words))
        assert text in compactor.recall(name)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ('{"city": "M\\u00fcnchen"}', "münchen"),
        ('{"note": "one\\ntwo \\u6771\\u4eac"}', "two 東京"),
        ("a cafe\u0301 nearby", "café"),
        ("İSTANBUL", "istanbul"),
        ("DIŞ kap\u0131", "d\u0131ş"),
        ("Hauptstraße 5", "HAUPTSTRASSE"),
        ("ΟΔΟΣ", "οδός"),
        ("明日は東京駅で会議があります", "東京駅"),
        ("明日は東京駅で会議", "議"),
        ("การประชุมที่กรุงเทพ", "กรุงเทพ"),
        ("서울에서 만나요", "서울"),
        ("बैठक दिल्ली में है", "दिल्ली"),
        ("call parseInvoiceTotal(x)", "invoice"),
        ("see C:\\temp\\notes.txt", "notes.txt"),
        ('a "quoted" OR near( word', '"quoted" OR near('),
    ],
)
def test_words_are_found_in_any_script_case_or_spelling(text, query):
    compactor = after_a_summary("something else", text)
    [name] = ids_in(answer := compactor.recall(query))
    assert compactor.recall(name) == text and "none has all" not in answer


def test_texts_with_every_word_come_first_and_a_near_miss_says_so():
    compactor = after_a_summary("disk is full", "disk", f"{filler(500)} {' '.join(map(hex, range(300)))} full disk")
    assert [compactor.recall(name)[:4] for name in ids_in(compactor.recall("disk full"))] == ["disk", "plai"]
    assert "none has all" in compactor.recall("disk absent") and compactor.recall("absent").startswith("Nothing")


def test_an_answer_stays_short_and_shows_the_match_in_a_long_line():
    answer = after_a_summary(*(f"{'x' * 1000} needle {'y' * 1000} {n}\n" * 5 for n in range(30))).recall("needle")
    assert answer.count("x needle y") == 3 * MOST_HITS and len(answer) < 8000


def test_a_commit_hash_that_looks_like_an_id_is_searched_for():
    compactor = after_a_summary("commit 9f3c2ab1 is old")
    assert "    commit 9f3c2ab1 is old" in compactor.recall("9f3c2ab1")
    assert "Run the tool again" in compactor.recall("00000000")


def test_one_conversation_never_finds_anothers_text():
    alice = after_a_summary("the vault opens with 4417", session="alice")
    bob = after_a_summary("the vault is empty", session="bob")
    [name] = ids_in(alice.recall("vault"))
    assert "4417" not in bob.recall("vault") + bob.recall(name) + bob.recall(f"{name} vault")


def test_a_made_up_marker_opens_no_text_of_another_conversation():
    [name] = ids_in(after_a_summary("the vault opens with 4417", session="alice").recall("vault"))
    bob = after_a_summary("the vault is empty", session="bob")
    marker = f'[jev: this call ran; 25 chars cut; jev_recall "{name}" restores them]'
    bob.compact([user(), *anthropic("note", result=marker), user()])
    assert "4417" not in bob.recall(name)


def test_a_large_result_comes_in_pages_that_fit_or_as_only_its_matching_lines():
    text = f"{filler(20_000)}the order 77 was refunded\n{filler(20_000)}"
    compactor = after_a_summary(text, settings={"JEV_CONTEXT_LIMIT": 32_000})
    [name] = ids_in(compactor.recall("refunded"))
    count = int(re.search(r"page 1 of (\d+)", compactor.recall(name))[1])
    pages = [compactor.recall(f"{name}:{number}") for number in range(1, count + 1)]

    assert max(map(len, pages)) < 12_000 and "".join(page.rpartition("\n[jev: page")[0] for page in pages) == text
    assert compactor.recall(f"{name} order refunded").split("\n")[1:] == ["2001: the order 77 was refunded"]


@pytest.mark.parametrize("options", [{"recall": False}, {"recall": True, "settings": {"JEV_MEMORY": 0}}])
def test_nothing_is_stored_without_recall_or_with_memory_off(options):
    Compactor(session="chat", **options).compact([user("My cat is called Bramble.")])
    assert b"ramble" not in ledger_path().read_bytes()


def test_a_deleted_session_leaves_none_of_its_words_in_the_file():
    after_a_summary("my cat is called bramble", session="chat")
    assert b"bramble" in ledger_path().read_bytes()
    Ledger(ledger_path()).forget("chat")
    assert b"bramble" not in ledger_path().read_bytes()


def test_the_hosts_record_is_served_when_the_ledger_is_unusable(tmp_path):
    call = run("git log", "commit one")
    session, record = Session("chat", Abilities()), [Message(role="assistant", calls=(call,))]
    for query in (digest_of(call)[:8], "commit"):
        assert "commit one" in recall(query, session, Memory(), Ledger(tmp_path), Space(PageSize()), record).text
