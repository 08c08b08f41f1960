import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_transform.conversation.markers import parse_id
from jev_transform.store.ledger import Original
from jev_transform.store.recall_text import MOST_HITS, PageSize, page_of, search

NOTE = re.compile(r'\n\[jev: page \d+ of \d+(?:; jev_recall "(.+)" gives the next)?\]\Z')


def original(text, number=0):
    return Original(f"{number:08x}" * 4, f"bash job{number}", text)


@given(st.lists(st.sampled_from(["a", "\n", "\r\n", "é", "😀", "x" * 70]), max_size=200).map("".join))
def test_following_the_pages_gives_every_character_once_and_no_page_exceeds_the_hosts_limits(text):
    pages, query = [], "00000000"
    while query:
        page = page_of(original(text), parse_id(query)[1], PageSize(260, 8))
        assert len(page.encode()) <= 260 and len(page.split("\n")) <= 8
        note = NOTE.search(page)
        pages.append(NOTE.sub("", page))
        query = note and note[1]
    assert "".join(pages) == text


def test_a_page_that_does_not_exist_says_how_many_do():
    assert page_of(original("short"), 2, PageSize()) == "Result 00000000 has 1 page(s)."


@pytest.mark.parametrize(
    ("query", "wanted"),
    [(' "1A2B3C4D" ', ("1a2b3c4d", 1)), ("1a2b3c4d:12", ("1a2b3c4d", 12)), ("1a2b3c4d5", None), ("build error", None)],
)
def test_an_id_is_told_from_words(query, wanted):
    assert parse_id(query) == wanted


def test_a_search_needs_every_word_in_any_case_and_lists_the_newest_first():
    originals = [original("Disk\nfull", 1), original("disk", 2), original("other\nFULL disk", 3)]
    assert search('"disk full"', originals).split("\n")[1:] == [
        "00000003: bash job3 (15 chars)",
        "    FULL disk",
        "00000001: bash job1 (9 chars)",
        "    Disk",
        "    full",
    ]
    assert "00000002" in search("job2", originals)
    assert search("absent", originals).startswith("None of the 3")


def test_an_answer_stays_short_and_shows_the_match_in_a_long_line():
    answer = search("needle", [original(f"{'x' * 10_000} needle {'y' * 10_000}\n" * 20, n) for n in range(30)])
    assert answer.startswith("30 cut result(s)") and answer.count("x needle y") == 3 * MOST_HITS and len(answer) < 8000
