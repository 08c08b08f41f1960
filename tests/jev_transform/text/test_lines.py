from hypothesis import given
from hypothesis import strategies as st

from jev_transform.text.lines import last_lines, line_at, lines_with, searches_for, starts_of_lines

LETTERS = "ak .(é"
TEXTS = st.text(f"{LETTERS}\n\r", max_size=60)


@given(TEXTS, st.integers(0, 9))
def test_every_line_is_found_from_either_end(text, count):
    starts = starts_of_lines(text)
    assert [line_at(text, start) for start in starts] == text.split("\n")
    assert list(last_lines(text, count)) == [(start, line_at(text, start)) for start in starts[::-1][:count]]


@given(TEXTS, st.lists(st.text(LETTERS, min_size=1, max_size=3), min_size=1, max_size=5))
def test_the_searches_for_some_words_find_just_the_lines_that_have_one(text, words):
    found = {start for search in searches_for(*words) for start in lines_with(search, text)}
    assert found == {start for start in starts_of_lines(text) if any(word in line_at(text, start) for word in words)}
