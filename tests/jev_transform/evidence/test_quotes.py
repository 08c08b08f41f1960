import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_transform.evidence.quotes import names_and_values_in, names_in, offsets_of


@pytest.mark.parametrize("word", ["snake_case", "camelCase", "PascalCase", "MAX_SIZE", "_private", "longnameX"])
def test_a_long_identifier_in_snake_or_camel_case_is_a_name(word):
    text = f"é({word}).{word}"
    assert names_in(text) == {word.encode()}
    assert offsets_of(names_in(text), text) == {word.encode(): [2, len(word) + 4]}


@pytest.mark.parametrize("word", ["ordinary", "Sentence", "SHOUTING", "my_name", "1_000_000", "0xDeadBeef"])
def test_an_ordinary_word_a_short_one_and_a_number_are_no_names(word):
    assert names_in(f"a {word} b") == set()


@given(st.lists(st.sampled_from(["a", "word", "B", "UP", "_", "7", " ", "\n", ".", "é", "\ud83d"]), max_size=80))
def test_the_quick_search_finds_what_a_look_at_every_word_finds_and_in_the_same_order(pieces):
    text, expected = "".join(pieces), {}
    for match in re.finditer(r"\b[A-Za-z_]\w{7,}", text, re.ASCII):
        word = match[0]
        if "_" in word or (re.search("[A-Z]", word[1:]) and re.search("[a-z]", word)):
            expected.setdefault(word.encode(), []).append(match.start())
    assert names_in(text) == expected.keys()
    assert list(offsets_of(names_in(text), text).items()) == list(expected.items())


def test_a_value_is_placed_once_wherever_it_stands_whole_and_in_order_with_the_names():
    text = "é HAT069 order_2024_x 4f2a-77b1 HAT0690 HAT069"
    places = offsets_of(names_and_values_in(text) - {b"HAT0690"}, text)
    assert list(places.items()) == [(b"HAT069", [2, 40]), (b"order_2024_x", [9]), (b"4f2a-77b1", [22])]
