"""Whatever bodies came before it, a body is decoded as the standard library decodes it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.proxy import bodies
from bridge.proxy.bodies import Bodies
from jev_transform.errors import InputError

MESSAGES = st.lists(
    st.fixed_dictionaries({"role": st.just("user"), "content": st.sampled_from(["", "a", '"],', "é", [{}], None])}),
    max_size=8,
)
STYLES = [{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}]


def history(length, name="one"):
    return [{"role": "user", "content": f"{name} {number}"} for number in range(length)]


def text_of(messages, **fields):
    return json.dumps({"model": "m", "messages": messages, **fields}).encode()


@given(
    st.lists(st.tuples(st.integers(0, 6), MESSAGES), max_size=8),
    st.permutations(["model", "messages", "input", "copy"]).map(lambda names: names[:3]),
    st.sampled_from(STYLES),
)
def test_a_history_may_grow_shrink_and_change_in_any_field_and_style(changes, names, style):
    decoder, messages = Bodies(), []
    for dropped, added in changes:
        messages = messages[: max(0, len(messages) - dropped)] + added
        body = {name: "m" if name == "model" else messages for name in names}
        assert decoder.decode(json.dumps(body, **style).encode()) == body


def test_old_messages_are_decoded_once_although_the_cache_mark_moves_and_conversations_alternate():
    decoder, first = Bodies(), {}
    for length in range(10, 30, 2):
        for name in ("one", "two"):
            messages = history(length, name)
            messages[-1]["cache_control"] = {"type": "ephemeral"}
            decoded = decoder.decode(text_of(messages, system=str(length)))
            assert decoded == {"model": "m", "messages": messages, "system": str(length)}
            assert decoded["messages"][5] is first.setdefault(name, decoded["messages"][5])


@pytest.mark.parametrize("ending", [b', "messages": [1]}', b', "messages": null}'])
def test_a_repeated_field_counts_as_its_last_value(ending):
    decoder, text = Bodies(), text_of(history(10))
    decoder.decode(text)
    assert decoder.decode(text[:-1] + ending) == json.loads(text[:-1] + ending)


def test_a_body_that_breaks_off_after_a_known_beginning_is_an_error():
    decoder, text = Bodies(), text_of(history(10))
    decoder.decode(text)
    with pytest.raises(InputError):
        decoder.decode(text[:-5])


@pytest.mark.parametrize(("limit", "value"), [("MOST_BODIES", 1), ("MOST_BYTES", 600)])
def test_the_oldest_body_is_let_go_at_either_limit(monkeypatch, limit, value):
    monkeypatch.setattr(bodies, limit, value)
    decoder, texts = Bodies(), [text_of(history(10, name)) for name in ("one", "two")]
    one, two = (decoder.decode(text)["messages"][0] for text in texts)
    assert decoder.decode(texts[1])["messages"][0] is two
    assert decoder.decode(texts[0])["messages"][0] is not one
