import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_transform.evidence.quotes import names_in


@pytest.mark.parametrize("word", ["snake_case", "camelCase", "PascalCase", "MAX_SIZE", "_private", "longnameX"])
def test_a_long_identifier_in_snake_or_camel_case_is_a_name(word):
    assert names_in(f"é({word}).{word}") == {word.encode(): [2, len(word) + 4]}


@pytest.mark.parametrize("word", ["ordinary", "Sentence", "SHOUTING", "my_name", "1_000_000", "0xDeadBeef"])
def test_an_ordinary_word_a_short_one_and_a_number_are_no_names(word):
    assert names_in(f"a {word} b") == {}


@given(st.lists(st.sampled_from(["a", "word", "B", "UP", "_", "7", " ", "\n", ".", "é", "\ud83d"]), max_size=80))
def test_the_quick_search_finds_what_a_look_at_every_word_finds_and_in_the_same_order(pieces):
    text, expected = "".join(pieces), {}
    for match in re.finditer(r"\b[A-Za-z_]\w{7,}", text, re.ASCII):
        word = match[0]
        if "_" in word or (re.search("[A-Z]", word[1:]) and re.search("[a-z]", word)):
            expected.setdefault(word.encode(), []).append(match.start())
    assert list(names_in(text).items()) == list(expected.items())
