import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.install.json_settings import has_entry, with_entry, without_entry

ENTRY = "./plugins/ours"
AS_PEOPLE_SAVE_IT = [
    "",
    "// nothing yet",
    "{}",
    "{ }\n",
    "{\n}\n",
    '{"theme":"dark"}',
    '{"plugin":[]}',
    '{"plugin": [ ]}',
    '{"plugin": [ "a" ]}',
    '{\n  "plugin": []\n}\n',
    '\ufeff{\r\n\t"plugin": [\r\n\t\t"a",\r\n\t\t["b", {"c": [1]}],\r\n\t],\r\n}',
    '{ // mine\n  "$schema": "https://example.com/tui.json", /* "plugin": ["x"] */\n  "theme": "a \\" // b"\n}',
    '{\n  "plugin": [\n    // "./plugins/ours",\n  ]\n}',
    '{"plugin" /* why not */ : // here\n [ // first\n "a"]}',
    '{"keybinds": {"plugin": ["x"]}, "theme": "plugin"}',
    '{"plugin": ["shadowed"], "plugin": ["a"]}',
    '{"plugin": ["./plugins/ours-too"]}',
]


@pytest.mark.parametrize("text", AS_PEOPLE_SAVE_IT)
def test_the_entry_comes_once_and_goes_without_a_trace(text):
    assert not has_entry(text, "plugin", ENTRY)
    added = with_entry(text, "plugin", ENTRY)
    assert has_entry(added, "plugin", ENTRY)
    assert with_entry(added, "plugin", ENTRY) == added
    assert without_entry(added, "plugin", ENTRY) == text


@given(
    st.dictionaries(st.sampled_from(["plugin", "theme", "]"]), st.lists(st.text(max_size=4), max_size=3)),
    st.sampled_from([None, 0, 2, "\t"]),
)
def test_plain_json_stays_plain_json_with_all_else_as_it_was(settings, indent):
    text = json.dumps(settings, indent=indent)
    added = with_entry(text, "plugin", ENTRY)
    assert json.loads(added) == settings | {"plugin": [ENTRY, *settings.get("plugin", [])]}
    assert without_entry(added, "plugin", ENTRY) == text


def test_a_file_that_we_made_goes_unless_the_user_has_added_to_it():
    made = with_entry(None, "plugin", ENTRY)
    assert without_entry(made, "plugin", ENTRY) is None
    assert json.loads(without_entry(made.replace("{", '{"theme": "dark",'), "plugin", ENTRY)) == {"theme": "dark"}


@pytest.mark.parametrize(
    ("listed", "left"),
    [
        ('"a", "./plugins/ours"', '"a" '),
        ('"a", // keep\n"./plugins/ours"', '"a" // keep\n'),
        ('["./plugins/ours", {"x": [1]}],"a"', '"a"'),
        ('{"package": "./plugins/ours", "options": {}},"a"', '"a"'),
        ('"./plugins/ours","./plugins/ours"', ""),
    ],
)
def test_an_entry_that_the_user_has_moved_or_given_options_is_still_found(listed, left):
    assert without_entry(f'{{"plugin": [{listed}]}}', "plugin", ENTRY) == f'{{"plugin": [{left}]}}'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1', "not valid JSON"),
        ("/* open", "not valid JSON"),
        ("[]", "JSON object"),
        ('{"plugin": 1}', "not a list"),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        with_entry(text, "plugin", ENTRY)
