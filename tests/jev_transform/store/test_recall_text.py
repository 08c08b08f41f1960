import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_transform.store.ledger import Original
from jev_transform.store.recall import page_of
from jev_transform.transcript.markers import PageSize, parse_id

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
